package app

import (
	"context"
	"errors"
	"time"

	"github.com/rekap/rekap/internal/check"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/services/joiner"
	"github.com/rekap/rekap/services/perekap"
	"github.com/rekap/rekap/services/sink"
)

// Replay is `rekap replay`.
type Replay struct {
	Stores Stores
	State  State
	Apply  bool
	// SessionTimeout is perekap's.
	SessionTimeout time.Duration
	Progress       Progress
}

func (r *Replay) run(ctx context.Context, options *Options, replay func(context.Context, *process, *check.System) error) error {
	return runProcess(ctx, options, func(ctx context.Context, p *process) error {
		return r.Stores.inspect(ctx, p, func(system *check.System) error {
			if err := system.Sink.Kafka.Ping(ctx); err != nil {
				return err
			}
			system.Perekap.Engine.CacheBytes = r.State.CacheBytes
			return replay(ctx, p, system)
		})
	})
}

// Summaries replays each in turn. It passes the differences to report as it finds them, and then the result to conclude. The built-in job is nil.
func (r *Replay) Summaries(
	ctx context.Context, options *Options, changed perekap.ChangedRules,
	report func(*summary.Job, []perekap.Difference) error, conclude func(*summary.Job, perekap.ReplayResult),
) error {
	return r.run(ctx, options, func(ctx context.Context, p *process, system *check.System) (err error) {
		if r.Apply && system.SinkRuns != nil && *system.SinkRuns {
			return errors.New("perekap is running in `rekap up`; stop that, and run this again")
		}
		for _, own := range system.Each() {
			config := own.Perekap
			config.Changed, config.Progress = changed, r.Progress.Show
			config.Report = func(differences []perekap.Difference) error { return report(config.Job, differences) }
			if config.History, err = sink.OpenHistory(ctx, own.Sink); err != nil {
				return err
			}
			result, err := r.summaries(ctx, p, config)
			r.Progress.Clear()
			if err != nil {
				return err
			}
			conclude(config.Job, result)
		}
		return nil
	})
}

func (r *Replay) summaries(ctx context.Context, p *process, config perekap.ReplayConfig) (result perekap.ReplayResult, err error) {
	if !r.Apply {
		return perekap.Replay(ctx, config)
	}
	config.Engine.Stores, err = p.openStateStores(r.State.Redis, nil)
	if err != nil {
		return result, err
	}
	return perekap.Apply(ctx, config, r.SessionTimeout+2*time.Second)
}

// Join is Summaries for the join in a file, and its missed pairs.
func (r *Replay) Join(
	ctx context.Context, options *Options, file joiner.File, report func([]stream.Record) error, conclude func(joiner.ReplayResult) error,
) error {
	return r.run(ctx, options, func(ctx context.Context, _ *process, system *check.System) error {
		runtime := system.Perekap.Engine
		result, err := joiner.Replay(ctx, joiner.ReplayConfig{
			File: file, Engine: runtime, Journals: runtime.Journals, Apply: r.Apply, Progress: r.Progress.Show, Report: report,
		})
		r.Progress.Clear()
		if err != nil {
			return err
		}
		return conclude(result)
	})
}
