package engine

import (
	"context"
	"log/slog"
	"math"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
	"github.com/rekap/rekap/internal/telemetry"
)

var commitDuration = telemetry.Seconds("rekap.commit.duration", "Time that this instance's commits took, before the write to the working copy.")

// tracedJournal times a task's commits, and carries the traces of its records on to its outputs.
type tracedJournal struct {
	task.Journal
	traces    telemetry.Traces
	group     string
	partition int32
	log       *slog.Logger
}

func (j *tracedJournal) noteBatch(source int, records []stream.Record) {
	j.traces.Note(source, records)
	telemetry.CountConsumed(j.group, j.group, records)
}

// Records that come out of a shuffle count as a source of their own. They are stepped at once.
const arrivalsSource = -1

func (j *tracedJournal) noteArrival(r *stream.Record) {
	if len(r.Headers) > 0 {
		j.traces.Note(arrivalsSource, []stream.Record{*r})
	}
}

func (j *tracedJournal) Commit(ctx context.Context, c *task.Commit) (state.Stamp, error) {
	end := func(source int) int64 {
		if source == arrivalsSource {
			return math.MaxInt64
		}
		return c.Places[source].Offset
	}
	ctx, work := j.traces.Start(ctx, "commit "+j.group, end, append(telemetry.Processing(j.group),
		semconv.MessagingDestinationPartitionID(strconv.Itoa(int(j.partition))), attribute.Int("rekap.outputs", len(c.Outputs)))...)
	work.Mark(c.Outputs)
	started := time.Now()
	stamp, err := j.Journal.Commit(ctx, c)
	commitDuration.Record(ctx, time.Since(started).Seconds(),
		metric.WithAttributes(attribute.String("group", j.group), telemetry.Job(j.group), attribute.Bool("failed", err != nil)))
	telemetry.CountSent(ctx, j.group, c.Outputs, err)
	if err == nil && work.Traced() {
		j.log.DebugContext(ctx, "committed", "outputs", len(c.Outputs))
	}
	return stamp, work.End(err)
}
