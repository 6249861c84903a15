package importer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/rekap/rekap/internal/importer/objects"
	"github.com/rekap/rekap/internal/remote"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// RowFile is a file whose rows go to a topic. A path of "-" means standard input.
type RowFile struct{ Path, Topic string }

// Rows imports files of any columns.
type Rows struct {
	Files   []RowFile
	Stdin   io.Reader
	Options objects.Options
	Say     func(format string, args ...any)
	NewBar  func(path string, totalBytes int64) ProgressBar

	// Failed means that an error was printed for some row, after which the import went on.
	Failed bool
}

// RowStore returns once Kafka has a request's rows.
type RowStore func(context.Context, *rekapv1.ImportRowsRequest) error

// StoreAt sends rows to a running rekap.
func StoreAt(r *remote.Client) RowStore {
	return func(ctx context.Context, request *rekapv1.ImportRowsRequest) error {
		return r.Call(ctx, func(ctx context.Context) error {
			_, err := r.Import.ImportRows(ctx, request)
			return err
		})
	}
}

// Check reads the regular files, so that none is refused after another was sent.
func (im *Rows) Check(ctx context.Context) error {
	for _, file := range im.Files {
		if info, err := os.Stat(file.Path); file.Path == "-" || err == nil && !info.Mode().IsRegular() {
			continue
		}
		rows := 0
		_, err := im.read(ctx, file.Path, func(_ *objects.Reader, batch []objects.Row) error { rows += len(batch); return nil })
		if err == nil && rows == 0 {
			err = errors.New("it has no rows")
		}
		if err != nil {
			return fmt.Errorf("%s: %w. Nothing was sent", file.Path, err)
		}
	}
	return nil
}

func (im *Rows) read(ctx context.Context, path string, visit func(*objects.Reader, []objects.Row) error) (skipped int64, err error) {
	reader, err := openUntil(ctx, func() (*objects.Reader, error) { return objects.Open(path, im.Stdin, im.Options) })
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var ended struct {
		skipped int64
		err     error
	}
	for batch := range readBatches(ctx, reader.Next, func(r objects.Row) int { return 2*len(r.Value) + len(r.ID) + len(r.File) }, func(err error) {
		ended.skipped, ended.err = reader.Skipped(), errors.Join(err, reader.Close())
	}) {
		if err := visit(reader, batch); err != nil {
			return 0, err
		}
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if errors.Is(ended.err, io.EOF) {
		return ended.skipped, nil
	}
	return 0, ended.err
}

// Preview passes on the first objects of each file, and sends nothing.
func (im *Rows) Preview(ctx context.Context, visit func(value string)) error {
	errShown := errors.New("enough is shown")
	for _, file := range im.Files {
		_, err := im.read(ctx, file.Path, func(reader *objects.Reader, batch []objects.Row) error {
			im.Say("%s: %s", file.Path, reader.Note())
			for _, row := range batch[:min(len(batch), linesShown)] {
				if im.admit(file.Path, row) {
					visit(row.Value)
				}
			}
			return errShown
		})
		if err != nil && !errors.Is(err, errShown) {
			return fmt.Errorf("%s: %w", file.Path, err)
		}
	}
	return nil
}

// admit reports a bad line.
func (im *Rows) admit(path string, row objects.Row) bool {
	if row.Err != nil {
		im.Say("%s:%d: %v", path, row.Line, row.Err)
		im.Failed = true
	}
	return row.Err == nil
}

// Send reports each bad line, and goes on.
func (im *Rows) Send(ctx context.Context, store RowStore) error {
	for _, file := range im.Files {
		if err := im.sendFile(ctx, file, store); errors.Is(err, context.Canceled) {
			return interrupted(file.Path)
		} else if err != nil {
			return fmt.Errorf("%s: %s; importing it again is safe", file.Path, remote.Message(err))
		}
	}
	return nil
}

func (im *Rows) sendFile(ctx context.Context, file RowFile, store RowStore) error {
	var sent tally
	var bar ProgressBar
	skipped, err := im.read(ctx, file.Path, func(reader *objects.Reader, batch []objects.Row) error {
		read, total := reader.Progress()
		if bar == nil {
			im.Say("%s: %s", file.Path, reader.Note())
			bar = im.NewBar(file.Path, total)
		}
		request := &rekapv1.ImportRowsRequest{Topic: file.Topic}
		for _, row := range batch {
			if im.admit(file.Path, row) {
				request.Rows = append(request.Rows, &rekapv1.ImportedRow{Key: row.Key, Value: row.Value, RowId: row.ID, FileId: row.File})
			} else {
				sent.refused++
			}
		}
		sent.stored += int64(len(request.GetRows()))
		_ = bar.Set64(read)
		defer func() { _ = bar.Clear() }() // a bad line of the next batch gets a line of its own
		return store(ctx, request)
	})
	if err == nil {
		im.Say("%s: %d sent to %s, %d skipped, %d refused", file.Path, sent.stored, file.Topic, skipped, sent.refused)
	}
	return err
}

// ReportSetAside compares the jobs' books from before the import with those from when it was processed.
func (im *Rows) ReportSetAside(before, after []remote.Job) {
	for _, job := range after {
		var earlier map[string]int64
		for _, was := range before {
			if was.Service == job.Service && was.GetName() == job.GetName() {
				earlier = was.GetBooks().GetSetAside()
			}
		}
		counts := job.GetBooks().GetSetAside()
		for _, reason := range slices.Sorted(maps.Keys(counts)) {
			if count := counts[reason] - earlier[reason]; count > 0 && job.GetName() != "" {
				im.Say("during this import, job %s set %d aside as %s; `rekap set-aside --name %[1]s --records` shows each with its cause", job.GetName(), count, reason)
				im.Failed = true
			}
		}
	}
}
