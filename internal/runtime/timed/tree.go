// Package timed is state in the order of time, for logic to build on: trees of items, timers, and a store
// of records by key and time. All of it lies in a task's keyed state, so it is cached, logged and restored like any other.
//
// It takes these keys:
//
//	n ID            a node of a tree, below its root
//	k KEY           the root of the tree of one key's Records, of both lanes
//	w LANE, x LANE  the roots of the timers of those that wait, and of the others
//	l LANE NUMBER   a block of the log of Records that are in memory
package timed

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math"
	"slices"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// A tree is a B+ tree whose nodes are values of state. A small one is one value,
// and a large one is read and rewritten a node at a time.
const (
	maxNodeItems = 64
	// MaxLeafBytes bounds a leaf of more than one item.
	MaxLeafBytes = 16 << 10
)

// Trees numbers the nodes of all of a task's trees. The logic saves it with each commit.
type Trees struct {
	LastNodeID int64 `json:"last_node_id"`
}

func nodeKey(id int64) []byte { return binary.BigEndian.AppendUint64([]byte{'n'}, uint64(id)) }

// Cursor is a path from a root to a place in a leaf. A write to that tree ends it, and so does a commit.
type Cursor []level

type level struct {
	*node
	at int
}

// Seek returns where p is, or would be inserted, in the tree under the key root.
func Seek(state stream.View, root []byte, p Place) Cursor {
	if c := find(state, root, p); c != nil {
		return c
	}
	return Cursor{{node: &node{key: bytes.Clone(root)}}}
}

// find returns nil if there is no tree.
func find(state stream.View, root []byte, p Place) Cursor {
	n := stream.Load[*node](state, root, decodeNode)
	if n == nil {
		return nil
	}
	c := Cursor{{n, n.search(&p)}}
	for n.inner {
		n = c.child(state)
		c = append(c, level{n, n.search(&p)})
	}
	return c
}

// At finds the item at p, or returns nil.
func At(state stream.View, root []byte, p Place) Cursor {
	if c := find(state, root, p); c.IsAt(p) {
		return c
	}
	return nil
}

// Ceiling finds the first item of p's lane at or after p, or returns nil.
func Ceiling(state stream.View, root []byte, p Place) Cursor {
	c := find(state, root, p)
	if c.Item() == nil {
		c = c.step(state, +1)
	}
	return c.inLane(p.Lane)
}

// Below finds the last item of p's lane before p, or returns nil.
func Below(state stream.View, root []byte, p Place) Cursor {
	return find(state, root, p).step(state, -1).inLane(p.Lane)
}

// Items yields those of one lane of a tree, in order. Nothing may write to the tree meanwhile.
func Items(state stream.View, root []byte, lane int) iter.Seq[Item] {
	return func(yield func(Item) bool) {
		at := Ceiling(state, root, Place{Lane: lane, TimeMs: math.MinInt64})
		for at != nil && yield(*at.Item()) {
			at = at.step(state, +1).inLane(lane)
		}
	}
}

// Previous moves to the item before this one in its lane, or returns nil.
func (c Cursor) Previous(state stream.View) Cursor {
	lane := c.Item().Lane
	return c.step(state, -1).inLane(lane)
}

// Peek prefetches the next node on the way to p. Once the leaf is cached, it returns that leaf's item before p, if any.
func Peek(cache stream.Cache, root []byte, p Place) *Item {
	n := stream.Peek[*node](cache, root, decodeNode)
	for n != nil && n.inner {
		n = stream.Peek[*node](cache, nodeKey(n.items[n.search(&p)].Number), decodeNode)
	}
	if n == nil {
		return nil
	}
	if at := n.search(&p); at > 0 {
		return &n.items[at-1]
	}
	return nil
}

func (c Cursor) last() *level { return &c[len(c)-1] }

func (c Cursor) child(state stream.View) *node {
	n := stream.Load[*node](state, nodeKey(c.Item().Number), decodeNode)
	if n == nil {
		stream.Abort(stream.Damaged("lacks a node of a tree"))
	}
	return n
}

func (c Cursor) step(state stream.View, by int) Cursor {
	for ; len(c) > 0; c = c[:len(c)-1] {
		if c.last().at += by; c.last().at < 0 || c.last().at >= len(c.last().items) {
			continue
		}
		for c.last().inner {
			n := c.child(state)
			if c = append(c, level{n, 0}); by < 0 {
				c.last().at = len(n.items) - 1
			}
		}
		return c
	}
	return nil
}

// leavesBefore returns the cursor's leaf, and those after it under the same parent that start before a time. It fetches them together.
func (c Cursor) leavesBefore(state stream.View, beforeMs int64, most int) []*node {
	leaves := []*node{c.last().node}
	if len(c) == 1 {
		return leaves
	}
	parent := c[len(c)-2]
	next := parent.at + 1
	for ; next < min(len(parent.items), parent.at+most) && parent.items[next].TimeMs < beforeMs; next++ {
		state.Peek(nodeKey(parent.items[next].Number), decodeNode)
	}
	for parent.at++; parent.at < next; parent.at++ {
		leaves = append(leaves, Cursor{parent}.child(state))
	}
	return leaves
}

func (c Cursor) inLane(lane int) Cursor {
	if c == nil || c.Item().Lane != lane {
		return nil
	}
	return c
}

// Item returns nil for a nil cursor, and for one at the end of its leaf.
func (c Cursor) Item() *Item {
	if c == nil || c.last().at == len(c.last().items) {
		return nil
	}
	return &c.last().items[c.last().at]
}

// IsAt reports whether the cursor has an item, and that is at p.
func (c Cursor) IsAt(p Place) bool { return c.Item() != nil && c.Item().compare(&p) == 0 }

func (c Cursor) inLastLeaf() bool {
	return !slices.ContainsFunc(c[:len(c)-1], func(l level) bool { return l.at < len(l.items)-1 })
}

// Save stores a change to the Number or the Mark of the cursor's item.
func (c Cursor) Save(tx stream.Tx) { tx.Put(c.last().key, c.last().node) }

// Put inserts an item where Seek found its place, or replaces the one that is there.
func (t *Trees) Put(tx stream.Tx, c Cursor, it Item) {
	if leaf := c.last(); c.IsAt(it.Place) {
		leaf.bytes -= c.Item().size()
		leaf.items = slices.Delete(leaf.items, leaf.at, leaf.at+1)
	}
	appending := c.inLastLeaf() && c.Item() == nil
	for ; ; c = c[:len(c)-1] {
		n := c.last().node
		n.items, n.bytes = slices.Insert(n.items, c.last().at, it), n.bytes+it.size()
		upper := n.split(appending)
		tx.Put(n.key, n)
		if upper == nil {
			return
		}
		if it = t.adopt(tx, upper); len(c) > 1 {
			c[len(c)-2].at++
			continue
		}
		// The root keeps its key, so what it held moves down.
		lower := t.adopt(tx, &node{inner: n.inner, items: n.items, bytes: n.bytes})
		n.inner, n.items = true, []Item{lower, it}
		n.recount()
		return
	}
}

// adopt stores a new node, and returns the item by which its parent names it.
func (t *Trees) adopt(tx stream.Tx, n *node) Item {
	t.LastNodeID++
	n.key = nodeKey(t.LastNodeID)
	tx.Put(n.key, n)
	return Item{Place: n.items[0].Place, Number: t.LastNodeID}
}

// Remove deletes the cursor's item, and each node that this empties. Nodes
// are not merged: everything in them expires in order anyway.
func (c Cursor) Remove(tx stream.Tx) {
	for ; len(c) > 0; c = c[:len(c)-1] {
		n := c.last()
		n.bytes -= c.Item().size()
		if n.at == 0 { // the usual case, in which nothing need move
			n.items[0], n.items = Item{}, n.items[1:]
		} else {
			n.items = slices.Delete(n.items, n.at, n.at+1)
		}
		if len(n.items) > 0 {
			c.Save(tx)
			return
		}
		tx.Delete(n.key)
	}
}
