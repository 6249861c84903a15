package engine

import (
	"context"
	"sync"
	"time"

	"github.com/rekap/rekap/internal/runtime/retry"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
)

// A task that is never idle counts as recovered once it has worked this long, which takes several commits.
const recoveryTime = 3 * time.Second

func openTask[T any](ctx context.Context, config *Config, job Job[T], logic stream.Logic[T], journal task.Journal, lease Lease) (*task.Task[T], error) {
	t, err := task.Open(ctx, task.Config{
		Partition: lease.Partition,
		Tasks:     job.Tasks(),
		Journal:   journal,
		Store:     config.Stores.Open(config.StoreName(), lease.Partition),
		OwnStore:  !config.Stores.Shared(),
		Sources: func(ctx context.Context) ([]task.Source, error) {
			extents, err := job.extentsOf(ctx, config.Kafka, lease.Partition)
			return job.sources(lease.Partition, extents), err
		},
		Shuffle:        job.shuffle(),
		Results:        job.Results.Name,
		Incomplete:     config.Incomplete,
		CommitInterval: config.CommitInterval,
		CacheBytes:     config.CacheBytes,
		Now:            time.Now,
		Log:            lease.Log,
	}, logic)
	if err == nil && job.Migrate != nil {
		err = job.Migrate(ctx, logic, t)
	}
	return t, err
}

// worker drives one task until its context ends or it fails.
type worker[T any] struct {
	task   *task.Task[T]
	intake *intake
	traced *tracedJournal
	// sampler is nil without a heartbeat. The task has been told of its sample.
	sampler *sampler
	sample  *sample
}

func runTask[T any](ctx context.Context, config *Config, job Job[T], journal task.Journal, lease Lease, sampler *sampler) (err error) {
	defer stream.Recover(&err) // for Offer
	traced := &tracedJournal{Journal: journal, group: config.Group, partition: lease.Partition, log: lease.Log}
	t, err := openTask(ctx, config, job, job.NewLogic(lease.Partition), traced, lease)
	if err != nil {
		return err
	}
	w := worker[T]{task: t, intake: newIntake(ctx, config, job.Topology, t), traced: traced, sampler: sampler}
	defer w.intake.Close()
	t.Arrived = traced.noteArrival
	lease.Ready()

	// A stop lets the commit under way finish, and adds a last one.
	work := context.WithoutCancel(ctx)
	recovered, recoveredAt := sync.OnceFunc(lease.Recovered), time.Now().Add(recoveryTime)
	for fresh := true; w.intake.Err() == nil; {
		offered := w.offer()
		if due := t.Due(); !offered && !t.Runnable() && time.Now().Before(due) {
			w.intake.wait(w.wakeAt(due, job.Heartbeat))
			continue
		}
		first := fresh && t.Runnable()
		err := t.Advance(work)
		if first && err == nil { // the first results wait for no interval
			fresh, err = false, t.Flush(work)
		}
		if err != nil {
			return err
		}
		if t.Idle() || time.Now().After(recoveredAt) {
			recovered()
		}
	}
	if err := t.Flush(work); err != nil {
		return err
	}
	return w.intake.Err()
}

// wakeAt is when a task that waits for records looks up. One that follows a frontier has nothing else to be punctual for.
func (w *worker[T]) wakeAt(due time.Time, heartbeat time.Duration) time.Time {
	if w.sampler == nil {
		return due
	}
	if w.task.Idle() {
		due = retry.Aligned(due.Add(time.Second))
	}
	if glance := time.Now().Add(heartbeat / 2); glance.Before(due) {
		return glance
	}
	return due
}

// offer gives the task the next batch of each source for which it is ready, and any new sample.
func (w *worker[T]) offer() (offered bool) {
	if w.sampler != nil && w.sample != w.sampler.latest.Load() {
		w.sample, offered = w.sampler.latest.Load(), true
		w.task.AwaitFrontier(w.sample.ends, w.sample.Frontier)
	}
	for source := range w.intake.places {
		if !w.task.Wants(source) {
			continue
		}
		if batch, ok := w.intake.take(source); ok {
			w.traced.noteBatch(source, batch.Records)
			w.task.Offer(source, batch)
			offered = true
		}
	}
	return offered
}
