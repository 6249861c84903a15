// Package tasktest runs logic on a real task, with a journal in memory and a clock that the test sets.
package tasktest

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
)

// Journal keeps every commit.
type Journal struct{ Commits []*task.Commit }

const journalID = "memory"

// Claim implements task.Journal.
func (j *Journal) Claim(context.Context) (string, error) { return journalID, nil }

// Replay implements task.Journal.
func (j *Journal) Replay(_ context.Context, from state.Stamp, apply func([]state.Change, int64) error) error {
	for i := from.Offset; i < int64(len(j.Commits)); i++ {
		if err := apply(j.Commits[i].Changes, i+1); err != nil {
			return err
		}
	}
	return nil
}

// Commit implements task.Journal.
func (j *Journal) Commit(_ context.Context, c *task.Commit) (state.Stamp, error) {
	kept := *c
	kept.Outputs = slices.Clone(c.Outputs)
	j.Commits = append(j.Commits, &kept)
	return state.Stamp{Journal: journalID, Offset: int64(len(j.Commits)), TimeMs: c.TimeMs}, nil
}

// State returns what the commits add up to, without the checkpoint.
func (j *Journal) State() map[string][]byte {
	values := map[string][]byte{}
	for _, c := range j.Commits {
		for _, change := range c.Changes {
			values[change.Key] = change.Value
			if change.Value == nil {
				delete(values, change.Key)
			}
		}
	}
	delete(values, task.CheckpointKey)
	return values
}

// Rig is one task with its inputs.
type Rig[T any] struct {
	// Config may be changed before Open.
	Config   task.Config
	NewLogic func() stream.Logic[T]
	Journal  *Journal
	Now      time.Time
	// Logs holds each input's records.
	Logs [][]stream.Record
	// BatchSize is how many records the task is offered at a time.
	BatchSize int

	Task    *task.Task[T]
	offered []int64
	taken   int
}

// New returns a rig whose task is not open yet.
func New[T any](partition int32, inputs int, now time.Time, newLogic func() stream.Logic[T]) *Rig[T] {
	r := &Rig[T]{NewLogic: newLogic, Journal: new(Journal), Now: now, Logs: make([][]stream.Record, inputs), BatchSize: 1024}
	r.Config = task.Config{
		Partition: partition, Journal: r.Journal, Store: state.NewMemory().Open("test", partition),
		CommitInterval: 100 * time.Millisecond, CacheBytes: 64 << 20,
		Now: func() time.Time { return r.Now }, Log: slog.New(slog.DiscardHandler),
		Sources: func(context.Context) (sources []task.Source, _ error) {
			for i, log := range r.Logs {
				extent := stream.Extent{Topic: topicName(i), TopicID: "id", Partition: partition, End: int64(len(log))}
				sources = append(sources, task.Source{Input: i, Extent: extent})
			}
			return sources, nil
		},
	}
	return r
}

func topicName(input int) string { return fmt.Sprint("input-", input) }

// Append puts a record at the end of an input.
func (r *Rig[T]) Append(input int, record stream.Record) {
	record.Topic, record.Partition, record.Offset = topicName(input), r.Config.Partition, int64(len(r.Logs[input]))
	r.Logs[input] = append(r.Logs[input], record)
}

// Open starts a task from the last commit, as after a crash.
func (r *Rig[T]) Open() (err error) {
	if r.Task, err = task.Open(context.Background(), r.Config, r.NewLogic()); err != nil {
		return err
	}
	r.offered = nil
	for _, place := range r.Task.Places() {
		r.offered = append(r.offered, place.Offset)
	}
	return nil
}

// EmptyStore replaces the state store with an empty one, for the next Open.
func (r *Rig[T]) EmptyStore() { r.Config.Store = state.NewMemory().Open("test", r.Config.Partition) }

// Step offers what the task wants and advances it once. It reports whether there was work.
func (r *Rig[T]) Step() (worked bool, err error) {
	for i, log := range r.Logs {
		if end := min(r.offered[i]+int64(r.BatchSize), int64(len(log))); end > r.offered[i] && r.Task.Wants(i) {
			r.Task.Offer(i, stream.Batch{Records: slices.Clone(log[r.offered[i]:end]), Next: end, CaughtUp: end == int64(len(log))})
			r.offered[i] = end
		}
	}
	worked = r.Task.Runnable()
	return worked, r.Task.Advance(context.Background())
}

// Run processes every record and commits. It returns the outputs since it last did.
func (r *Rig[T]) Run() (outputs []stream.Record, err error) {
	if r.Task == nil {
		err = r.Open()
	}
	for worked := true; worked && err == nil; {
		worked, err = r.Step()
	}
	if err == nil {
		err = r.Task.Flush(context.Background())
	}
	for ; r.taken < len(r.Journal.Commits); r.taken++ {
		outputs = append(outputs, r.Journal.Commits[r.taken].Outputs...)
	}
	return outputs, err
}

// Checkpoint returns the last commit's.
func (r *Rig[T]) Checkpoint() (task.Checkpoint, error) {
	changes := r.Journal.Commits[len(r.Journal.Commits)-1].Changes
	return task.DecodeCheckpoint(changes[len(changes)-1].Value)
}
