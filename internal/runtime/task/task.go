// Package task runs logic over some partitions of its inputs, exactly once.
//
// A Task starts no goroutine and reaches the world only through its Config, so
// the engine and a simulation drive it alike. Any error ends it: the caller
// opens a new one, which resumes from the last commit.
package task

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
)

const (
	// While a task is behind, it commits this many times less often.
	behindFactor = 10
	// A commit is made early once it holds this much.
	maxCommitBytes   = 8 << 20
	maxCommitRecords = 50_000
	// An idle task checks the stamp this often, to notice a store that was emptied.
	verifyInterval = time.Second
	// Prefetch follows this many keys that depend on one another.
	prefetchRounds = 3
)

// Config is a task's view of the world.
type Config struct {
	Partition int32
	Journal   Journal
	Store     state.Store
	// Sources says what the task reads, and what each holds now. In a tie, the earlier source goes first.
	Sources func(context.Context) ([]Source, error)
	// Results is the topic that the job owns. The checkpoint records it.
	Results        string
	CommitInterval time.Duration
	CacheBytes     int
	Now            func() time.Time
	Log            *slog.Logger
}

// Task is the owner of one partition's state.
type Task[T any] struct {
	Config
	logic  stream.Logic[T]
	inputs []input[T]
	cache  cache

	stamp    state.Stamp
	sequence int64
	notices  []Notice

	// moved is set while a position is not committed.
	moved                              bool
	committedAt, verifiedAt, offeredAt time.Time
}

// Open claims the journal and restores the store. Its first commit records the
// settings, and proves that the task is still the owner.
func Open[T any](ctx context.Context, config Config, logic stream.Logic[T]) (*Task[T], error) {
	t := &Task[T]{Config: config, logic: logic, offeredAt: config.Now(), cache: cache{entries: newIndex(), room: firstRoomBytes}}
	if err := t.restore(ctx); err != nil {
		return nil, fmt.Errorf("restoring state: %w", err)
	}
	if err := t.resume(ctx); err != nil {
		return nil, err
	}
	if err := t.commit(ctx); err != nil {
		return nil, err
	}
	return t, nil
}

// Places returns where the task stands in each source.
func (t *Task[T]) Places() []Place {
	places := make([]Place, len(t.inputs))
	for i := range t.inputs {
		places[i] = t.inputs[i].place
	}
	return places
}

// Advance steps records until an input needs its next batch, and commits when that is due.
func (t *Task[T]) Advance(ctx context.Context) error {
	t.cache.nowMs = t.Now().UnixMilli()
	if err := t.stepRecords(ctx); err != nil {
		return err
	}
	for {
		err := t.logic.Expire(&t.cache, t.quiet())
		if err == nil {
			break
		}
		if err := t.serve(ctx, err); err != nil {
			return err
		}
	}
	if err := t.trimCache(ctx); err != nil {
		return err
	}
	if t.Now().Before(t.Due()) {
		return nil
	}
	if t.uncommitted() {
		return t.commit(ctx)
	}
	_, err := t.read(ctx, nil)
	return err
}

// Apply makes a change that no record causes. The change may return ErrMiss or ErrMore.
func (t *Task[T]) Apply(ctx context.Context, change func(stream.Tx) error) error {
	t.cache.nowMs = t.Now().UnixMilli()
	t.cache.round++
	for err := change(&t.cache); err != nil; err = change(&t.cache) {
		if err := t.serve(ctx, err); err != nil {
			return err
		}
	}
	t.moved = true
	return t.trimCache(ctx)
}

// Due is when Advance must be called even if no batch arrives.
func (t *Task[T]) Due() time.Time {
	switch {
	case !t.uncommitted():
		return t.verifiedAt.Add(verifyInterval)
	case t.behind():
		return t.committedAt.Add(max(t.CommitInterval, min(t.CommitInterval*behindFactor, time.Second)))
	default:
		return t.committedAt.Add(t.CommitInterval)
	}
}

// Flush commits whatever is uncommitted.
func (t *Task[T]) Flush(ctx context.Context) error {
	if !t.uncommitted() {
		return nil
	}
	return t.commit(ctx)
}

func (t *Task[T]) uncommitted() bool { return t.moved || t.cache.pendingRecords() > 0 }

func (t *Task[T]) stepRecords(ctx context.Context) error {
	for in := t.oldest(); in != nil; in = t.oldest() {
		for {
			err := t.logic.Step(&in.queue[in.head].decoded, &t.cache)
			if err == nil {
				break
			}
			in.place.Offset, in.place.Unfinished = in.queue[in.head].offset, true
			if err := t.serve(ctx, err); err != nil {
				return err
			}
		}
		in.pop()
		t.moved = true
		if t.cache.pendingBytes >= maxCommitBytes || t.cache.pendingRecords() >= maxCommitRecords {
			if err := t.commit(ctx); err != nil {
				return err
			}
		}
		if in.empty() {
			break
		}
	}
	return nil
}

// serve does what the logic asked for before it is called again.
func (t *Task[T]) serve(ctx context.Context, request error) error {
	switch {
	case errors.Is(request, stream.ErrMiss):
		return t.fetch(ctx)
	case errors.Is(request, stream.ErrMore):
		if err := t.commit(ctx); err != nil {
			return err
		}
		err := t.trimCache(ctx)
		t.cache.round++
		return err
	default:
		return request
	}
}

// fetch gets what was missed and, in the same round trips, what the waiting records will need.
func (t *Task[T]) fetch(ctx context.Context) error {
	read := func(keys []string) ([][]byte, error) { return t.read(ctx, keys) }
	for range prefetchRounds {
		for i := range t.inputs {
			in := &t.inputs[i]
			for j := max(in.head, in.prefetched); j < len(in.queue); j++ {
				t.logic.Prefetch(&in.queue[j].decoded, &t.cache)
			}
		}
		if len(t.cache.missing) == 0 {
			break
		}
		if err := t.cache.fetchMissing(read); err != nil {
			return err
		}
	}
	for i := range t.inputs {
		t.inputs[i].prefetched = len(t.inputs[i].queue)
	}
	return nil
}

func (t *Task[T]) trimCache(ctx context.Context) error {
	c := &t.cache
	if c.room = min(c.room, t.CacheBytes); c.bytes <= c.room {
		return nil
	}
	if c.evict(); c.bytes > t.CacheBytes/8*7 {
		// What is left waits for a commit.
		if err := t.Flush(ctx); err != nil {
			return err
		}
		c.evict()
	}
	c.room = max(c.room, c.bytes/3*4)
	for i := range t.inputs {
		t.inputs[i].prefetched = 0 // some of what was prefetched may be gone
	}
	return nil
}

// commit writes to the journal and then to the store. A crash between the two
// leaves the store behind, which the next owner's replay mends.
func (t *Task[T]) commit(ctx context.Context) error {
	now := t.Now()
	t.cache.nowMs = now.UnixMilli()
	saved, err := t.logic.Flush(&t.cache)
	if err != nil {
		return err
	}
	c := &Commit{Sequence: t.sequence + 1, TimeMs: now.UnixMilli(), Places: t.Places()}
	checkpoint, err := t.encodeCheckpoint(c, saved)
	if err != nil {
		return err
	}
	c.Changes, c.Outputs = t.cache.drain()
	c.Changes = append(c.Changes, state.Change{Key: CheckpointKey, Value: checkpoint})

	stamp, err := t.Journal.Commit(ctx, c)
	if err != nil {
		return fmt.Errorf("committing: %w", err)
	}
	if err := t.apply(ctx, stamp, c.Changes); err != nil {
		return fmt.Errorf("writing state: %w", err)
	}
	t.sequence, t.moved, t.committedAt, t.verifiedAt = c.Sequence, false, now, now
	return nil
}
