package sink

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/pkg/event"
	"github.com/rekap/rekap/services/sink/internal/history"
	"github.com/rekap/rekap/services/sink/internal/table"
)

const (
	// Windows are looked up this many at a time, so that the updates of one cost a single lookup.
	maxUnchecked = 50_000
	// MaxMissing is where Missing stops keeping what it finds.
	MaxMissing = 100_000
)

// search is what Missing has seen so far.
type search struct {
	unchecked, missing map[rowKey]event.Summary
	// lastRetracted is the device and the span of the record before this one, if that was part of a retraction.
	lastRetracted string
}

// Missing reads extents of the summary topic, and returns the windows that the table has no row for, in order.
func (h *History) Missing(ctx context.Context, extents []stream.Extent) ([]event.Summary, error) {
	s := search{unchecked: map[rowKey]event.Summary{}, missing: map[rowKey]event.Summary{}}
	for _, extent := range extents {
		err := h.config.Kafka.Scan(ctx, h.Group(), extent, func(batch stream.Batch) error {
			if s.read(batch.Records); len(s.unchecked) < maxUnchecked {
				return nil
			}
			return h.lookUp(ctx, &s)
		})
		if err != nil {
			return nil, err
		}
	}
	if err := h.lookUp(ctx, &s); err != nil || len(s.missing) == 0 {
		return nil, err
	}
	// The sink may have gone on to a later retraction.
	for _, extent := range extents {
		later, err := h.config.Kafka.StablePart(ctx, stream.Extent{Topic: extent.Topic, Partition: extent.Partition, Start: extent.End, End: math.MaxInt64})
		if err == nil {
			err = h.config.Kafka.Scan(ctx, h.Group(), later, func(batch stream.Batch) error {
				s.read(batch.Records)
				clear(s.unchecked)
				return nil
			})
		}
		if err != nil {
			return nil, err
		}
	}
	return sortedByWindow(s.missing), nil
}

func (s *search) read(records []stream.Record) {
	for i := range records {
		retracted := ""
		switch summary, err := history.ParseSummary(records[i].Text()); {
		case err != nil: // the sink sets it aside, and status reports it
		case summary.Count == 0 && table.IsCorrection(&records[i]):
			delete(s.unchecked, keyOf(&summary))
			delete(s.missing, keyOf(&summary))
			if span, ok := records[i].RetractedSpan(); ok {
				retracted = span.String() + summary.Device
				s.forget(summary.Device, span, retracted != s.lastRetracted)
			}
		default:
			summary.Device = strings.Clone(summary.Device) // lets go of the record
			s.unchecked[keyOf(&summary)] = summary
		}
		s.lastRetracted = retracted
	}
}

// forget searches only once for the records of one retraction.
func (s *search) forget(device string, span stream.Span, isNew bool) {
	isRetracted := func(key rowKey, summary event.Summary) bool {
		return key.device == device && span.Contains(summary.WindowStart)
	}
	if isNew {
		maps.DeleteFunc(s.unchecked, isRetracted)
		maps.DeleteFunc(s.missing, isRetracted)
	}
}

func (h *History) lookUp(ctx context.Context, s *search) error {
	wanted := sortedByWindow(s.unchecked)
	clear(s.unchecked)
	rows, err := h.Find(ctx, wanted)
	for i, row := range rows {
		if row == nil && len(s.missing) < MaxMissing {
			s.missing[keyOf(&wanted[i])] = wanted[i]
		}
	}
	return err
}

func sortedByWindow(summaries map[rowKey]event.Summary) []event.Summary {
	return slices.SortedFunc(maps.Values(summaries), func(a, b event.Summary) int {
		return cmp.Or(a.WindowStart.Compare(b.WindowStart), strings.Compare(a.Device, b.Device))
	})
}
