package timed

import (
	"iter"
	"math"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// Timers is a set of places that fall due in order: by time, then key, then Seq. The logic says
// which clock they go by, and adds any delay when it asks, so a changed setting applies to those already set.
//
// Nearly all the work is at the two ends of its tree. While a leaf there neither
// empties nor splits, a cursor needs no path to it.
type Timers struct {
	trees    *Trees
	root     []byte
	lane     int
	prefetch func(stream.Cache, Place)

	// earliestMs is at or before the time of every timer.
	earliestMs int64
	// front and back are the first and the last leaf, or nil. They are held only until the commit heldIn.
	front, back [1]level
	heldIn      int64
	prefetched  *node
}

// NewTimers returns those under the key root. Prefetch peeks at the state that a timer will need when it is due.
func NewTimers(trees *Trees, root string, lane int, prefetch func(stream.Cache, Place)) *Timers {
	return &Timers{trees: trees, root: []byte(root), lane: lane, prefetch: prefetch, earliestMs: math.MinInt64}
}

// Set adds a timer, unless it is set already. It keeps the bytes of the key.
func (q *Timers) Set(tx stream.Tx, p Place) {
	q.releaseIfCommitted(tx)
	p.Lane = q.lane
	it, at := Item{Place: p, Number: p.TimeMs}, Cursor(q.back[:])
	if leaf := q.back[0].node; leaf != nil && leaf.takes(&it) && leaf.items[0].compare(&p) <= 0 {
		q.back[0].at = leaf.search(&p)
	} else {
		at = Seek(tx, q.root, p)
	}
	switch leaf := at.last().node; {
	case !leaf.takes(&it):
		q.release()
	case at.inLastLeaf():
		q.back[0].node = leaf
	}
	q.trees.Put(tx, at, it)
	q.earliestMs = min(q.earliestMs, p.TimeMs)
}

// AnyBefore is false only if no timer is before a time. It costs nothing.
func (q *Timers) AnyBefore(beforeMs int64) bool { return q.earliestMs < beforeMs }

// Due removes and yields the timers before a time. It may commit between two of them.
func (q *Timers) Due(tx stream.Tx, beforeMs int64) iter.Seq[Place] {
	return func(yield func(Place) bool) {
		for first := q.first(tx, beforeMs); first != nil && yield(q.pop(tx, first)); first = q.first(tx, beforeMs) {
			tx.MayCommit()
		}
	}
}

// first returns the first timer if it is before a time, or nil.
func (q *Timers) first(tx stream.Tx, beforeMs int64) Cursor {
	if q.earliestMs >= beforeMs {
		return nil
	}
	q.releaseIfCommitted(tx)
	first := Cursor(q.front[:])
	if leaf := q.front[0].node; leaf == nil || len(leaf.items) == 1 {
		first = Ceiling(tx, q.root, Place{Lane: q.lane, TimeMs: math.MinInt64})
	}
	if q.earliestMs = math.MaxInt64; first != nil {
		q.earliestMs = first.Item().TimeMs
	}
	if q.earliestMs >= beforeMs {
		return nil
	}
	return first
}

// pop removes what first found. At the start of a leaf, it prefetches for all of that leaf's timers.
func (q *Timers) pop(tx stream.Tx, first Cursor) Place {
	leaf, p := first.last().node, first.Item().Place
	if leaf != q.prefetched {
		q.prefetched = leaf
		for i := range leaf.items {
			q.prefetch(tx, leaf.items[i].Place)
		}
	}
	if first.Remove(tx); len(leaf.items) > 0 {
		q.front[0].node = leaf
	} else {
		q.release()
	}
	return p
}

// last returns the latest timer, or nil.
func (q *Timers) last(state stream.View) *Item {
	return Below(state, q.root, Place{Lane: q.lane, TimeMs: math.MaxInt64}).Item()
}

func (q *Timers) release() { q.front[0].node, q.back[0].node = nil, nil }

// releaseIfCommitted is needed since a leaf may leave the cache once it is committed.
func (q *Timers) releaseIfCommitted(tx stream.Tx) {
	if sequence := tx.Sequence(); sequence != q.heldIn {
		q.heldIn = sequence
		q.release()
	}
}
