package join

import (
	"math"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// queue is a tree of deadlines. Its item is a record's place with the key added, so it
// is in the order of time, then key, then arrival, in which Kafka Streams emits.
//
// Nearly all its work is at the two ends. While a leaf there neither empties nor
// splits, a cursor needs no path to it.
type queue struct {
	root []byte
	side spec.Side
	// earliestMs is at or before the time of every item.
	earliestMs int64
	// front and back are the first and the last leaf, or nil. Only a leaf that awaits the commit may be held.
	front, back [1]level
}

func newQueues(prefix byte) [2]queue {
	return [2]queue{
		spec.Left:  {root: []byte{prefix, 'l'}, side: spec.Left, earliestMs: math.MinInt64},
		spec.Right: {root: []byte{prefix, 'r'}, side: spec.Right, earliestMs: math.MinInt64},
	}
}

func (p place) withKey(key []byte) place {
	p.key = key
	return p
}

func (q *queue) letGo() { q.front[0].node, q.back[0].node = nil, nil }

// head returns the first item if its time is before the given one.
func (q *queue) head(state stream.View, beforeMs int64) (first cursor, err error) {
	if q.earliestMs >= beforeMs {
		return nil, nil
	}
	if leaf := q.front[0].node; leaf != nil && len(leaf.items) > 1 {
		first = q.front[:]
	} else if first, err = ceiling(state, q.root, place{side: q.side, timeMs: beforeAll}); err != nil {
		return nil, err
	}
	if q.earliestMs = math.MaxInt64; first != nil {
		q.earliestMs = first.item().timeMs
	}
	if q.earliestMs >= beforeMs {
		return nil, nil
	}
	return first, nil
}

// pop removes what head found.
func (q *queue) pop(tx stream.Tx, first cursor) {
	leaf := first.last().node
	if first.remove(tx); len(leaf.items) > 0 {
		q.front[0].node = leaf
	} else {
		q.letGo()
	}
}

// seek returns where a record goes.
func (q *queue) seek(state stream.View, key []byte, p place) (cursor, error) {
	it := item{place: p.withKey(key)}
	if leaf := q.back[0].node; leaf != nil && leaf.takes(&it) && leaf.items[0].compare(&it.place) <= 0 {
		q.back[0].at = leaf.search(&it.place)
		return q.back[:], nil
	}
	return seek(state, q.root, it.place)
}

// push puts a record where seek found its place.
func (q *queue) push(tx stream.Tx, at cursor, key []byte, p place, lastNodeID *int64) {
	it := item{place: p.withKey(key), number: p.timeMs}
	switch leaf := at.last().node; {
	case !leaf.takes(&it):
		q.letGo()
	case at.inLastLeaf():
		q.back[0].node = leaf
	}
	at.put(tx, it, lastNodeID)
	q.earliestMs = min(q.earliestMs, p.timeMs)
}
