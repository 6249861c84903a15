package sink

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/api"
	"github.com/rekap/rekap/internal/stream"
	"github.com/rekap/rekap/pkg/event"
	"github.com/rekap/rekap/services/sink/internal/history"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// ErrNoTable is wrapped by the error of OpenHistory if the database answers, but lacks the table.
var ErrNoTable = table.ErrMissing

// History is the table of summaries as checks and replays see it, with or without a running sink.
type History struct {
	config Config
	route  route
	table  *table.Table
}

// OpenHistory creates nothing.
func OpenHistory(ctx context.Context, config Config) (*History, error) {
	if config.DB == nil {
		return nil, errors.New("the database is not known; give --db, or --data if it is embedded")
	}
	h := &History{config: config, route: (&service{Config: config}).historyRoute()}
	var err error
	h.table, err = table.Open(ctx, config.DB, h.route.spec)
	return h, err
}

// Group is the sink's consumer group.
func (h *History) Group() string { return h.route.groupName() }

// Rows counts the table's rows.
func (h *History) Rows(ctx context.Context) (rows int64, err error) {
	return rows, h.config.DB.View(ctx, func(tx *sql.Tx) error {
		return tx.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+h.table.Name()).Scan(&rows)
	})
}

// Await waits for the table to have all of the summary topic's extents. It gives up when the
// sink has not moved for as long as patience, and returns how many records it still lacks.
func (h *History) Await(ctx context.Context, extents []stream.Extent, patience time.Duration) (behind int64, err error) {
	var lacking []stream.Extent
	for movedAt := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		progress, err := h.table.Progress(ctx, h.route.source)
		if err != nil {
			return 0, fmt.Errorf("reading the sink's offsets from %s: %w", h.config.DB.Name, err)
		}
		was := lacking
		lacking = nil
		for _, extent := range extents {
			now := extent
			now.End = math.MaxInt64 // the sink may be past the captured end
			if extent.Start = progress[extent.Partition].In(now); extent.Start < extent.End {
				lacking = append(lacking, extent)
			}
		}
		if !slices.Equal(lacking, was) {
			movedAt = time.Now()
		}
		if len(lacking) == 0 || time.Since(movedAt) >= patience {
			break
		}
	}
	for _, extent := range lacking { // transaction markers alone are no lag
		records, err := h.config.Kafka.FirstRecords(ctx, h.Group(), extent)
		if err != nil {
			return 0, err
		} else if len(records) > 0 {
			behind += extent.End - extent.Start
		}
	}
	return behind, nil
}

type rowKey struct {
	device string
	window int64
}

func keyOf(s *event.Summary) rowKey { return rowKey{s.Device, s.WindowStart.Unix()} }

// Find returns the stored row of each summary's device and window, or nil. It is quickest for summaries sorted by window.
func (h *History) Find(ctx context.Context, wanted []event.Summary) ([]*event.Summary, error) {
	var found []*event.Summary
	for len(wanted) > 0 {
		some := wanted[:closeTogether(wanted)]
		rows, err := h.findRange(ctx, some)
		if err != nil {
			return nil, fmt.Errorf("reading %s from %s: %w", h.table.Name(), h.config.DB.Name, err)
		}
		for i := range some {
			found = append(found, rows[keyOf(&some[i])])
		}
		wanted = wanted[len(some):]
	}
	return found, nil
}

// closeTogether says how many of the first summaries one query should ask for. A query
// reads every window between the first and the last for all of its devices, so it stops at a wide gap.
func closeTogether(wanted []event.Summary) int {
	const widestGap = 48 * time.Hour
	n := 1
	for n < min(len(wanted), api.MaxDevicesPerRequest) {
		if gap := wanted[n].WindowStart.Sub(wanted[n-1].WindowStart); gap < 0 || gap > widestGap {
			break
		}
		n++
	}
	return n
}

func (h *History) findRange(ctx context.Context, wanted []event.Summary) (map[rowKey]*event.Summary, error) {
	query := history.Query{From: &wanted[0].WindowStart, To: new(wanted[len(wanted)-1].WindowStart.Add(time.Second)), Limit: api.MaxPageSize}
	rows := make(map[rowKey]*event.Summary, len(wanted))
	for i := range wanted {
		rows[keyOf(&wanted[i])], query.Devices = nil, append(query.Devices, wanted[i].Device)
	}
	query.Devices = slices.Compact(slices.Sorted(slices.Values(query.Devices)))
	for {
		page, err := history.Summaries(ctx, h.table, query)
		for _, row := range page.Summaries {
			if _, isWanted := rows[keyOf(&row)]; isWanted {
				rows[keyOf(&row)] = &row
			}
		}
		if query.After = page.Next; err != nil || query.After == nil {
			return rows, err
		}
	}
}

// Correct writes records that are on the summary topic already, so that the table need not wait for the sink.
func (h *History) Correct(ctx context.Context, records []stream.Record) (err error) {
	rows := make([]table.Row, len(records))
	for i := range records {
		if rows[i], err = history.Row(&records[i]); err != nil {
			return err
		}
	}
	return h.table.Put(ctx, rows)
}
