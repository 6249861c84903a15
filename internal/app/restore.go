package app

import (
	"context"
	"fmt"
	"time"

	"github.com/rekap/rekap/internal/check"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/backup"
	"github.com/rekap/rekap/internal/settings"
	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/services/joiner"
	"github.com/rekap/rekap/services/perekap"
	"github.com/rekap/rekap/services/sink"
)

// Restore is `rekap restore`.
type Restore struct {
	Stores Stores
	State  State
	Path   string
	// Pipeline says how missing topics are created. Without partitions, a job gets as many as it had.
	Pipeline Pipeline
	Prefix   string
	Progress Progress
	// Report is told of each job that is whole.
	Report func(job string, partitions int32)
}

type restorer interface {
	Check(context.Context) error
	Restore(context.Context) (partitions int32, err error)
}

// Run returns when the backup was made. It writes nothing unless the file is whole and all stores are empty.
func (r *Restore) Run(ctx context.Context, options *Options) (time.Time, error) {
	defer r.Progress.Clear()
	from, err := backup.Open(r.Path)
	if err != nil {
		return time.Time{}, err
	}
	defer from.Close()
	r.Stores.Create, r.Stores.Replication = true, r.Pipeline.Kafka.Replication
	return from.Time, runProcess(ctx, options, func(ctx context.Context, p *process) error {
		return r.Stores.inspect(ctx, p, func(system *check.System) error {
			if system.SinkRuns != nil && *system.SinkRuns {
				return fmt.Errorf("`rekap up` is running on %s; %w", system.Data, backup.ErrNotEmpty)
			}
			if err := system.Sink.Kafka.Ping(ctx); err != nil {
				return err
			}
			return r.restoreAll(ctx, p, system, from)
		})
	})
}

func (r *Restore) restoreAll(ctx context.Context, p *process, system *check.System, from *backup.Reader) (err error) {
	target := backup.Target{Engine: system.Perekap.Engine, Timeout: 2 * time.Second, Progress: r.Progress.Show}
	target.Engine.CacheBytes = r.State.CacheBytes
	if target.Engine.Stores, err = p.openStateStores(r.State.Redis, nil); err != nil {
		return err
	}
	names, restorers := make([]string, len(from.Jobs)), make([]restorer, len(from.Jobs))
	for i, job := range from.Jobs {
		if names[i], restorers[i], err = r.newRestorer(ctx, system, from, job, target); err != nil {
			return err
		}
		if err := restorers[i].Check(ctx); err != nil {
			return err
		}
	}
	for i, job := range restorers {
		partitions, err := job.Restore(ctx)
		if err != nil {
			return fmt.Errorf("the restore of %s did not finish, and must be done again on empty stores: %w", names[i], err)
		}
		r.Progress.Clear()
		r.Report(names[i], partitions)
	}
	return nil
}

func (r *Restore) newRestorer(
	ctx context.Context, system *check.System, from *backup.Reader, job *backup.Job, target backup.Target,
) (name string, _ restorer, _ error) {
	events := r.Pipeline.Events
	if events.Partitions == 0 {
		events.Partitions = int32(len(job.Saved))
	}
	if !perekap.IsOwn(job) {
		join, err := joiner.NewRestorer(from, job, target, r.Prefix, kafka.TopicSpec{Partitions: events.Partitions, Retention: events.Retention})
		if err != nil {
			return "", nil, err
		}
		return join.Name(), join, nil
	}
	config, table := perekap.Config{Engine: target.Engine, Events: events, Summaries: r.Pipeline.Summaries}, system.Sink
	if job.Definition != nil {
		declared, err := summary.File{Path: "the file of job " + job.Group + " in the backup", Prefix: r.Prefix}.Parse(job.Definition)
		if err != nil {
			return "", nil, err
		}
		config, table = config.For(declared), table.For(declared)
		target.Engine = config.Engine
	}
	if existing, err := target.Engine.Kafka.Describe(ctx, config.Events.Name); err == nil && r.Pipeline.Events.Partitions > 0 && existing.Partitions != events.Partitions {
		return "", nil, settings.Usagef("--partitions is %d, but %s exists with %d; leave the flag out, or name another --prefix",
			events.Partitions, existing.Name, existing.Partitions)
	}
	history, err := sink.EmptyHistory(ctx, table)
	if err != nil {
		return "", nil, err
	}
	return target.Engine.Group, &perekap.Restorer{Config: config, Target: target, Backup: from, Job: job, History: history.Correct}, nil
}
