package tasktest

import (
	"context"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
)

const (
	meterBatchRecords = 1024
	tombstoneLife     = 24 * time.Hour
)

// Cost is what a task has spent.
type Cost struct {
	Records int64
	// Took is the time within the task, its store in memory included.
	Took time.Duration
	// WrittenBytes went to the changelog, and ReadBytes came from the store.
	WrittenBytes, ReadBytes int64
	// Reads are round trips to the store.
	Reads int64
}

// Meter runs a task over any number of records, and keeps none of them. It commits after each batch.
type Meter[T any] struct {
	Now time.Time

	t       testing.TB
	task    *task.Task[T]
	account *account
	queued  [][]stream.Record
	ends    []int64
}

// NewMeter opens a task with the default cache.
func NewMeter[T any](t testing.TB, inputs int, now time.Time, logic stream.Logic[T]) *Meter[T] {
	m := &Meter[T]{Now: now, t: t, queued: make([][]stream.Record, inputs), ends: make([]int64, inputs)}
	m.account = &account{Store: state.NewMemory().Open("test", 0)}
	var err error
	m.task, err = task.Open(t.Context(), task.Config{
		Journal: m.account, Store: m.account, CommitInterval: time.Minute, CacheBytes: 32 << 20,
		Now: func() time.Time { return m.Now }, Log: slog.New(slog.DiscardHandler),
		Sources: func(context.Context) (sources []task.Source, _ error) {
			for i := range inputs {
				sources = append(sources, task.Source{Input: i, Extent: stream.Extent{Topic: topicName(i), TopicID: "id"}})
			}
			return sources, nil
		},
	}, logic)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// Send queues a record, and runs the task when a batch is full.
func (m *Meter[T]) Send(input int, r stream.Record) {
	r.Topic, r.Offset = topicName(input), m.ends[input]
	m.queued[input] = append(m.queued[input], r)
	m.ends[input]++
	m.account.Records++
	if m.account.Records%meterBatchRecords == 0 {
		m.Drain()
	}
}

// Drain processes and commits what is queued, and returns the cost so far.
func (m *Meter[T]) Drain() Cost {
	started := time.Now()
	for input, records := range m.queued {
		m.task.Offer(input, stream.Batch{Records: records, Next: m.ends[input], CaughtUp: true})
		m.queued[input] = nil
	}
	var err error
	for err == nil && m.task.Runnable() {
		err = m.task.Advance(m.t.Context())
	}
	if err == nil {
		err = m.task.Flush(m.t.Context())
	}
	if err != nil {
		m.t.Fatal(err)
	}
	m.account.Took += time.Since(started)
	return m.account.Cost
}

// Outputs counts the records that the task has committed.
func (m *Meter[T]) Outputs() int64 { return m.account.outputs }

// Footprint is what a task keeps, in bytes.
type Footprint struct {
	Store int64
	// Changelog is its size when compacted, with the tombstones of the last day.
	Changelog int64
	// Heap is the whole process's, with the store and the cache.
	Heap int64
}

// Watch starts following the keys, which costs time. It must come before the first
// record. The function that it returns leaves out of the sizes the keys that ignore accepts.
func (m *Meter[T]) Watch(ignore func(key string) bool) (measure func() Footprint) {
	m.account.lastChanged = map[string]int64{}
	return func() (f Footprint) {
		m.Drain()
		kept := map[string]int64{}
		for keys := range slices.Chunk(slices.Collect(maps.Keys(m.account.lastChanged)), 1000) {
			values, _, _ := m.account.Store.Get(m.t.Context(), keys) // memory does not fail
			for i, key := range keys {
				if values[i] == nil && m.Now.Sub(time.UnixMilli(m.account.lastChanged[key])) > tombstoneLife {
					continue
				}
				kept[key] = m.account.lastChanged[key]
				if ignore(key) {
					continue
				}
				f.Changelog += int64(len(key) + len(values[i]))
				if values[i] != nil {
					f.Store += int64(len(key) + len(values[i]))
				}
			}
		}
		m.account.lastChanged = kept
		runtime.GC()
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		f.Heap = int64(memory.HeapAlloc)
		return f
	}
}

// account is a journal that only counts, and a store that counts too.
type account struct {
	state.Store
	Cost
	outputs     int64
	lastChanged map[string]int64
}

func (a *account) Claim(context.Context) (string, error) { return journalID, nil }

func (a *account) Replay(context.Context, state.Stamp, func([]state.Change, int64) error) error {
	return nil
}

func (a *account) Commit(_ context.Context, c *task.Commit) (state.Stamp, error) {
	a.outputs += int64(len(c.Outputs))
	for _, change := range c.Changes {
		a.WrittenBytes += int64(len(change.Key) + len(change.Value))
		if a.lastChanged != nil {
			a.lastChanged[change.Key] = c.TimeMs
		}
	}
	return state.Stamp{Journal: journalID, Offset: c.Sequence}, nil
}

func (a *account) Get(ctx context.Context, keys []string) ([][]byte, state.Stamp, error) {
	values, stamp, err := a.Store.Get(ctx, keys)
	a.Reads++
	for i, value := range values {
		a.ReadBytes += int64(len(keys[i]) + len(value))
	}
	return values, stamp, err
}
