package app

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/check"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/backup"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/joiner"
	"github.com/rekap/rekap/services/perekap"
	"github.com/rekap/rekap/services/sink"
)

// Backup is `rekap backup`.
type Backup struct {
	Stores Stores
	Path   string
	// Prefix starts the names of the environment's jobs.
	Prefix   string
	Progress Progress
}

// Saved says what a backup holds.
type Saved struct {
	Summaries []SavedSummary
	Joins     []SavedJoin
	// LeftOut are the other jobs that the stores have.
	LeftOut []string
}

// SavedSummary is a summary in a backup. The built-in one has no name.
type SavedSummary struct {
	Name         string
	Events, Rows int64
}

// SavedJoin is a join in a backup.
type SavedJoin struct {
	Name string
	// Unprocessed is how many offsets of its inputs the backup lacks.
	Unprocessed int64
}

// Run writes the file, which appears only once it is whole.
func (b *Backup) Run(ctx context.Context, options *Options) (saved Saved, _ error) {
	defer b.Progress.Clear()
	w, err := backup.Create(b.Path)
	if err != nil {
		return saved, err
	}
	err = runProcess(ctx, options, func(ctx context.Context, p *process) error {
		return b.Stores.inspect(ctx, p, func(system *check.System) (err error) {
			if saved, err = b.save(ctx, w, system); err != nil {
				return err
			}
			return w.Commit()
		})
	})
	return saved, errors.Join(err, w.Close())
}

func (b *Backup) save(ctx context.Context, w *backup.Writer, system *check.System) (saved Saved, err error) {
	runtime := system.Perekap.Engine
	if err := runtime.Kafka.Ping(ctx); err != nil {
		return saved, err
	}
	groups, err := runtime.Journals.Groups(ctx, runtime.Kafka)
	if err != nil {
		return saved, err
	}
	between, err := b.extentsBetweenJobs(ctx, runtime.Kafka)
	if err != nil {
		return saved, err
	}
	system.WithoutSensors = len(system.Joins)+len(system.Jobs) > 0 && !slices.Contains(groups, runtime.Group)
	for _, own := range system.Each() {
		job, err := b.saveSummary(ctx, w, own)
		if err != nil {
			return saved, err
		}
		saved.Summaries = append(saved.Summaries, job)
	}
	for _, file := range system.Joins {
		unprocessed, err := joiner.Backup(ctx, w, file, runtime, b.Progress.Show)
		if err != nil {
			return saved, err
		}
		saved.Joins = append(saved.Joins, SavedJoin{w.Jobs[len(w.Jobs)-1].Group, unprocessed})
	}
	saved.LeftOut = slices.DeleteFunc(groups, func(group string) bool {
		return !strings.HasPrefix(group, b.Prefix) || slices.ContainsFunc(w.Jobs, func(j *backup.Job) bool { return j.Group == group })
	})
	later, err := b.extentsBetweenJobs(ctx, runtime.Kafka)
	if err == nil && !slices.EqualFunc(between, later, func(was, is stream.Extent) bool { return was.End == is.End }) {
		err = errors.New("one job wrote to another meanwhile, so the two would be saved as of different results; stop the first, and run this again")
	}
	return saved, err
}

func (b *Backup) saveSummary(ctx context.Context, w *backup.Writer, system *check.System) (saved SavedSummary, err error) {
	var definition []byte
	if job := system.Perekap.Job; job != nil {
		saved.Name, definition = job.Name, b.Stores.Jobs.named(job.Name).text
	}
	saved.Events, err = perekap.Backup(ctx, w, system.Perekap.Config, definition, func(add func(*stream.Record) error) error {
		history, err := sink.OpenHistory(ctx, system.Sink)
		if err == nil {
			b.Progress.Show("saving the history", 0, 0)
			saved.Rows, err = history.Export(ctx, add)
		}
		return err
	}, b.Progress.Show)
	return saved, err
}

// extentsBetweenJobs are those of the topics that a job writes and a summary reads, which would count a result twice if it were written again.
func (b *Backup) extentsBetweenJobs(ctx context.Context, cluster *kafka.Cluster) (all []stream.Extent, _ error) {
	for _, job := range b.Stores.Jobs.Summaries {
		if b.Stores.Jobs.writerOf(job.In.Topic) == nil {
			continue
		}
		topic, err := cluster.Describe(ctx, job.In.Topic)
		if err != nil {
			return nil, err
		}
		extents, err := cluster.Extents(ctx, topic)
		if err != nil {
			return nil, err
		}
		all = append(all, extents...)
	}
	return all, nil
}
