package sink

import (
	"context"
	"errors"
	"fmt"

	"github.com/rekap/rekap/internal/runtime/backup"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// Export adds records of the summary topic that rebuild the table: one for each row, which it counts, and then
// those that the topic has from where the sink stood before. So the sink may run meanwhile, or be behind.
func (h *History) Export(ctx context.Context, add func(*stream.Record) error) (rows int64, err error) {
	progress, err := h.table.Progress(ctx, h.route.source)
	if err != nil {
		return 0, err
	}
	if err := h.preset.Export(ctx, h.table, func(r *stream.Record) error { rows++; return add(r) }); err != nil {
		return 0, h.config.DB.Wrap("saving "+h.table.Name()+" of", err)
	}
	topic, err := h.config.Kafka.Describe(ctx, h.route.source.Topic)
	if err != nil {
		return 0, err
	}
	extents, err := h.config.Kafka.Extents(ctx, topic)
	if err != nil {
		return 0, err
	}
	for i, extent := range extents {
		extents[i].Start = progress[extent.Partition].In(extent)
	}
	return rows, h.config.Kafka.ScanRecords(ctx, h.Group(), extents, func(r *stream.Record) error {
		if _, unreadable := h.route.row(r); unreadable == nil { // the sink sets any other aside
			return add(r)
		}
		return nil
	})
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
