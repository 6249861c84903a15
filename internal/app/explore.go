package app

import (
	"context"
	"fmt"

	"github.com/rekap/rekap/internal/check"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/services/perekap"
)

// Explorer reads the last records of a topic, and writes nothing.
type Explorer struct {
	Stores Stores
	// Last is how many offsets are read of each partition.
	Last int64
}

func (e *Explorer) withLast(ctx context.Context, options *Options, name string, use func(context.Context, *check.System, []stream.Extent) error) error {
	return runProcess(ctx, options, func(ctx context.Context, p *process) error {
		return e.Stores.inspect(ctx, p, func(system *check.System) error {
			cluster := system.Sink.Kafka
			if err := cluster.Ping(ctx); err != nil {
				return err
			}
			topic, err := cluster.Describe(ctx, name)
			if kafka.IsMissingTopic(err) {
				return fmt.Errorf("there is no topic %s; check its name, and --kafka or --data", name)
			} else if err != nil {
				return err
			}
			extents, err := cluster.StableExtents(ctx, topic)
			if err != nil {
				return err
			}
			for i, extent := range extents {
				extents[i].Start = max(extent.Start, extent.End-e.Last)
			}
			return use(ctx, system, extents)
		})
	})
}

// Sample returns the fields of a topic's records.
func (e *Explorer) Sample(ctx context.Context, options *Options, topic string) (*serde.Survey, error) {
	survey := new(serde.Survey)
	return survey, e.withLast(ctx, options, topic, func(ctx context.Context, system *check.System, extents []stream.Extent) error {
		survey.Schemas = system.Sink.Kafka.Schemas()
		return system.Sink.Kafka.ScanRecords(ctx, "rekap-sample", extents, func(r *stream.Record) error { return survey.Add(r.Key, r.Value) })
	})
}

// Try returns what a job makes of the records of its input.
func (e *Explorer) Try(ctx context.Context, options *Options, job *summary.Job) (*perekap.Trial, error) {
	trial := new(perekap.Trial)
	return trial, e.withLast(ctx, options, job.In.Topic, func(ctx context.Context, system *check.System, extents []stream.Extent) (err error) {
		*trial, err = perekap.Try(ctx, system.Perekap.For(job), extents)
		return err
	})
}
