package sink

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/rekap/rekap/internal/telemetry"
)

var (
	writeDuration = telemetry.Seconds("rekap.sink.write.duration", "Time that this instance's SQL transactions took.")
	writtenRows   = telemetry.Counter("rekap.sink.rows", "Rows that this instance gave the database, set aside, or dropped by a transform.")
)

// observeWrite starts to time and trace a batch's transaction. done takes its outcome, and returns the error to pass on.
func (w *writer) observeWrite(ctx context.Context, batch *batch) (_ context.Context, done func(records, rejected int, err error) error) {
	system := semconv.DBSystemNameSQLite
	if w.db.IsPostgres() {
		system = semconv.DBSystemNamePostgreSQL
	}
	connector, job := attribute.String("connector", w.source.Connector), telemetry.Job(w.source.Connector)
	ctx, work := batch.traces.Start(ctx, "write "+w.spec.Name, func(int) int64 { return batch.To.Offset }, append(telemetry.Processing(w.groupName()),
		system, semconv.DBCollectionName(w.spec.Name), semconv.MessagingBatchMessageCount(len(batch.Rows)+len(batch.Unreadable)))...)
	started := time.Now()
	return ctx, func(records, rejected int, err error) error {
		writeDuration.Record(ctx, time.Since(started).Seconds(), metric.WithAttributes(connector, job, attribute.Bool("failed", err != nil)))
		if err == nil {
			writtenRows.Add(ctx, int64(records-rejected), metric.WithAttributes(connector, job, attribute.String("outcome", "written")))
			writtenRows.Add(ctx, int64(rejected), metric.WithAttributes(connector, job, attribute.String("outcome", "set_aside")))
			writtenRows.Add(ctx, int64(batch.dropped), metric.WithAttributes(connector, job, attribute.String("outcome", "filtered")))
			if work.Traced() {
				w.lease.Log.DebugContext(ctx, "wrote rows", "count", records-rejected)
			}
		}
		return work.End(err)
	}
}
