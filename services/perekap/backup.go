package perekap

import (
	"context"
	"errors"
	"fmt"
	"time"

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

// Backup saves a job, whether or not perekap runs, and returns how many events it has counted.
// Definition is the text of its file, if any. History adds the table's rows as records of the summary topic. They come before the state, so no row is ahead of that.
func Backup(
	ctx context.Context, w *backup.Writer, c Config, definition []byte, history func(add func(*stream.Record) error) error, progress replay.Progress,
) (counted int64, err error) {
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
	job.Definition = definition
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
	ledgers := make([]window.Ledger, len(after))
	for i := range after {
		was, wasErr := settings.ReadLedger(before[i].Logic)
		is, err := settings.ReadLedger(after[i].Logic)
		if err := errors.Join(wasErr, err); err != nil {
			return 0, err
		}
		if is.Retractions != was.Retractions {
			return 0, errRetracting
		}
		counted, ledgers[i] = counted+is.Books.Counted, is
	}
	err = w.Records(job.Section(waitingSection), func(add func(*stream.Record) error) error { return c.scanWaiting(ctx, t, after, ledgers, add) })
	if err != nil {
		return 0, err
	}
	if err := w.Topic(ctx, job.Section(setAsideSection), &c.Engine, t.setAside.Name); err != nil {
		return 0, err
	}
	return counted, w.Topic(ctx, job.Section(retractionsSection), &c.Engine, engine.RetractionsTopic(c.Engine.Group).Name)
}

// scanWaiting visits, once each, the records that the saved tasks have yet to book. The tasks were copied one after another,
// so an owner's copy may have records that a forwarder's has not sent, and the other way round.
func (c *Config) scanWaiting(ctx context.Context, t topics, checkpoints []task.Checkpoint, ledgers []window.Ledger, visit func(*stream.Record) error) (err error) {
	defer stream.Recover(&err)
	events, err := c.unprocessed(ctx, checkpoints, window.InputEvents, t.events)
	if err != nil {
		return err
	}
	settings := c.settings(t)
	if err := settings.Adopt(checkpoints[0].Logic); err != nil {
		return err
	}
	err = c.scanForwarded(ctx, checkpoints, t.repartition, func(_ int32, r *stream.Record, hasOrigin bool) error {
		switch {
		case r.Retraction() != nil:
			return errRetracting
		case !hasOrigin, r.Partition >= 0 && int(r.Partition) < len(events) && r.Offset >= events[r.Partition].Start:
			return nil
		}
		return visit(r)
	})
	if err != nil {
		return err
	}
	logic := window.New(settings, 0)
	return c.Engine.Kafka.ScanRecords(ctx, c.Engine.Group, events, func(r *stream.Record) error {
		if owner, hasOwner := logic.OwnerOf(r, time.Now()); hasOwner && settings.HasStepped(&ledgers[owner], r) {
			return nil
		}
		return visit(r)
	})
}

// Restorer fills empty stores with the summaries of a backup.
type Restorer struct {
	// Config has the names, and how missing topics are created. The built-in job's rules are the backup's.
	Config Config
	Target backup.Target
	Backup *backup.Reader
	Job    *backup.Job
	// History writes records of the summary topic to the table.
	History func(context.Context, []stream.Record) error
}

// IsOwn reports whether a job of a backup is a summary.
func IsOwn(job *backup.Job) bool { return job.Kind == window.Format().Kind }

// Check changes nothing. The built-in job's input may have records already, as those that the backup has counted are duplicates.
// A declared job need not know its events by any id.
func (r *Restorer) Check(ctx context.Context) error {
	mustBeEmpty := []string{r.Config.Summaries.Name}
	if r.Config.Job != nil {
		mustBeEmpty = append(mustBeEmpty, r.Config.Events.Name)
	}
	for _, topic := range mustBeEmpty {
		if _, err := backup.CheckEmpty(ctx, r.Config.Engine.Kafka, topic); err != nil {
			return err
		}
	}
	return r.Target.Check(ctx, r.Job, window.Format())
}

// Restore returns how many partitions the job has.
func (r *Restorer) Restore(ctx context.Context) (partitions int32, err error) {
	c := r.Config
	rules := c.settings(topics{})
	if err := rules.Adopt(r.Job.Saved[0]); err != nil {
		return 0, err
	}
	c.Window, c.Grace, c.Horizon, c.AmendLate, c.Valid, c.FlatSummaries = rules.Window, rules.Grace, rules.Horizon, rules.AmendLate, rules.Valid, rules.Flat
	s := newRunner(c)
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
		for section, topic := range map[string]string{setAsideSection: settings.SetAsideTopic, retractionsSection: settings.RetractionsTopic} {
			if err := r.Backup.Produce(ctx, r.Job.Section(section), c.Engine.Kafka, topic, nil); err != nil {
				return err
			}
		}
		return r.restoreWaiting(ctx, settings)
	})
}

// restoreWaiting stamps the records with the present, since retention could delete an old one before it is read.
// Those of a declared job go straight to their owners: other jobs may read its input.
func (r *Restorer) restoreWaiting(ctx context.Context, settings *window.Settings) (err error) {
	defer stream.Recover(&err)
	topic, place := r.Config.Events.Name, func(record *stream.Record) { record.TimeMs = 0 }
	if r.Config.Job != nil {
		logic := window.New(settings, 0)
		topic, place = settings.RepartitionTopic, func(record *stream.Record) {
			record.Topic, record.Partition, record.Offset, record.Forwarded = r.Config.Events.Name, -1, -1, true
			owner, _ := logic.OwnerOf(record, time.Now())
			*record = stream.Forward(record, settings.RepartitionTopic, owner)
		}
	}
	return r.Backup.Produce(ctx, r.Job.Section(waitingSection), r.Config.Engine.Kafka, topic, place)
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
