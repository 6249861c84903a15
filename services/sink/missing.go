package sink

import (
	"cmp"
	"context"
	"maps"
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

// Missing reads extents of the summary topic, and returns the windows that the table has no row for, in order.
func (h *History) Missing(ctx context.Context, extents []stream.Extent) ([]event.Summary, error) {
	unchecked, missing := map[rowKey]event.Summary{}, map[rowKey]event.Summary{}
	lookUp := func() error {
		wanted := sortedByWindow(unchecked)
		clear(unchecked)
		rows, err := h.Find(ctx, wanted)
		for i, row := range rows {
			if row == nil && len(missing) < MaxMissing {
				missing[keyOf(&wanted[i])] = wanted[i]
			}
		}
		return err
	}
	for _, extent := range extents {
		err := h.config.Kafka.Scan(ctx, h.Group(), extent, func(batch stream.Batch) error {
			for i := range batch.Records {
				switch s, err := history.ParseSummary(batch.Records[i].Text()); {
				case err != nil: // the sink sets it aside, and status reports it
				case s.Count == 0 && table.IsCorrection(&batch.Records[i]):
					delete(unchecked, keyOf(&s))
					delete(missing, keyOf(&s))
				default:
					s.Device = strings.Clone(s.Device) // lets go of the record
					unchecked[keyOf(&s)] = s
				}
			}
			if len(unchecked) < maxUnchecked {
				return nil
			}
			return lookUp()
		})
		if err != nil {
			return nil, err
		}
	}
	err := lookUp()
	return sortedByWindow(missing), err
}

func sortedByWindow(summaries map[rowKey]event.Summary) []event.Summary {
	return slices.SortedFunc(maps.Values(summaries), func(a, b event.Summary) int {
		return cmp.Or(a.WindowStart.Compare(b.WindowStart), strings.Compare(a.Device, b.Device))
	})
}
