package sink

import (
	"errors"
	"time"

	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/telemetry"
	"github.com/rekap/rekap/services/sink/internal/table"
	"github.com/rekap/rekap/services/sink/internal/transform"
)

const (
	// A transaction takes what has arrived, until it has this much.
	maxBatchRecords = 10_000
	maxBatchBytes   = 8 << 20
	// Outside a preset each row may take a statement of its own, or several to find that it is the bad one.
	// So a batch is small, unless the last one was written quickly.
	maxUnevenRecords, maxQuickRecords = 1000, 4000
	quickWrite                        = 250 * time.Millisecond
)

// batch is the records for one transaction, as rows.
type batch struct {
	table.Batch
	records, bytes, maxRecords int
	// dropped is how many records a transform has dropped.
	dropped int
	traces  telemetry.Traces
	// outage is set if a schema could not be fetched. The batch must then be read again.
	outage error
}

func (w *writer) newBatch(from stream.Position) *batch {
	b := &batch{Batch: table.Batch{Source: w.source, Partition: w.lease.Partition, From: from, To: from, Strict: w.strict}, maxRecords: maxUnevenRecords}
	if w.spec.IsPreset() {
		b.maxRecords = maxBatchRecords
	} else if w.wasQuick {
		b.maxRecords = maxQuickRecords
	}
	return b
}

// hasEnded is true of a strict batch at the first record that cannot be read, which ends its writer too.
func (b *batch) hasEnded() bool { return b.outage != nil || b.Strict && len(b.Unreadable) > 0 }

// fill adds what has arrived. It may run while the batch before is written.
func (c *copier) fill(b *batch, feed *engine.Feed) {
	for b.records < b.maxRecords && b.bytes < maxBatchBytes && !b.hasEnded() {
		read, ok := feed.Take(0)
		if !ok {
			return
		}
		b.traces.Note(0, read.Records)
		telemetry.CountConsumed(c.source.Connector, c.groupName(), read.Records)
		for i := range read.Records {
			if c.add(b, &read.Records[i]); b.hasEnded() {
				return
			}
		}
		b.To.Offset = read.Next
	}
}

func (c *copier) add(b *batch, record *stream.Record) {
	b.records, b.bytes, b.To.Offset = b.records+1, b.bytes+record.Size(), record.Offset+1
	switch row, err := c.row(record); {
	case err == nil:
		b.Rows = append(b.Rows, row)
	case errors.Is(err, transform.ErrDropped):
		b.dropped++
	case serde.AsOutage(err) != nil:
		b.outage = serde.AsOutage(err)
	default:
		b.Unreadable = append(b.Unreadable, table.Rejection{Record: record, Cause: err})
	}
}
