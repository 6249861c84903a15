package timed

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// Place orders the items of a tree, by its fields in turn.
type Place struct {
	// Lane is 0 or 1. It lets one tree hold two sequences, such as a key's records on both sides of a join.
	Lane   int
	TimeMs int64
	// Key is empty in a tree that belongs to one key.
	Key []byte
	// Seq tells items of one time and key apart.
	Seq int64
}

func (p *Place) compare(q *Place) int {
	switch {
	case p.Lane != q.Lane:
		return cmp.Compare(p.Lane, q.Lane)
	case p.TimeMs != q.TimeMs:
		return cmp.Compare(p.TimeMs, q.TimeMs)
	default:
		return cmp.Or(bytes.Compare(p.Key, q.Key), cmp.Compare(p.Seq, q.Seq))
	}
}

// WithKey returns the place with another key.
func (p Place) WithKey(key []byte) Place {
	p.Key = key
	return p
}

// Item is an entry of a tree. What its Number, Value and Mark mean is up to the logic.
type Item struct {
	Place
	// Number takes least room if it is near TimeMs. In an inner node it is the child's id.
	Number int64
	Value  []byte
	Mark   Mark
	// HeldBack is that of the record from which the item was made.
	HeldBack bool
}

// Mark is a small note on an item, such as whether it has been matched.
type Mark uint8

// heldBackBit is stored with a Mark, which stays below it.
const heldBackBit = 1 << 5

// PackedMark is the Mark and HeldBack as one number.
func (it *Item) PackedMark() int64 {
	if it.HeldBack {
		return int64(it.Mark) | heldBackBit
	}
	return int64(it.Mark)
}

// UnpackMark is the inverse of PackedMark.
func (it *Item) UnpackMark(packed int64) {
	it.Mark, it.HeldBack = Mark(packed&^heldBackBit), packed&heldBackBit != 0
}

func (it *Item) size() int { return len(it.Key) + len(it.Value) + 20 }

// node is one value of state. In an inner node, each item's place is the lowest that its child may hold.
type node struct {
	key   []byte
	inner bool
	items []Item
	bytes int
}

// search returns where p is in a leaf, or would be inserted. In an inner node it returns the child that holds p.
func (n *node) search(p *Place) int {
	low, high := 0, len(n.items)
	if n.inner { // the first child takes whatever is below the second
		low++
	}
	for probe := high - 1; low < high; probe = (low + high) / 2 { // most places are past the last
		if order := n.items[probe].compare(p); order < 0 || order == 0 && n.inner {
			low = probe + 1
		} else {
			high = probe
		}
	}
	if n.inner {
		return low - 1
	}
	return low
}

// takes reports whether a leaf can get another item without a split.
func (n *node) takes(it *Item) bool {
	return len(n.items) < maxNodeItems && n.bytes+it.size() <= MaxLeafBytes
}

// split returns the upper part of a node that is too large. Where items are only
// appended, the lower part stays full, since nothing more will go there.
func (n *node) split(appending bool) *node {
	at := len(n.items) / 2
	switch {
	case len(n.items) <= maxNodeItems && (n.inner || n.bytes <= MaxLeafBytes || len(n.items) == 1):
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
	upper := &node{inner: n.inner, items: append(make([]Item, 0, len(n.items)), n.items[at:]...)}
	n.items = slices.Delete(n.items, at, len(n.items))
	n.recount()
	upper.recount()
	return upper
}

func (n *node) recount() {
	n.bytes = 0
	for i := range n.items {
		n.bytes += n.items[i].size()
	}
}

func (n *node) Size() (encoded, memory int) {
	return n.bytes + 4, n.bytes + len(n.key) + 80 + 88*cap(n.items)
}

func (n *node) Encode(buf []byte) []byte {
	var inner int64
	if n.inner {
		inner = 1
	}
	buf = stream.PackInts(buf, inner, int64(len(n.items)))
	for i := range n.items {
		it := &n.items[i]
		buf = stream.PackInts(buf, int64(it.Lane), it.TimeMs, it.Seq, it.Number-it.TimeMs, it.PackedMark())
		buf = stream.PackBytes(stream.PackBytes(buf, it.Key), it.Value)
	}
	return buf
}

func decodeNode(key string, data []byte) (stream.Value, error) {
	u := stream.Unpacker{Data: data}
	n := &node{key: []byte(key), inner: u.Int() == 1}
	n.items = make([]Item, u.Count())
	for i := range n.items {
		it := &n.items[i]
		it.Lane, it.TimeMs, it.Seq = int(u.Int()&1), u.Int(), u.Int()
		it.Number = u.Int() + it.TimeMs
		it.UnpackMark(u.Int())
		it.Key, it.Value = u.Bytes(), u.Bytes()
	}
	n.recount()
	return n, u.Done()
}
