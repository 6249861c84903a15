package join

import (
	"bytes"
	"cmp"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// place orders the items of a tree. A key's tree leaves key empty; a queue has one side only.
type place struct {
	side   spec.Side
	timeMs int64
	key    []byte
	// arrival tells records of one time and key apart. A table's rows have none, unless it has `key`.
	arrival int64
}

func (p *place) compare(q *place) int {
	switch {
	case p.side != q.side:
		return cmp.Compare(p.side, q.side)
	case p.timeMs != q.timeMs:
		return cmp.Compare(p.timeMs, q.timeMs)
	default:
		return cmp.Or(bytes.Compare(p.key, q.key), cmp.Compare(p.arrival, q.arrival))
	}
}

// item is a record in a key's tree, a reference to one in a queue, or a child in an inner node.
type item struct {
	place
	// number is a record's timestamp, the time at which an ended row ends, or a child's id.
	number int64
	value  []byte
	fate   fate
}

// fate is what has become of a stream's record, or of a row of a table with `key`.
type fate uint8

const (
	waiting fate = iota
	// announced is waiting, but its result without a partner has gone out.
	announced
	matched
	expired
	// anonymous is a row without a record key.
	anonymous
	// ended is a version that a later one of its row has replaced.
	ended
)

// node is one value of state. In an inner node, each item's place is the lowest that its child may hold.
type node struct {
	key   []byte
	inner bool
	items []item
	bytes int
}

func (it *item) size() int { return len(it.key) + len(it.value) + 20 }

// search returns where p is in a leaf, or would be inserted. In an inner node it returns the child that holds p.
func (n *node) search(p *place) int {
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
func (n *node) takes(it *item) bool {
	return len(n.items) < maxNodeItems && n.bytes+it.size() <= maxLeafBytes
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
		buf = stream.PackInts(buf, int64(it.side), it.timeMs, it.arrival, it.number-it.timeMs, int64(it.fate))
		buf = stream.PackBytes(stream.PackBytes(buf, it.key), it.value)
	}
	return buf
}

func decodeNode(key string, data []byte) (stream.Value, error) {
	u := stream.Unpacker{Data: data}
	n := &node{key: []byte(key), inner: u.Int() == 1}
	n.items = make([]item, u.Count())
	for i := range n.items {
		it := &n.items[i]
		it.side, it.timeMs, it.arrival = spec.Side(u.Int()&1), u.Int(), u.Int()
		it.number, it.fate, it.key, it.value = u.Int()+it.timeMs, fate(u.Int()), u.Bytes(), u.Bytes()
	}
	n.recount()
	return n, u.Done()
}
