package join

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// All of a join's state is B+ trees whose nodes are values of state. A small tree
// is one value; a hot key's or a long queue's is read and rewritten a node at a time.
//
//	k KEY       the records or rows of one key, of both sides
//	t KEY       instead, the rows of a table with `key`
//	i SIDE ROW  the index of such a row
//	w SIDE      queue of the records whose partners may still come
//	x SIDE      queue of the records and versions to delete when their time has passed
//	n ID        any node below a root
const (
	keyPrefix, rowsPrefix = 'k', 't'

	maxNodeItems = 64
	maxLeafBytes = 16 << 10
)

func keyRoot(buf, key []byte) []byte { return append(append(buf[:0], keyPrefix), key...) }

func rowsRoot(key []byte) []byte { return append([]byte{rowsPrefix}, key...) }

func indexRoot(side spec.Side, id rowID) []byte { return append([]byte{'i', "lr"[side]}, id...) }

func nodeKey(id int64) []byte { return binary.BigEndian.AppendUint64([]byte{'n'}, uint64(id)) }

// cursor is a path from a root to a place in a leaf. Only finding one can miss, so
// logic finds all its cursors and then writes. A write ends every cursor of that tree.
type cursor []level

type level struct {
	*node
	at int
}

// seek returns where p is, or would be inserted.
func seek(state stream.View, root []byte, p place) (cursor, error) {
	n, err := stream.Load[*node](state, root, decodeNode)
	if err != nil {
		return nil, err
	}
	if n == nil {
		n = &node{key: bytes.Clone(root)}
	}
	return descend(state, n, p)
}

func descend(state stream.View, n *node, p place) (c cursor, err error) {
	for c = (cursor{{n, n.search(&p)}}); n.inner; c = append(c, level{n, n.search(&p)}) {
		if n, err = c.child(state); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// find is seek for reading: its cursor is nil if there is no tree.
func find(state stream.View, root []byte, p place) (cursor, error) {
	n, err := stream.Load[*node](state, root, decodeNode)
	if n == nil {
		return nil, err
	}
	return descend(state, n, p)
}

func (c cursor) last() *level { return &c[len(c)-1] }

func (c cursor) child(state stream.View) (*node, error) {
	n, err := stream.Load[*node](state, nodeKey(c.last().items[c.last().at].number), decodeNode)
	if err == nil && n == nil {
		err = stream.Fatalf("the join's state lacks a node; empty the working copy, and it is rebuilt from the changelog")
	}
	return n, err
}

// ceiling finds the first item at or after p. Its cursor is nil if p's side has none.
func ceiling(state stream.View, root []byte, p place) (cursor, error) {
	c, err := find(state, root, p)
	if c != nil && c.last().at == len(c.last().items) {
		c, err = c.step(state, +1)
	}
	return c.onSide(p.side), err
}

// below finds the last item before p. Its cursor is nil if p's side has none.
func below(state stream.View, root []byte, p place) (cursor, error) {
	c, err := find(state, root, p)
	if c != nil {
		c, err = c.step(state, -1)
	}
	return c.onSide(p.side), err
}

// newest returns a copy of a side's last item up to a time, which outlasts writes to the tree, or nil.
func newest(state stream.View, root []byte, side spec.Side, upToMs int64) (*item, error) {
	at, err := below(state, root, place{side: side, timeMs: upToMs + 1})
	if at == nil {
		return nil, err
	}
	return new(*at.item()), nil
}

func (c cursor) step(state stream.View, by int) (cursor, error) {
	for ; len(c) > 0; c = c[:len(c)-1] {
		if c.last().at += by; c.last().at < 0 || c.last().at >= len(c.last().items) {
			continue
		}
		for c.last().inner {
			n, err := c.child(state)
			if err != nil {
				return nil, err
			}
			if c = append(c, level{n, 0}); by < 0 {
				c.last().at = len(n.items) - 1
			}
		}
		return c, nil
	}
	return nil, nil
}

func (c cursor) onSide(side spec.Side) cursor {
	if c == nil || c.item().side != side {
		return nil
	}
	return c
}

// item returns nil for a nil cursor, and for one at the end of its leaf.
func (c cursor) item() *item {
	if rest := c.rest(); len(rest) > 0 {
		return &rest[0]
	}
	return nil
}

// rest is the leaf from the cursor on.
func (c cursor) rest() []item {
	if c == nil {
		return nil
	}
	return c.last().items[c.last().at:]
}

func (c cursor) isAt(p place) bool { return c.item() != nil && c.item().compare(&p) == 0 }

func (c cursor) inLastLeaf() bool {
	return !slices.ContainsFunc(c[:len(c)-1], func(l level) bool { return l.at < len(l.items)-1 })
}

// save is for a leaf whose items were changed in place.
func (c cursor) save(tx stream.Tx) { tx.Put(c.last().key, c.last().node) }

// put inserts an item where seek found its place, or replaces the one that is there.
func (c cursor) put(tx stream.Tx, it item, lastNodeID *int64) {
	if leaf := c.last(); c.isAt(it.place) {
		leaf.bytes -= c.item().size()
		leaf.items = slices.Delete(leaf.items, leaf.at, leaf.at+1)
	}
	appending := c.inLastLeaf() && c.item() == nil
	adopt := func(n *node) item {
		*lastNodeID++
		n.key = nodeKey(*lastNodeID)
		tx.Put(n.key, n)
		return item{place: n.items[0].place, number: *lastNodeID}
	}
	for ; ; c = c[:len(c)-1] {
		n := c.last().node
		n.items, n.bytes = slices.Insert(n.items, c.last().at, it), n.bytes+it.size()
		tx.Put(n.key, n)
		upper := n.split(appending)
		if upper == nil {
			return
		}
		if it = adopt(upper); len(c) > 1 {
			c[len(c)-2].at++
			continue
		}
		// The root keeps its key, so what it held moves down.
		lower := adopt(&node{inner: n.inner, items: n.items, bytes: n.bytes})
		n.inner, n.items = true, []item{lower, it}
		n.recount()
		return
	}
}

// split returns the upper part of a node that is too large. Where items are only
// appended, the lower part stays full, since nothing more will go there.
func (n *node) split(appending bool) *node {
	at := len(n.items) / 2
	switch {
	case len(n.items) <= maxNodeItems && (n.inner || n.bytes <= maxLeafBytes || len(n.items) == 1):
		return nil
	case appending:
		at = len(n.items) - 1
	case !n.inner:
		at = 1
		for lower := n.items[0].size(); at < len(n.items)-1 && lower < n.bytes/2; at++ {
			lower += n.items[at].size()
		}
	}
	// The upper part will probably grow as long as this one did.
	upper := &node{inner: n.inner, items: append(make([]item, 0, len(n.items)), n.items[at:]...)}
	n.items = slices.Delete(n.items, at, len(n.items))
	n.recount()
	upper.recount()
	return upper
}

// remove deletes the item at the cursor, and each node that this empties. Nodes
// are not merged: everything in them expires in order anyway.
func (c cursor) remove(tx stream.Tx) {
	for ; len(c) > 0; c = c[:len(c)-1] {
		n := c.last()
		n.bytes -= c.item().size()
		if n.at == 0 { // the usual case, in which nothing need move
			n.items[0], n.items = item{}, n.items[1:]
		} else {
			n.items = slices.Delete(n.items, n.at, n.at+1)
		}
		if len(n.items) > 0 {
			c.save(tx)
			return
		}
		tx.Delete(n.key)
	}
}
