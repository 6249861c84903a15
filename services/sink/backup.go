package sink

import (
	"context"
	"errors"
	"fmt"

	"github.com/rekap/rekap/internal/runtime/backup"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/services/sink/internal/history"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// Export adds records of the summary topic that rebuild the table: one for each row, which it counts, and then
// those that the topic has from where the sink stood before. So the sink may run meanwhile, or be behind.
func (h *History) Export(ctx context.Context, add func(*stream.Record) error) (rows int64, err error) {
	progress, err := h.table.Progress(ctx, h.route.source)
	if err != nil {
		return 0, err
	}
	for query, more := (history.Query{Limit: api.MaxPageSize}), true; more; more = query.After != nil {
		page, err := history.Summaries(ctx, h.table, query)
		if err != nil {
			return 0, h.config.DB.Wrap("reading "+h.table.Name()+" from", err)
		}
		for _, row := range page.Summaries {
			value := row.AppendJSON(nil)
			if row.LastEventAt.IsZero() {
				value = row.AppendFlatJSON(nil)
			}
			if err := add(&stream.Record{Value: value}); err != nil {
				return 0, err
			}
		}
		rows, query.After = rows+int64(len(page.Summaries)), page.Next
	}
	topic, err := h.config.Kafka.Describe(ctx, h.route.source.Topic)
	if err != nil {
		return 0, err
	}
	extents, err := h.config.Kafka.Extents(ctx, topic)
	for _, extent := range extents {
		extent.Start = progress[extent.Partition].In(extent)
		err = errors.Join(err, h.config.Kafka.Scan(ctx, h.Group(), extent, func(batch stream.Batch) (err error) {
			for i := 0; i < len(batch.Records) && err == nil; i++ {
				if _, unreadable := history.Row(&batch.Records[i]); unreadable == nil { // the sink sets any other aside
					err = add(&batch.Records[i])
				}
			}
			return err
		}))
	}
	return rows, err
}

// EmptyHistory returns a table for Correct to create or fill. It changes nothing, and refuses one that has rows.
func EmptyHistory(ctx context.Context, config Config) (*History, error) {
	if config.DB == nil {
		return nil, errNoDatabase
	}
	if _, err := config.DB.CreateIfMissing(ctx); err != nil {
		return nil, err
	}
	h := newHistory(config)
	existing, err := table.Open(ctx, config.DB, h.route.spec)
	if errors.Is(err, table.ErrMissing) {
		return h, nil
	} else if err != nil {
		return nil, err
	}
	state, err := existing.State(ctx)
	if err == nil && state.Found == table.Filled {
		err = fmt.Errorf("table %s of %s has rows; %w", existing.Name(), config.DB.Name, backup.ErrNotEmpty)
	}
	return h, err
}
