package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/replay"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
)

// Job is one in a backup.
type Job struct {
	// Group is what the job was called. Number starts the names of its sections.
	Group   string `json:"group"`
	Number  int    `json:"number"`
	Kind    string `json:"kind"`
	Version int    `json:"version"`
	// Definition is the text of the job's file, if it has one.
	Definition []byte `json:"definition,omitempty"`
	// Saved is what the logic of each task had saved.
	Saved []json.RawMessage `json:"saved"`
	// Misplaced means that some keys were not where Java's partitioner puts them, so they must stay with their tasks' numbers.
	Misplaced bool `json:"misplaced,omitempty"`
}

// Section names one of the job's.
func (j *Job) Section(name string) string { return strconv.Itoa(j.Number) + "/" + name }

const stateSection = "state"

// AddJob lists a job, whose sections may follow.
func (w *Writer) AddJob(group string, format stream.Format) *Job {
	w.Jobs = append(w.Jobs, &Job{Group: group, Number: len(w.Jobs), Kind: format.Kind, Version: format.Version})
	return w.Jobs[len(w.Jobs)-1]
}

// Source is a job whose state is to be saved.
type Source struct {
	Engine *engine.Config
	// Owners are the first of its Tasks, among which the keys are divided.
	Tasks, Owners int32
	// Resume returns a task's logic, which has been given what it saved.
	Resume   func(partition int32, saved []byte) (stream.Portable, error)
	Progress replay.Progress
}

// State writes each task's state as of one of its commits, and returns the checkpoints of those. The job may be running.
func (w *Writer) State(ctx context.Context, job *Job, source Source) (checkpoints []task.Checkpoint, err error) {
	err = w.Section(job.Section(stateSection), func(add func([]byte) error) error {
		for partition := range source.Tasks {
			source.Progress("saving the state of "+job.Group, int64(partition), int64(source.Tasks))
			checkpoint, err := source.export(ctx, job, partition, func(p stream.Parcel) {
				job.Misplaced = job.Misplaced || p.Key != nil && stream.PartitionFor(p.Key, source.Owners) != partition
				stream.Abort(add(append(stream.PackBytes(stream.PackInts(nil, int64(partition), p.Order[0], p.Order[1]), p.Key), p.Data...)))
			})
			if err != nil {
				return err
			}
			checkpoints, job.Saved = append(checkpoints, checkpoint), append(job.Saved, checkpoint.Logic)
		}
		return nil
	})
	return checkpoints, err
}

func (s Source) export(ctx context.Context, job *Job, partition int32, emit func(stream.Parcel)) (checkpoint task.Checkpoint, err error) {
	scratch, err := replay.NewScratch(ctx)
	if err != nil {
		return checkpoint, err
	}
	defer func() { err = errors.Join(err, scratch.Close()) }()
	defer stream.Recover(&err)
	copied := tableView{ctx, scratch.Table(stateSection)}
	stream.Abort(s.Engine.Journals.Inspect(s.Engine).State(ctx, partition, func(piece []state.Change) error { return copied.Put(ctx, piece) }))
	if checkpoint, err = task.DecodeCheckpoint(copied.raw(task.CheckpointKey)); err != nil {
		return checkpoint, err
	}
	if err := checkpoint.CheckFormat(stream.Format{Kind: job.Kind, Version: job.Version}); err != nil {
		return checkpoint, err
	}
	if checkpoint.Logic == nil || checkpoint.Version != job.Version || checkpoint.Incomplete {
		return checkpoint, fmt.Errorf("partition %d of %s has not run with this rekap yet; start the job once, and then run this again", partition, job.Group)
	}
	logic, err := s.Resume(partition, checkpoint.Logic)
	if err == nil {
		logic.Export(copied, copied.entries, emit)
	}
	return checkpoint, err
}

// tableView is a copy of a task's state, without a cache.
type tableView struct {
	ctx context.Context
	replay.Table
}

func (v tableView) raw(key string) []byte {
	values, err := v.Table.Get(v.ctx, key)
	stream.Abort(err)
	return values[0]
}

func (tableView) Peek([]byte, stream.Decoder) stream.Value { return nil }

func (v tableView) Get(key []byte, decode stream.Decoder) stream.Value {
	data := v.raw(string(key))
	if data == nil {
		return nil
	}
	value, err := decode(string(key), data)
	stream.Abort(err)
	return value
}

func (v tableView) entries(yield func(string, []byte) bool) {
	for page, err := range v.Pages(v.ctx, "") {
		stream.Abort(err)
		for _, entry := range page {
			if !yield(entry.Key, entry.Value) {
				return
			}
		}
	}
}
