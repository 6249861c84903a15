package task

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
)

// Journal is the truth about a task: its commits, in order. After any error
// other than ErrGap, the journal is closed and a new one is claimed.
type Journal interface {
	// Claim fences earlier owners, finishes or undoes the commit that they left
	// open, and returns the journal's id.
	Claim(ctx context.Context) (id string, err error)

	// Replay passes on, in pieces, every committed change from the stamp on. No
	// key occurs twice in a piece, and end is the offset after it. Replay returns
	// ErrGap if those changes might not be all that the store lacks.
	Replay(ctx context.Context, from state.Stamp, apply func(piece []state.Change, end int64) error) error

	// Commit makes all of c take effect or none of it, and returns the stamp
	// after it. After an error, only the next Claim knows which it was.
	Commit(ctx context.Context, c *Commit) (state.Stamp, error)
}

// ErrGap means that a store cannot be caught up and must be rebuilt.
var ErrGap = errors.New("the journal does not continue from the store's stamp")

// Commit is everything that a task did since its last one.
type Commit struct {
	// Sequence counts the task's commits from 1.
	Sequence int64
	TimeMs   int64
	// Changes ends with the checkpoint.
	Changes []state.Change
	// Outputs is overwritten once the commit has returned.
	Outputs []stream.Record
	// Places repeats what the checkpoint says, for the consumer group.
	Places []Place
}

// restore brings the store up to the journal's last commit. Every write names
// the stamp that it expects, so it fails rather than undo a newer owner's work.
//
// A store that it changes is whole again only with the first commit. Until that
// succeeds, this task may be a zombie that has read half of a newer owner's.
func (t *Task[T]) restore(ctx context.Context) error {
	id, err := t.Journal.Claim(ctx)
	if err != nil {
		return err
	}
	// The stamp is read before the journal's end, so it can be past that end only if the journal lost data.
	values, stamp, err := t.Store.Get(ctx, []string{CheckpointKey})
	if err != nil {
		return err
	}
	saved, _ := DecodeCheckpoint(values[0]) // the journal may yet replace one that is damaged
	if err := saved.CheckFormat(t.logic.Format()); err != nil {
		return err // before any write
	}
	t.stamp = stamp
	switch {
	case t.stamp.Journal == id && t.stamp.Damaged:
		t.Log.Warn("the working copy is not known to have all of its keys, so it is rebuilt")
	case t.stamp.Journal == id:
		if err := t.replay(ctx); !errors.Is(err, ErrGap) {
			return err
		}
		t.Log.Warn("the working copy cannot be caught up from the changelog, so it is rebuilt", "stamp", t.stamp)
	case t.stamp.Journal != "":
		t.Notify(fmt.Sprintf("the working copy of partition %d came from another changelog and was dropped; "+
			"either the changelog was deleted, or two Kafka clusters share this Redis and group name", t.Partition))
	}
	empty := state.Stamp{Journal: id, TimeMs: t.Now().UnixMilli(), Restoring: true}
	if err := t.Store.Clear(ctx, t.stamp, empty); err != nil {
		return err
	}
	t.stamp = empty
	if err = t.replay(ctx); errors.Is(err, ErrGap) {
		return fmt.Errorf("the rebuild took too long and starts again; if this repeats, raise the changelog's delete.retention.ms: %w", err)
	}
	return err
}

func (t *Task[T]) replay(ctx context.Context) error {
	started, changes := t.Now(), 0
	err := t.Journal.Replay(ctx, t.stamp, func(piece []state.Change, end int64) error {
		changes += len(piece)
		next := t.stamp
		next.Offset, next.Restoring = end, true
		return t.apply(ctx, next, piece)
	})
	if err == nil && changes > 0 {
		t.Log.Info("restored the working copy", "changes", changes, "took", t.Now().Sub(started).Round(time.Millisecond))
	}
	return err
}

func (t *Task[T]) apply(ctx context.Context, next state.Stamp, changes []state.Change) error {
	if err := t.Store.Apply(ctx, t.stamp, next, changes); err != nil {
		return err
	}
	t.stamp = next
	return nil
}

// read is the task's only way to the store's values, so that each read checks the stamp.
func (t *Task[T]) read(ctx context.Context, keys []string) ([][]byte, error) {
	values, stamp, err := t.Store.Get(ctx, keys)
	if err == nil && stamp != t.stamp {
		err = state.ErrStampMismatch
	}
	t.verifiedAt = t.Now()
	return values, err
}
