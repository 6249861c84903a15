// Package task runs logic over some partitions of its inputs, exactly once.
//
// A Task starts no goroutine and reaches the world only through its Config, so
// the engine and a simulation drive it alike. Any error ends it: the caller
// opens a new one, which resumes from the last commit.
package task

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/rekap/rekap/internal/runtime/shuffle"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
)

const (
	// While a task is behind, it commits this many times less often.
	behindFactor = 10
	// A commit is made early once it holds this much.
	maxCommitBytes     = 8 << 20
	usualCommitRecords = 50_000
	// While keys come back too seldom for the cache, a large commit would merge no updates and only take memory.
	restingCommitDivisor = 8
	// An idle task checks the stamp this often, to notice a store that was emptied.
	verifyInterval = time.Second
)

// Config is a task's view of the world.
type Config struct {
	// Partition is the task's number among so many Tasks.
	Partition, Tasks int32
	Journal          Journal
	Store            state.Store
	// OwnStore means that only this process writes to the store, so an idle task need not look at it.
	OwnStore bool
	// Sources says what the task reads, and what each holds now. In a tie, the earlier source goes first.
	Sources func(context.Context) ([]Source, error)
	// Shuffle is set if the logic forwards records. The task's partition of its topic, if there is one, is the last source.
	Shuffle *shuffle.Config
	// Arrived, if set, is told of each record that comes out of the shuffle.
	Arrived func(*stream.Record)
	// Results is the topic that the job owns. The checkpoint records it.
	Results string
	// Incomplete is set while a backup is restored. The checkpoint records it too.
	Incomplete     bool
	CommitInterval time.Duration
	// CommitRecords, if set, replaces the usual bound on a commit's changes and outputs.
	CommitRecords int
	CacheBytes    int
	Now           func() time.Time
	Log           *slog.Logger
}

// Task is the owner of one partition's state.
type Task[T any] struct {
	Config
	logic  stream.Logic[T]
	inputs []input[T]
	// arrivals is nil without an ordered shuffle.
	arrivals *arrivals[T]
	// bundler is nil without an unordered one.
	bundler *shuffle.Bundler
	// frontiers is nil without a heartbeat.
	frontiers *shuffle.Frontiers
	// shuffleRead is set once the task has come to the end of its partition of an unordered shuffle.
	shuffleRead bool
	cache       cache

	stamp    state.Stamp
	sequence int64
	notices  []Notice

	// moved is set while a position is not committed.
	moved bool
	// cold is set while records need state that is not cached. Only then is prefetching worth its time.
	cold                               bool
	committedAt, verifiedAt, offeredAt time.Time
}

// Open claims the journal and restores the store. Its first commit records the
// settings, and proves that the task is still the owner.
func Open[T any](ctx context.Context, config Config, logic stream.Logic[T]) (_ *Task[T], err error) {
	defer stream.Recover(&err)
	config.CommitRecords = cmp.Or(config.CommitRecords, usualCommitRecords)
	if config.Arrived == nil {
		config.Arrived = func(*stream.Record) {}
	}
	t := &Task[T]{Config: config, logic: logic, offeredAt: config.Now(), cold: true, cache: newCache()}
	if err := t.restore(ctx); err != nil {
		return nil, fmt.Errorf("restoring state: %w", err)
	}
	if err := t.resume(ctx); err != nil {
		return nil, err
	}
	logic.Open(t.newTx(ctx))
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
	if a := t.arrivals; a != nil {
		places = append(places, a.place)
		places[len(t.inputs)].Offset = a.Held(a.next)
	}
	return places
}

// Advance steps records until an input needs its next batch, and commits when that is due.
func (t *Task[T]) Advance(ctx context.Context) (err error) {
	defer stream.Recover(&err)
	tx := t.newTx(ctx)
	if t.arrivals != nil {
		t.stepArrivals(tx)
	}
	t.stepRecords(tx)
	if t.frontiers != nil {
		t.reachFrontier()
	}
	if !t.unfinished() {
		t.logic.Expire(tx, t.quiet())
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
	t.cache.outputs, t.cache.dirty = nil, nil // an idle task keeps no room for a large commit
	if t.verifiedAt = t.Now(); !t.OwnStore {
		_, err = t.read(ctx, nil)
	}
	return err
}

// Apply makes a change that no record causes.
func (t *Task[T]) Apply(ctx context.Context, change func(stream.Tx)) (err error) {
	defer stream.Recover(&err)
	t.cache.round++
	change(t.newTx(ctx))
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

func (t *Task[T]) uncommitted() bool {
	return t.moved || t.cache.pendingRecords() > 0 || t.arrivals != nil && t.arrivals.HasNews(t.hasReadAll()) ||
		t.frontiers != nil && t.frontiers.HasNews(t.inputs[0].place.Offset)
}

func (t *Task[T]) commitIsFull() bool {
	records := t.cache.pendingRecords()
	if t.cache.restBytes > 0 {
		records *= restingCommitDivisor
	}
	return t.cache.pendingBytes >= maxCommitBytes || records >= t.CommitRecords || t.arrivals != nil && t.arrivals.MustCommit()
}

func (t *Task[T]) stepRecords(tx *tx[T]) {
	for in := t.oldest(); in != nil; in = t.oldest() {
		if t.cold && t.arrivals == nil && in.head >= in.prefetched {
			t.prefetchInputs(tx)
		}
		tx.stepping = in
		if it := &in.queue[in.head]; t.frontiers == nil || t.followOrigin(it, tx.nowMs) {
			if it.record.Forwarded {
				t.Arrived(it.record)
			}
			t.logic.Step(&it.decoded, tx)
		}
		tx.stepping = nil
		in.pop()
		t.moved = true
		if t.commitIsFull() {
			stream.Abort(t.commit(tx.ctx))
		}
		if in.empty() {
			if len(in.rest.Records) > 0 {
				t.offer(in, in.rest)
			}
			break
		}
	}
}

func (t *Task[T]) prefetchInputs(tx *tx[T]) {
	tx.prefetch(func() {
		for i := range t.inputs {
			in := &t.inputs[i]
			for j := max(in.head, in.prefetched); j < len(in.queue); j++ {
				if it := &in.queue[j]; !it.isMark {
					t.logic.Prefetch(&it.decoded, &t.cache)
				}
			}
		}
	})
	for i := range t.inputs {
		t.inputs[i].prefetched = len(t.inputs[i].queue)
	}
}

func (t *Task[T]) trimCache(ctx context.Context) error {
	c := &t.cache
	if c.fit(t.CacheBytes); c.bytes <= c.room {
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
// leaves the store behind, which the next owner's replay repairs.
func (t *Task[T]) commit(ctx context.Context) (err error) {
	defer stream.Recover(&err)
	now, tx := t.Now(), t.newTx(ctx)
	saved, err := t.logic.Flush(tx)
	if err != nil {
		return err
	}
	c := &Commit{Sequence: t.sequence + 1, TimeMs: now.UnixMilli(), Places: t.Places()}
	if a := t.arrivals; a != nil {
		a.place = c.Places[len(t.inputs)]
		for _, block := range a.Flush(c.Sequence, t.positions(), t.hasReadAll()) {
			t.cache.Emit(block)
		}
	}
	if t.bundler != nil {
		t.bundler.Flush(t.cache.Emit)
	}
	if t.frontiers != nil {
		t.cache.outputs = append(t.cache.outputs, t.frontiers.Marks(t.inputs[0].place.Offset)...)
	}
	checkpoint, err := t.encodeCheckpoint(tx, c, saved)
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
	clear(c.Outputs)
	t.sequence, t.moved, t.committedAt, t.verifiedAt = c.Sequence, false, now, now
	return nil
}
