package sink

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/settings/summary"
)

const (
	// Windows are looked up this many at a time, so that the updates of one cost a single lookup.
	maxUnchecked = 50_000
	// MaxMissing is where Missing stops keeping what it finds.
	MaxMissing = 100_000
)

// search is what Missing has seen so far.
type search struct {
	preset
	unchecked, missing map[summary.RowID]bool
	// lastRetracted is the key and the span of the record before this one, if that was part of a retraction.
	lastRetracted string
}

// Missing reads extents of the summary topic, and returns the windows that the table has no row for, in order.
func (h *History) Missing(ctx context.Context, extents []stream.Extent) ([]summary.RowID, error) {
	s := search{preset: h.preset, unchecked: map[summary.RowID]bool{}, missing: map[summary.RowID]bool{}}
	err := h.config.Kafka.ScanRecords(ctx, h.Group(), extents, func(r *stream.Record) error {
		if s.read(r); len(s.unchecked) < maxUnchecked {
			return nil
		}
		return h.lookUp(ctx, &s)
	})
	if err == nil {
		err = h.lookUp(ctx, &s)
	}
	if err != nil || len(s.missing) == 0 {
		return nil, err
	}
	// The sink may have gone on to a later removal.
	later := make([]stream.Extent, len(extents))
	for i, extent := range extents {
		extent.Start, extent.End = extent.End, math.MaxInt64
		if later[i], err = h.config.Kafka.StablePart(ctx, extent); err != nil {
			return nil, err
		}
	}
	err = h.config.Kafka.ScanRecords(ctx, h.Group(), later, func(r *stream.Record) error {
		s.read(r)
		clear(s.unchecked)
		return nil
	})
	return slices.SortedFunc(maps.Keys(s.missing), summary.RowID.Compare), err
}

func (s *search) read(r *stream.Record) {
	retracted := ""
	switch id, isRemoved, err := s.Identify(r); {
	case err != nil: // the sink sets it aside, and status reports it
	case isRemoved:
		delete(s.unchecked, id)
		delete(s.missing, id)
		span, hasSpan := r.RetractedSpan()
		if hasSpan {
			retracted = span.String() + id.Key
		}
		if hasSpan && retracted != s.lastRetracted { // one search serves all records of a retraction
			s.forget(id.Key, span)
		}
	default:
		id.Key = strings.Clone(id.Key) // lets go of the record
		s.unchecked[id] = true
	}
	s.lastRetracted = retracted
}

func (s *search) forget(key string, span stream.Span) {
	isRetracted := func(id summary.RowID, _ bool) bool { return id.Key == key && span.Contains(time.UnixMilli(id.StartMs)) }
	maps.DeleteFunc(s.unchecked, isRetracted)
	maps.DeleteFunc(s.missing, isRetracted)
}

func (h *History) lookUp(ctx context.Context, s *search) error {
	wanted := slices.SortedFunc(maps.Keys(s.unchecked), summary.RowID.Compare)
	clear(s.unchecked)
	rows, err := h.Find(ctx, wanted)
	for i, row := range rows {
		if row == nil && len(s.missing) < MaxMissing {
			s.missing[wanted[i]] = true
		}
	}
	return err
}
