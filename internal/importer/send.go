package importer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rekap/rekap/internal/importer/readings"
	"github.com/rekap/rekap/internal/remote"
)

const (
	// MaxBatchLines bounds a request's events.
	MaxBatchLines = 5000
	// With one more event of the largest size, a request stays under gRPC's 4 MiB.
	maxBatchBytes = 2 << 20
	// BatchLinger is how long after its first line a batch goes out, so that a slow pipe is not held up.
	BatchLinger = 50 * time.Millisecond
)

// Send fails if rekap cannot be reached, or a file needs a flag; a file's other errors are reported and noted.
func (im *Importer) Send(ctx context.Context) error {
	for _, path := range im.files.Paths {
		reader, err := im.open(ctx, path)
		if err != nil {
			return err
		}
		if reader == nil {
			continue
		}
		ended, err := im.sendFile(ctx, path, reader)
		switch {
		case errors.Is(err, context.Canceled):
			return interrupted(path)
		case err != nil:
			return fmt.Errorf("%s: %s; importing it again is safe", path, remote.Message(err))
		}
		if err := im.finish(path, ended); err != nil {
			return err
		}
	}
	return nil
}

// sendFile reads the next batch while the last is being stored. Batches go one at a time, because
// of two events with one id the first must win. If all that was read is sent, ended says why the reading ended.
func (im *Importer) sendFile(ctx context.Context, path string, reader *readings.Reader) (ended, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var skipped int64
	var readErr error
	batches := readBatches(ctx, func() (*Line, error) { return nextLine(reader) },
		func(l *Line) int { return len(l.Envelope) + len(l.Event.ID) + len(l.Event.Device) },
		func(err error) { skipped, readErr = reader.Skipped(), err; _ = reader.Close() }) // it was only read

	_, total := reader.Progress()
	bar := im.newBar(path, total)
	defer func() { _ = bar.Clear() }()
	var sent tally
	for batch := range batches {
		if err := im.sendBatch(ctx, path, batch, &sent, bar); err != nil {
			return nil, err
		}
		read, _ := reader.Progress()
		_ = bar.Set64(read)
	}
	_ = bar.Clear()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	im.remote.Say("%s: %d stored, %d skipped, %d refused", path, sent.stored, skipped, sent.refused)
	if sent.spooled > 0 {
		im.remote.Say("%s: %d of those stored went to perekam's spool, and count once Kafka takes them", path, sent.spooled)
	}
	return readErr, nil
}

// tally counts a file's lines. The stored ones include the spooled.
type tally struct{ stored, spooled, refused int64 }

func (im *Importer) sendBatch(ctx context.Context, path string, batch []*Line, sent *tally, bar ProgressBar) error {
	if im.following != nil {
		batch = im.following.unsent(batch)
	}
	if err := Store(ctx, im.remote, batch, true); err != nil {
		return err
	}
	for _, l := range batch {
		if l.Err != nil || l.Warning != "" {
			_ = bar.Clear()
			im.report(path, l)
		}
		if l.Err != nil {
			sent.refused++
			continue
		}
		im.covered.add(&l.Event)
		if im.sent != nil {
			if err := im.sent.add(&l.Event); err != nil {
				return err
			}
		}
		sent.stored++
		if l.spooled {
			sent.spooled++
		}
	}
	if im.following != nil && len(batch) > 0 {
		return im.following.keepPosition()
	}
	return nil
}
