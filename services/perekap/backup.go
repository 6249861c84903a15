package perekap

import (
	"context"
	"errors"
	"fmt"

	"github.com/rekap/rekap/internal/runtime/backup"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/replay"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
	"github.com/rekap/rekap/services/perekap/internal/window"
)

// The sections of the job, beside its state.
const historySection, waitingSection, setAsideSection, retractionsSection = "history", "waiting", "set-aside", "retractions"

var errRetracting = errors.New("a retraction is under way, or came meanwhile; run this again once `rekap retractions` shows it")

// Backup saves the summaries, whether or not perekap runs, and returns how many events it has counted.
// History adds the table's rows as records of the summary topic. They come before the state, so no row is ahead of that.
func Backup(ctx context.Context, w *backup.Writer, c Config, history func(add func(*stream.Record) error) error, progress replay.Progress) (counted int64, err error) {
	t, err := c.describe(ctx)
	if err != nil {
		return 0, err
	}
	settings := c.settings(t)
	before, err := engine.Checkpoints(ctx, c.Engine.Journals.Inspect(&c.Engine), t.events.Partitions)
	if err != nil {
		return 0, err
	}
	started := engine.FirstCommitted(before)
	if started == nil {
		return 0, fmt.Errorf("group %s has no state to save: %w", c.Engine.Group, ErrNeverRan)
	}
	if err := errors.Join(started.CheckFormat(window.Format()), settings.Adopt(started.Logic)); err != nil {
		return 0, err
	}
	job := w.AddJob(c.Engine.Group, window.Format())
	if err := w.Records(job.Section(historySection), history); err != nil {
		return 0, err
	}
	after, err := w.State(ctx, job, backup.Source{
		Engine: &c.Engine, Tasks: t.events.Partitions, Owners: settings.Owners, Progress: progress,
		Resume: func(partition int32, saved []byte) (stream.Portable, error) {
			logic := window.New(settings, partition)
			return logic, logic.Resume(saved)
		},
	})
	if err != nil {
		return 0, err
	}
	for i := range after {
		was, wasErr := settings.ReadLedger(before[i].Logic)
		is, err := settings.ReadLedger(after[i].Logic)
		if err := errors.Join(wasErr, err); err != nil {
			return 0, err
		}
		if is.Retractions != was.Retractions {
			return 0, errRetracting
		}
		counted += is.Books.Counted
	}
	return counted, c.saveTopics(ctx, w, job, t, after)
}

func (c *Config) saveTopics(ctx context.Context, w *backup.Writer, job *backup.Job, t topics, checkpoints []task.Checkpoint) error {
	forwarded, err := c.unprocessed(ctx, checkpoints, window.InputRepartition, t.repartition)
	if err != nil {
		return err
	}
	events, err := c.unprocessed(ctx, checkpoints, window.InputEvents, t.events)
	if err != nil {
		return err
	}
	err = w.Records(job.Section(waitingSection), func(add func(*stream.Record) error) error {
		return backup.Scan(ctx, &c.Engine, append(forwarded, events...), func(r *stream.Record) error {
			if r.Topic == t.repartition.Name && r.Retraction() != nil {
				return errRetracting
			}
			r.TimeMs = 0 // retention could delete an old record before it is read
			return add(r)
		})
	})
	if err != nil {
		return err
	}
	if err := w.Topic(ctx, job.Section(setAsideSection), &c.Engine, t.setAside.Name); err != nil {
		return err
	}
	return w.Topic(ctx, job.Section(retractionsSection), &c.Engine, engine.RetractionsTopic(c.Engine.Group).Name)
}

// Restorer fills empty stores with the summaries of a backup.
type Restorer struct {
	// Config has the names, and how missing topics are created. The rules are the backup's.
	Config Config
	Target backup.Target
	Backup *backup.Reader
	Job    *backup.Job
	// History writes records of the summary topic to the table.
	History func(context.Context, []stream.Record) error
}

// IsOwn reports whether a job of a backup is the summaries.
func IsOwn(job *backup.Job) bool { return job.Kind == window.Format().Kind }

// Check changes nothing. The events topic may have records already: those that the backup has counted are duplicates.
func (r *Restorer) Check(ctx context.Context) error {
	if _, err := backup.CheckEmpty(ctx, r.Config.Engine.Kafka, r.Config.Summaries.Name); err != nil {
		return err
	}
	return r.Target.Check(ctx, r.Job, window.Format())
}

// Restore returns how many partitions the job has.
func (r *Restorer) Restore(ctx context.Context) (partitions int32, err error) {
	var rules window.Settings
	if err := rules.Adopt(r.Job.Saved[0]); err != nil {
		return 0, err
	}
	c := r.Config
	c.Window, c.Grace, c.Horizon, c.AmendLate, c.Valid, c.FlatSummaries = rules.Window, rules.Grace, rules.Horizon, rules.AmendLate, rules.Valid, rules.Flat
	s := newService(c)
	job, err := s.prepare(ctx)
	if err != nil {
		return 0, err
	}
	settings := s.settings.Load()
	if settings.Owners != job.Tasks() {
		return 0, fmt.Errorf("%s has fewer partitions than %s; delete it, and run this again", settings.RepartitionTopic, c.Events.Name)
	}
	return job.Tasks(), backup.Restore(ctx, r.Backup, r.Job, r.Target, job, func(ctx context.Context) error {
		if err := r.restoreHistory(ctx, settings); err != nil {
			return err
		}
		for section, topic := range map[string]string{
			waitingSection: c.Events.Name, setAsideSection: settings.SetAsideTopic, retractionsSection: settings.RetractionsTopic,
		} {
			if err := r.Backup.Produce(ctx, r.Job.Section(section), c.Engine.Kafka, topic); err != nil {
				return err
			}
		}
		return nil
	})
}

// restoreHistory ends with the windows of the state, which may have counted more than the rows showed.
func (r *Restorer) restoreHistory(ctx context.Context, settings *window.Settings) error {
	var rows int64
	write := func(records []stream.Record) error {
		rows += int64(len(records))
		r.Target.Progress("restoring the history", rows, 0)
		return r.History(ctx, records)
	}
	if err := r.Backup.Records(r.Job.Section(historySection), write); err != nil {
		return err
	}
	var batch []stream.Record
	err := r.Backup.Parcels(r.Job, func(_ int32, p stream.Parcel) error {
		records, err := settings.SummariesIn(p.Data)
		if batch = append(batch, records...); err != nil || len(batch) < replay.PageKeys {
			return err
		}
		full := batch
		batch = nil
		return write(full)
	})
	if err != nil {
		return err
	}
	return write(batch)
}
