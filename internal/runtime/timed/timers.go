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
		ahead, aheadIn := 0, tx.Sequence()
		for first := q.first(tx, beforeMs); first != nil; first = q.first(tx, beforeMs) {
			if ahead--; ahead < 0 || aheadIn != tx.Sequence() { // a commit may have emptied the cache
				ahead, aheadIn = q.lookAhead(tx, first.last().node, beforeMs), tx.Sequence()
			}
			if !yield(q.pop(tx, first)) {
				return
			}
			tx.MayCommit()
		}
	}
}

// lookAhead prefetches for the front leaf once. While whole leaves are due it does so for several, which spares
// most round trips, and returns how many timers after the first it has covered.
func (q *Timers) lookAhead(tx stream.Tx, front *node, beforeMs int64) (ahead int) {
	const mostLeaves = 16
	leaves := []*node{front}
	if front.items[len(front.items)-1].TimeMs < beforeMs {
		leaves = Ceiling(tx, q.root, Place{Lane: q.lane, TimeMs: math.MinInt64}).leavesBefore(tx, beforeMs, mostLeaves)
	} else if front == q.prefetched {
		return 0
	}
	for _, leaf := range leaves {
		q.prefetched, ahead = leaf, ahead+len(leaf.items)
		for i := range leaf.items {
			q.prefetch(tx, leaf.items[i].Place)
		}
	}
	return ahead - 1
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

// pop removes what first found.
func (q *Timers) pop(tx stream.Tx, first Cursor) Place {
	leaf, p := first.last().node, first.Item().Place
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
