package task

import (
	"context"
	"iter"
	"strings"

	"github.com/rekap/rekap/internal/runtime/shuffle"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
)

// Prefetch follows this many keys that depend on one another.
const prefetchRounds = 3

// tx is the stream.Tx of one call into the task. It adds to the cache whatever waits for the outside.
type tx[T any] struct {
	*cache
	task *Task[T]
	ctx  context.Context
	// One of these is set during a Step: the input that has its record, or the entry of the shuffle.
	stepping *input[T]
	arrival  *shuffle.Entry
}

func (t *Task[T]) newTx(ctx context.Context) *tx[T] {
	t.cache.nowMs = t.Now().UnixMilli()
	return &tx[T]{cache: &t.cache, task: t, ctx: ctx}
}

func (x *tx[T]) Get(key []byte, decode stream.Decoder) stream.Value {
	e := x.want(key)
	if !e.fetched {
		x.fetch()
	}
	return x.valueOf(e, decode)
}

func (x *tx[T]) KeysEndingIn(suffix string) iter.Seq[string] {
	return func(yield func(string) bool) {
		uncommitted := map[string]bool{}
		for _, e := range x.dirty {
			if !strings.HasSuffix(e.key, suffix) {
				continue
			}
			if uncommitted[e.key] = true; e.value != nil && !yield(e.key) {
				return
			}
		}
		for cursor, more := "", true; more; more = cursor != "" {
			keys, next, stamp, err := x.task.Store.Search(x.ctx, suffix, cursor)
			if err == nil && stamp != x.task.stamp {
				err = state.ErrStampMismatch
			}
			stream.Abort(err)
			for _, key := range keys {
				if !uncommitted[key] && !yield(key) {
					return
				}
			}
			cursor = next
		}
	}
}

func (x *tx[T]) fetch() {
	x.task.cold = true
	stream.Abort(x.fetchMissing(func(keys []string) ([][]byte, error) { return x.task.read(x.ctx, keys) }))
}

// prefetch gets what peek asks for, in a few round trips.
func (x *tx[T]) prefetch(peek func()) {
	x.task.cold = false
	for range prefetchRounds {
		if peek(); len(x.missing) == 0 {
			break
		}
		x.fetch()
	}
}

func (x *tx[T]) MayCommit() {
	t := x.task
	if !t.commitIsFull() {
		return
	}
	if in := x.stepping; in != nil {
		in.place.Offset, in.place.Unfinished = in.queue[in.head].offset, true
	}
	if x.arrival != nil {
		t.arrivals.Begin(x.arrival)
	}
	stream.Abort(t.commit(x.ctx))
	stream.Abort(t.trimCache(x.ctx))
	x.round++
}

func (x *tx[T]) Sequence() int64 { return x.task.sequence + 1 }

func (x *tx[T]) CacheBytes() int { return x.task.CacheBytes }
