package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/schollz/progressbar/v3"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/importer/readings"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const (
	maxBatchLines = 5000
	// With one more event of the largest size, a request stays under gRPC's 4 MiB.
	maxBatchBytes = 2 << 20
	// A batch goes out this long after its first line, so that a slow pipe is not held up.
	batchLinger = 50 * time.Millisecond
)

// sendFiles fails if rekap cannot be reached, or a file needs a flag; a file's other faults are reported and noted.
func (im *importer) sendFiles(ctx context.Context) error {
	for _, path := range im.files.paths {
		reader, err := im.open(ctx, path)
		if err != nil {
			return err
		}
		if reader == nil {
			continue
		}
		var ended error
		switch err := im.sendFile(ctx, path, reader, &ended); {
		case errors.Is(err, context.Canceled):
			return interrupted(path)
		case err != nil:
			return fmt.Errorf("%s: %s; importing it again is safe", path, plainMessage(err))
		}
		if err := im.finish(path, ended); err != nil {
			return err
		}
	}
	return nil
}

// sendFile reads the next batch while the last is being stored. Batches go one at a time, because
// of two events with one id the first must win. If all that was read is sent, ended says why the reading ended.
func (im *importer) sendFile(ctx context.Context, path string, reader *readings.Reader, ended *error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	lines := make(chan *line, 64)
	var skipped int64
	var readErr error
	go func() {
		defer close(lines)
		defer reader.Close()
		l, err := nextLine(reader)
		for err == nil && put(ctx, lines, l) {
			l, err = nextLine(reader)
		}
		skipped, readErr = reader.Skipped(), err
	}()
	batches := make(chan []*line)
	go gather(ctx, lines, batches)

	bar := im.progressBar(path, reader)
	defer func() { _ = bar.Clear() }()
	var sent tally
	for batch := range batches {
		if err := im.sendBatch(ctx, path, batch, &sent, bar); err != nil {
			return err
		}
		read, _ := reader.Progress()
		_ = bar.Set64(read)
	}
	_ = bar.Clear()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	*ended = readErr
	im.say("%s: %d stored, %d skipped, %d refused", path, sent.stored, skipped, sent.refused)
	if sent.spooled > 0 {
		im.say("%s: %d of those stored went to perekam's spool, and count once Kafka takes them", path, sent.spooled)
	}
	return nil
}

// tally counts a file's lines. The stored ones include the spooled.
type tally struct{ stored, spooled, refused int64 }

func (im *importer) sendBatch(ctx context.Context, path string, batch []*line, sent *tally, bar *progressbar.ProgressBar) error {
	if im.following != nil {
		batch = im.following.unsent(batch)
	}
	if err := im.store(ctx, batch, true); err != nil {
		return err
	}
	for _, l := range batch {
		if l.Fault != nil || l.Warning != "" {
			_ = bar.Clear()
			im.report(path, l)
		}
		if l.Fault != nil {
			sent.refused++
			continue
		}
		im.covered.add(&l.Event)
		if im.sent != nil {
			if err := im.sent.add(&l.Event); err != nil {
				return err
			}
		}
		if sent.stored++; l.spooled {
			sent.spooled++
		}
	}
	if im.following != nil && len(batch) > 0 {
		return im.following.keepPosition()
	}
	return nil
}

func put[T any](ctx context.Context, queue chan<- T, item T) bool {
	select {
	case queue <- item:
		return true
	case <-ctx.Done():
		return false
	}
}

func gather(ctx context.Context, lines <-chan *line, batches chan<- []*line) {
	defer close(batches)
	var batch []*line
	var bytes int
	var linger <-chan time.Time
	for open := true; open; {
		select {
		case <-ctx.Done():
			return
		case <-linger:
		case l, ok := <-lines:
			if open = ok; !ok {
				break
			}
			if batch = append(batch, l); len(batch) == 1 {
				linger = time.After(batchLinger)
			}
			if bytes += len(l.Envelope) + len(l.Event.ID) + len(l.Event.Device); len(batch) < maxBatchLines && bytes < maxBatchBytes {
				continue
			}
		}
		if len(batch) > 0 && !put(ctx, batches, batch) {
			return
		}
		batch, bytes, linger = nil, 0, nil
	}
}

// store returns once every line is stored or has its fault.
func (r *remote) store(ctx context.Context, batch []*line, heldBack bool) error {
	var unsent []*line
	for _, l := range batch {
		if l.Fault == nil {
			// An id that protobuf cannot carry would fail the whole request. The range is the server's to judge.
			l.Fault = l.Event.Validate(event.Range{Min: l.Event.Temperature, Max: l.Event.Temperature}, l.Event.OccurredAt)
		}
		if l.Fault == nil {
			unsent = append(unsent, l)
		}
	}
	if len(unsent) == 0 {
		return nil
	}
	return r.persist(ctx, func(ctx context.Context) (err error) {
		unsent, err = r.record(ctx, unsent, heldBack)
		return err
	})
}

// record returns the lines that must be sent again.
func (r *remote) record(ctx context.Context, lines []*line, heldBack bool) (again []*line, err error) {
	request := &rekapv1.RecordEventsRequest{HeldBack: heldBack, Events: make([]*rekapv1.Event, len(lines))}
	for i, l := range lines {
		request.Events[i] = &rekapv1.Event{Envelope: l.Envelope}
		if e, m := &l.Event, request.Events[i]; l.Envelope == "" {
			m.EventId, m.OccurredAt, m.DeviceId, m.TemperatureC = e.ID, timestamppb.New(e.OccurredAt), e.Device, new(e.Temperature.Float())
		}
	}
	response, err := r.Ingest.RecordEvents(ctx, request)
	if err != nil {
		return lines, err
	}
	if len(response.GetResults()) != len(lines) {
		return lines, fmt.Errorf("the server gave %d results for %d events", len(response.GetResults()), len(lines))
	}
	for i, result := range response.GetResults() {
		switch result.GetOutcome() {
		case rekapv1.Outcome_OUTCOME_STORED:
		case rekapv1.Outcome_OUTCOME_SPOOLED:
			lines[i].spooled = true
		case rekapv1.Outcome_OUTCOME_REFUSED:
			lines[i].Fault = &event.InvalidError{Field: result.GetField(), Reason: result.GetReason()}
		default:
			again, err = append(again, lines[i]), fmt.Errorf("%w: %s", errNotAcknowledged, result.GetReason())
		}
	}
	return again, err
}

// progressBar draws nothing unless standard error is a terminal.
func (im *importer) progressBar(path string, reader *readings.Reader) *progressbar.ProgressBar {
	_, total := reader.Progress()
	return im.newBar(path, total, progressbar.OptionSetVisibility(im.following == nil && isTerminal(im.err)), progressbar.OptionShowBytes(true))
}
