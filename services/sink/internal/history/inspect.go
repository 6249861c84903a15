package history

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/pkg/event"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// A query asks for at most so many devices, and a page has so many rows.
const devicesPerQuery, rowsPerPage = 1000, 5000

// Preset gives checks, replays and backups the summaries as rows.
type Preset struct{}

// Identify says which row a record writes or removes.
func (Preset) Identify(r *stream.Record) (id summary.RowID, isRemoved bool, err error) {
	s, err := ParseSummary(r.Text())
	return summary.RowID{Key: s.Device, StartMs: s.WindowStart.UnixMilli()}, s.Count == 0 && table.IsCorrection(r), err
}

// Describe is for messages.
func (Preset) Describe(id summary.RowID) string {
	return fmt.Sprintf("%q at %s", id.Key, formatWindow(time.UnixMilli(id.StartMs)))
}

// Find returns the stored row of each id, or nil. It is quickest for sorted ids.
func (Preset) Find(ctx context.Context, t *table.Table, ids []summary.RowID) (found []*summary.Row, _ error) {
	for len(ids) > 0 {
		some := ids[:closeTogether(ids)]
		rows, err := findRange(ctx, t, some)
		if err != nil {
			return nil, err
		}
		for _, id := range some {
			found = append(found, rows[id])
		}
		ids = ids[len(some):]
	}
	return found, nil
}

// closeTogether says how many of the first rows one query should ask for. A query
// reads every window between the first and the last for all of its devices, so it stops at a wide gap.
func closeTogether(ids []summary.RowID) int {
	const widestGapMs = 48 * 60 * 60 * 1000
	n := 1
	for n < min(len(ids), devicesPerQuery) {
		if gap := ids[n].StartMs - ids[n-1].StartMs; gap < 0 || gap > widestGapMs {
			break
		}
		n++
	}
	return n
}

func findRange(ctx context.Context, t *table.Table, ids []summary.RowID) (map[summary.RowID]*summary.Row, error) {
	query := Query{From: new(time.UnixMilli(ids[0].StartMs)), To: new(time.UnixMilli(ids[len(ids)-1].StartMs).Add(time.Second)), Limit: rowsPerPage}
	rows := make(map[summary.RowID]*summary.Row, len(ids))
	for _, id := range ids {
		rows[id], query.Devices = nil, append(query.Devices, id.Key)
	}
	query.Devices = slices.Compact(slices.Sorted(slices.Values(query.Devices)))
	return rows, each(ctx, t, query, func(s *event.Summary) error {
		row := summary.BuiltInRow(s)
		if _, isWanted := rows[row.ID()]; isWanted {
			rows[row.ID()] = &row
		}
		return nil
	})
}

// Export adds a record of the summary topic for each row.
func (Preset) Export(ctx context.Context, t *table.Table, add func(*stream.Record) error) error {
	return each(ctx, t, Query{Limit: rowsPerPage}, func(s *event.Summary) error {
		if s.LastEventAt.IsZero() {
			return add(&stream.Record{Value: s.AppendFlatJSON(nil)})
		}
		return add(&stream.Record{Value: s.AppendJSON(nil)})
	})
}

func each(ctx context.Context, t *table.Table, query Query, visit func(*event.Summary) error) error {
	for {
		page, err := Summaries(ctx, t, query)
		for i := 0; i < len(page.Summaries) && err == nil; i++ {
			err = visit(&page.Summaries[i])
		}
		if query.After = page.Next; err != nil || query.After == nil {
			return err
		}
	}
}
