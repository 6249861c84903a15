package task

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/rekap/rekap/internal/runtime/shuffle"
	"github.com/rekap/rekap/internal/runtime/stream"
)

// CheckpointKey is the key of the Checkpoint, which every commit writes last.
const CheckpointKey = string(stream.ReservedPrefix) + "checkpoint"

const maxNotices = 8

// Checkpoint is the part of a task's state that says how far the rest has got.
type Checkpoint struct {
	// Kind and Version are the logic's stream.Format. State of version 1 may lack the kind.
	Kind    string `json:"kind,omitempty"`
	Version int    `json:"version"`
	// Journal is the id of the journal that has all earlier commits.
	Journal  string   `json:"journal"`
	Sequence int64    `json:"sequence"`
	Places   []Place  `json:"places"`
	Notices  []Notice `json:"notices,omitempty"`
	// Results is the topic that the job owns.
	Results string `json:"results,omitempty"`
	// Incomplete means that the state is being restored from a backup.
	Incomplete bool `json:"incomplete,omitempty"`
	// Shuffle is set if the job has an ordered one. Its topic has the last of the Places.
	Shuffle *shuffle.State `json:"shuffle,omitempty"`
	// Frontiers are set if the job has a heartbeat.
	Frontiers []shuffle.Origin `json:"frontiers,omitempty"`
	// Hold is set if the logic is a stream.Holder. With Tasks, the job's number of them, it tells another job how far this one has got.
	Hold  *stream.Hold `json:"hold,omitempty"`
	Tasks int32        `json:"tasks,omitempty"`
	// Logic is what the logic's Flush returned.
	Logic json.RawMessage `json:"logic"`
}

// Source is a partition that a task reads, as one of the logic's inputs. An input may have several.
type Source struct {
	Input int
	stream.Extent
}

// Place is how far a task has got in a source.
type Place struct {
	Input     int   `json:"input"`
	Partition int32 `json:"partition"`
	stream.Position
	// Done is how many records have been stepped of the bundle at this position.
	Done int `json:"done,omitempty"`
	// Unfinished means that the next record has had some of its effects.
	Unfinished bool `json:"unfinished,omitempty"`
}

// Place returns where the task stood in a source, or the zero Place if it had not read it.
func (c *Checkpoint) Place(source Source) Place {
	for _, place := range c.Places {
		if place.Input == source.Input && place.Partition == source.Partition {
			return place
		}
	}
	return Place{}
}

// Notice tells of possible loss. It is kept in the state, so that status shows it after the log is gone.
type Notice struct {
	TimeMs int64  `json:"time_ms"`
	Text   string `json:"text"`
}

// DecodeCheckpoint returns the zero Checkpoint for nil. With an error, it returns the fields that could be read.
func DecodeCheckpoint(data []byte) (Checkpoint, error) {
	var c Checkpoint
	if data == nil {
		return c, nil
	}
	if err := json.Unmarshal(data, &c); err != nil {
		return c, stream.Fatalf("the state's checkpoint cannot be read (%w); if a newer rekap wrote it, run that one; "+
			"otherwise empty Redis, which is rebuilt from the changelog, or restore the data folder from a backup", err)
	}
	return c, nil
}

// CheckFormat refuses the state of another kind of job, and that of a later release.
func (c *Checkpoint) CheckFormat(known stream.Format) error {
	switch {
	case c.Kind != "" && c.Kind != known.Kind:
		return stream.Fatalf("the state is that of a %s, not of a %s; give each job a group of its own (--group, or a join's name)", c.Kind, known.Kind)
	case c.Version > known.Version:
		return stream.Fatalf("the %s's state has format version %d, and this rekap knows only up to %d; run the newer rekap",
			known.Kind, c.Version, known.Version)
	default:
		return nil
	}
}

// OtherInputError refuses state that was built from another topic than the one that is named now.
func OtherInputError(was, is string) error {
	return stream.Fatalf("the state was built from topic %s, not %s; "+
		"name that topic again, or give this job a group of its own (--group, or a join's name)", was, is)
}

// resume loads the checkpoint, and settles where each input goes on.
func (t *Task[T]) resume(ctx context.Context) error {
	values, err := t.read(ctx, []string{CheckpointKey})
	if err != nil {
		return err
	}
	saved, err := DecodeCheckpoint(values[0])
	if err := cmp.Or(saved.CheckFormat(t.logic.Format()), err); err != nil {
		return err
	}
	if values[0] == nil && t.stamp.Offset > 0 {
		return stream.Fatalf("the state of partition %d has lost its checkpoint, so its input would count twice; "+
			"restore the data folder or the changelog from a backup, or give the job a new group", t.Partition)
	}
	// A task can commit once more before it learns that its changelog was replaced.
	if values[0] != nil && saved.Journal != t.stamp.Journal {
		return stream.Fatalf("the changelog was created again while a task wrote to it, so it holds only part of the state; " +
			"stop every instance and delete it, and the inputs are read from their start")
	}
	if err := t.logic.Resume(saved.Logic); err != nil {
		return err
	}
	t.sequence, t.notices = saved.Sequence, slices.Concat(saved.Notices, t.notices)

	sources, err := t.Sources(ctx)
	if err != nil {
		return err
	}
	t.inputs = make([]input[T], len(sources))
	var loss string
	for i, source := range sources {
		was, extent := saved.Place(source), source.Extent
		position := was.Position
		if position.Topic != "" && position.Topic != extent.Topic {
			return OtherInputError(position.Topic, extent.Topic)
		}
		if position.Topic == "" && extent.Start > 0 {
			t.Log.Warn("there is no state, and the input no longer has its first records", "topic", extent.Topic, "starts_at", extent.Start)
		}
		if position, loss = position.Resume(extent); loss != "" {
			t.Notify(loss)
		}
		place := Place{Input: source.Input, Partition: source.Partition, Position: position}
		if loss == "" {
			place.Done, place.Unfinished = was.Done, was.Unfinished
		}
		t.inputs[i] = input[T]{place: place, next: position.Offset, atEnd: position.Offset == extent.End}
	}
	switch {
	case t.Shuffle.Ordered():
		return t.openExchange(saved.Shuffle, loss != "")
	case t.Shuffle.HasFrontiers():
		t.frontiers = shuffle.OpenFrontiers(*t.Shuffle, t.Partition, t.stamp.Journal, saved.Frontiers)
		t.bundler = shuffle.NewBundler(t.Shuffle.Topic, t.frontiers.Sign())
	case t.Shuffle != nil:
		t.bundler = shuffle.NewBundler(t.Shuffle.Topic)
	}
	return nil
}

// Notify logs a possible loss, and keeps a Notice of it.
func (t *Task[T]) Notify(text string) {
	t.Log.Error(text)
	t.notices = append(t.notices, Notice{TimeMs: t.Now().UnixMilli(), Text: text})
}

func (t *Task[T]) encodeCheckpoint(tx stream.Tx, c *Commit, logic []byte) ([]byte, error) {
	t.notices = t.notices[max(0, len(t.notices)-maxNotices):]
	format := t.logic.Format()
	checkpoint := Checkpoint{
		Kind: format.Kind, Version: format.Version, Journal: t.stamp.Journal, Sequence: c.Sequence,
		Places: c.Places, Notices: t.notices, Results: t.Results, Incomplete: t.Incomplete, Tasks: t.Tasks, Logic: logic,
	}
	if t.arrivals != nil {
		checkpoint.Shuffle = t.arrivals.State()
	}
	if t.frontiers != nil {
		checkpoint.Frontiers = t.frontiers.Saved()
	}
	if holder, ok := t.logic.(stream.Holder); ok {
		checkpoint.Hold = new(holder.Hold(tx))
	}
	return json.Marshal(checkpoint)
}
