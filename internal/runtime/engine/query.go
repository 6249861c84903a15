package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/runtime/retry"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
)

// Tasks returns how many tasks the job has, or an error while that is not known.
func (e *Engine) Tasks() (int32, error) {
	l, err := e.currentLayout()
	if err != nil {
		return 0, err
	}
	return l.Tasks(), nil
}

func (e *Engine) currentLayout() (*layout, error) {
	if l := e.layout.Load(); l != nil {
		return l, nil
	}
	return nil, fmt.Errorf("not started yet: %w", e.problem.Err())
}

// Read returns a task's checkpoint and the values of some keys, all as of one
// commit. It fails while the store is being restored, or lacks the last commit.
func (e *Engine) Read(ctx context.Context, partition int32, keys ...string) (task.Checkpoint, [][]byte, error) {
	found, err := e.readCurrent(ctx, partition, keys)
	return found.checkpoint, found.values, err
}

// List returns a task's listed keys after the given one. It fails as Read does.
func (e *Engine) List(ctx context.Context, partition int32, after string, limit int) ([]string, error) {
	current, err := e.readCurrent(ctx, partition, nil)
	if err != nil {
		return nil, err
	}
	keys, stamp, err := e.store(partition).List(ctx, after, limit)
	if err != nil {
		return nil, err
	}
	if stamp.Offset < current.stamp.Offset {
		return nil, restoringError(partition)
	}
	return keys, e.checkStamp(partition, stamp)
}

// snapshot is some of a task's state, as of one commit.
type snapshot struct {
	stamp      state.Stamp
	checkpoint task.Checkpoint
	values     [][]byte
}

// readCurrent waits for a moment if the store is behind, as it is during each commit.
func (e *Engine) readCurrent(ctx context.Context, partition int32, keys []string) (snapshot, error) {
	const storeWriteTime, pause = time.Second, 5 * time.Millisecond
	l, err := e.currentLayout()
	if err != nil {
		return snapshot{}, err
	}
	var wanted int64
	if e.config.Stores.Shared() { // only a server of its own can lose writes while this process runs
		wanted = l.commits.of(ctx, partition)
	}
	var found snapshot
	var readErr error
	err = retry.Poll(ctx, pause, storeWriteTime, func() (bool, error) {
		found, readErr = e.readStore(ctx, partition, keys, l.format)
		return readErr != nil || found.checkpoint.Sequence >= wanted, nil
	})
	if err != nil {
		return snapshot{}, restoringError(partition)
	}
	return found, readErr
}

func (e *Engine) readStore(ctx context.Context, partition int32, keys []string, format stream.Format) (snapshot, error) {
	values, stamp, err := e.store(partition).Get(ctx, append(slices.Clip(keys), task.CheckpointKey))
	if err == nil {
		err = e.checkStamp(partition, stamp)
	}
	if err == nil && values[len(keys)] == nil {
		err = fmt.Errorf("partition %d has not made its first commit; try again shortly", partition)
	}
	if err != nil {
		return snapshot{}, err
	}
	checkpoint, err := task.DecodeCheckpoint(values[len(keys)])
	return snapshot{stamp, checkpoint, values[:len(keys)]}, cmp.Or(checkpoint.CheckFormat(format), err)
}

func restoringError(partition int32) error {
	return fmt.Errorf("the state of partition %d is being restored; try again shortly", partition)
}

func (e *Engine) store(partition int32) state.Store {
	return e.config.Stores.Open(e.config.StoreName(), partition)
}

func (e *Engine) checkStamp(partition int32, stamp state.Stamp) error {
	l, err := e.currentLayout()
	if err != nil {
		return err
	}
	if stamp.Whole() && stamp.Journal == l.journals.ID() {
		return nil
	}
	if !e.config.Stores.Shared() && e.problem.Err() == nil && !slices.Contains(e.Owned(), partition) {
		return fmt.Errorf("the state of partition %d is in another instance's memory; give every instance the same --redis", partition)
	}
	return restoringError(partition)
}

// Settle waits until the stores reflect every output that can be read now. They
// lag behind the outputs for a moment in each commit, and after a crash.
func (e *Engine) Settle(ctx context.Context) error {
	l, err := e.currentLayout()
	if err != nil {
		return err
	}
	var sequences map[int32]int64
	_ = retry.Poll(ctx, 20*time.Millisecond, 0, func() (bool, error) { // err says more than that ctx has ended
		if sequences == nil {
			sequences, err = l.journals.LastSequences(ctx)
		}
		if sequences != nil {
			err = e.reached(ctx, sequences)
		}
		return sequences != nil && err == nil, nil
	})
	return err
}

func (e *Engine) reached(ctx context.Context, sequences map[int32]int64) error {
	for partition, sequence := range sequences {
		checkpoint, _, err := e.Read(ctx, partition)
		if err != nil {
			return err
		}
		if checkpoint.Sequence < sequence {
			return errors.New("the state lags behind the last commit; try again shortly")
		}
	}
	return nil
}

// Query runs pure code against one commit of a task's state. When the code needs a key
// that was not read, all that it has asked for is read afresh in one go, and it starts again.
func (e *Engine) Query(ctx context.Context, partition int32, query func(saved []byte, state stream.View) error) error {
	const maxRounds = 200
	view := &queryView{positions: map[string]int{}}
	for range maxRounds {
		checkpoint, values, err := e.Read(ctx, partition, view.keys...)
		if err != nil {
			return err
		}
		view.values = values
		if err := view.run(checkpoint.Logic, query); !errors.Is(err, errUnread) {
			return err
		}
	}
	return errors.New("the state changes faster than it can be read; try again")
}

var errUnread = errors.New("the key was not read")

type queryView struct {
	keys      []string
	positions map[string]int
	// values are those of the keys that were known at the last read.
	values [][]byte
}

func (v *queryView) run(saved []byte, query func([]byte, stream.View) error) (err error) {
	defer stream.Recover(&err)
	return query(saved, v)
}

func (v *queryView) Peek(key []byte, decode stream.Decoder) stream.Value {
	i, known := v.positions[string(key)]
	if !known {
		v.positions[string(key)], v.keys = len(v.keys), append(v.keys, string(key))
	}
	if !known || i >= len(v.values) || v.values[i] == nil {
		return nil
	}
	value, err := decode(v.keys[i], v.values[i])
	stream.Abort(err)
	return value
}

func (v *queryView) Get(key []byte, decode stream.Decoder) stream.Value {
	value := v.Peek(key, decode)
	if v.positions[string(key)] >= len(v.values) {
		stream.Abort(errUnread)
	}
	return value
}
