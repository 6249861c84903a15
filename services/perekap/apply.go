package perekap

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/perekap/internal/window"
)

// Apply is Replay with perekap stopped, after which the state, the summary topic and the table are made to agree
// with the log. Each window is repaired in one commit with its summary, so an Apply that is cut short can be run again.
// It waits up to the timeout for a crashed perekap to leave its group. Engine.Stores may be nil.
func Apply(ctx context.Context, config ReplayConfig, timeout time.Duration) (ReplayResult, error) {
	result, err := withReplayer(ctx, config, func(r *replayer) error {
		if r.Engine.Stores == nil {
			r.Engine.Stores = r.scratch.Stores
		}
		return engine.Alone(ctx, r.Engine.Kafka, r.Engine.Group, r.topics.events, timeout, r.apply)
	})
	if errors.Is(err, engine.ErrGroupBusy) {
		err = errors.New("perekap is running in group " + config.Engine.Group + "; stop every instance, and run this again")
	}
	return result, err
}

func (r *replayer) apply(ctx context.Context, assignment kafka.Assignment) error {
	// Otherwise a commit that a crash left open could succeed after the state is copied.
	if err := engine.Fence(ctx, &r.Engine, r.topics.topology(), assignment); err != nil {
		return err
	}
	if err := r.find(ctx, true); err != nil {
		return err
	}
	if err := r.noteReasons(ctx); err != nil {
		return err
	}
	job := engine.Job[window.Reading]{Topology: r.topics.topology()}
	stop := func() {}
	defer func() { stop() }()
	job.NewLogic = func(partition int32) stream.Logic[window.Reading] {
		r.Progress("mending the state", int64(partition), int64(job.Tasks()))
		var next func() ([]Difference, error, bool)
		stop()
		next, stop = iter.Pull2(r.eachDifference(ctx))
		return window.NewMender(r.rules, partition, reader(ctx, r.recounted), func() (findings []window.Finding, err error) {
			page, err, _ := next()
			for _, d := range page {
				findings = append(findings, window.Finding{Log: d.Log, StateDiffers: d.StateDiffers})
			}
			return findings, err
		})
	}
	if err := engine.Amend(ctx, &r.Engine, job, assignment); err != nil {
		return err
	}
	return r.correctRows(ctx)
}

// noteReasons lets the books take an event that is now counted from the reason under which it stood.
func (r *replayer) noteReasons(ctx context.Context) error {
	extents, err := r.Engine.Kafka.Extents(ctx, r.topics.setAside)
	if err != nil || r.result.Differing == 0 {
		return err
	}
	for _, extent := range extents {
		err := r.Engine.Kafka.Scan(ctx, r.Engine.Group, extent, func(batch stream.Batch) error {
			var reasons []state.Change
			for i := range batch.Records {
				if key, reason, ok := r.rules.WasAside(&batch.Records[i]); ok {
					reasons = append(reasons, state.Change{Key: key, Value: reason})
				}
			}
			return r.recounted.Put(ctx, reasons)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *replayer) correctRows(ctx context.Context) error {
	for page, err := range r.eachDifference(ctx) {
		if err != nil {
			return err
		}
		corrections := make([]stream.Record, len(page))
		for i, d := range page {
			corrections[i] = r.rules.Correction(d.Log)
		}
		if err := r.History.Correct(ctx, corrections); err != nil {
			return err
		}
	}
	return nil
}
