package importer

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/importer/readings"
	"github.com/rekap/rekap/internal/remote"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// Line is a row on its way to perekam.
type Line struct {
	readings.Row
	spooled bool
}

// Store returns once every line is stored or has its error.
func Store(ctx context.Context, r *remote.Client, batch []*Line, heldBack bool) error {
	var unsent []*Line
	for _, l := range batch {
		if l.Err == nil {
			// An id that protobuf cannot carry would fail the whole request. The range is the server's to judge.
			l.Err = l.Event.Validate(event.Range{Min: l.Event.Temperature, Max: l.Event.Temperature}, l.Event.OccurredAt)
		}
		if l.Err == nil {
			unsent = append(unsent, l)
		}
	}
	if len(unsent) == 0 {
		return nil
	}
	return r.Call(ctx, func(ctx context.Context) (err error) {
		unsent, err = record(ctx, r, unsent, heldBack)
		return err
	})
}

// record returns the lines that must be sent again.
func record(ctx context.Context, r *remote.Client, lines []*Line, heldBack bool) (again []*Line, err error) {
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
			lines[i].Err = &event.InvalidError{Field: result.GetField(), Reason: result.GetReason()}
		default:
			again, err = append(again, lines[i]), fmt.Errorf("%w: %s", remote.ErrNotAcknowledged, result.GetReason())
		}
	}
	return again, err
}
