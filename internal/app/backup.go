package app

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/check"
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
	Joins  []joiner.File
	// Prefix starts the names of the environment's jobs.
	Prefix   string
	Progress Progress
}

// Saved says what a backup holds.
type Saved struct {
	// HasSummaries is false for an environment that has only joins.
	HasSummaries bool
	Events, Rows int64
	Joins        []SavedJoin
	// LeftOut are the other jobs that the stores have.
	LeftOut []string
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
	if saved.HasSummaries = len(b.Joins) == 0 || slices.Contains(groups, runtime.Group); saved.HasSummaries {
		saved.Events, err = perekap.Backup(ctx, w, system.Perekap.Config, func(add func(*stream.Record) error) error {
			history, err := sink.OpenHistory(ctx, system.Sink)
			if err == nil {
				b.Progress.Show("saving the history", 0, 0)
				saved.Rows, err = history.Export(ctx, add)
			}
			return err
		}, b.Progress.Show)
		if err != nil {
			return saved, err
		}
	}
	for _, file := range b.Joins {
		unprocessed, err := joiner.Backup(ctx, w, file, runtime, b.Progress.Show)
		if err != nil {
			return saved, err
		}
		saved.Joins = append(saved.Joins, SavedJoin{w.Jobs[len(w.Jobs)-1].Group, unprocessed})
	}
	saved.LeftOut = slices.DeleteFunc(groups, func(group string) bool {
		return !strings.HasPrefix(group, b.Prefix) || slices.ContainsFunc(w.Jobs, func(j *backup.Job) bool { return j.Group == group })
	})
	return saved, nil
}
