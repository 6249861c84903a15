package task

import (
	"fmt"
	"slices"

	"github.com/rekap/rekap/internal/runtime/hashindex"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
)

const (
	// What an entry costs beside its key and value: the struct, its slots in the index and a slice element.
	entryOverhead  = 150
	firstRoomBytes = 2 << 20
	// A full cache is of no use if it turns over twice while less than this share of it is used again.
	uselessBelowOneIn = 20
	// It then starts small again, and does not grow until it has fetched this many times its size.
	restFactor = 32
)

// cache is a bounded part of the state, and the effects that wait for the next commit.
type cache struct {
	entries hashindex.Index[*entry]
	// latest spares a search, as logic often asks for one key several times running.
	latest *entry
	// all repeats the entries in the order in which evict looks at them.
	all   []*entry
	bytes int
	// room is the size that the cache has shown a need for: it grows by what has to be fetched, and by
	// what cannot be evicted. So the cache does not fill up with windows that nobody returns to.
	room int
	// These bytes are counted while room is at its limit. Room does not grow by the next restBytes.
	reusedBytes, evictedBytes, restBytes int
	// round counts batches. It is the clock by which entries age.
	round int

	// missing are the entries that were asked for and need a fetch.
	missing []*entry

	dirty        []*entry
	outputs      []stream.Record
	pendingBytes int

	nowMs int64
}

// An entry that is fetched and has neither raw nor value is known to be absent.
type entry struct {
	key   string
	raw   []byte
	value stream.Value
	bytes int
	// pending is the entry's share of pendingBytes.
	pending int
	// usedIn and queuedIn are the rounds of its last use, and in which it went to the end of all.
	usedIn, queuedIn int
	hash             uint32
	fetched          bool
	dirty            bool
	// stored means that the store is known to have the key.
	stored bool
	// forgotten entries are no longer in the index.
	forgotten bool
}

func newCache() cache { return cache{entries: hashindex.New[*entry](), room: firstRoomBytes} }

func (c *cache) entry(key []byte) (e *entry, isNew bool) {
	if e = c.latest; e == nil || e.key != string(key) {
		hash := c.entries.Hash(key)
		if slot := c.entries.Find(hash, func(e *entry) bool { return e.key == string(key) }); slot >= 0 {
			e = *c.entries.At(slot)
		} else {
			e, isNew = &entry{key: string(key), hash: hash, queuedIn: c.round}, true
			c.entries.Add(hash, e)
			c.all = append(c.all, e)
		}
	}
	if e.usedIn != c.round && !e.dirty {
		c.reusedBytes += e.bytes
	}
	e.usedIn, c.latest = c.round, e
	return e, isNew
}

// want returns a key's entry, which the next fetch fills if it is new.
func (c *cache) want(key []byte) *entry {
	e, isNew := c.entry(key)
	if isNew {
		c.missing = append(c.missing, e)
	}
	return e
}

func (c *cache) Peek(key []byte, decode stream.Decoder) stream.Value {
	return c.valueOf(c.want(key), decode)
}

func (c *cache) valueOf(e *entry, decode stream.Decoder) stream.Value {
	if e.raw != nil {
		value, err := decode(e.key, e.raw)
		if err != nil {
			stream.Abort(stream.Damaged("under key %q is damaged (%w)", e.key, err))
		}
		e.raw, e.value = nil, value
	}
	c.measure(e) // a value can grow without a Put, by building an index
	return e.value
}

func (c *cache) Put(key []byte, v stream.Value) {
	e, _ := c.entry(key)
	e.raw, e.value, e.fetched = nil, v, true
	pending := len(key) + c.measure(e)
	c.pendingBytes, e.pending = c.pendingBytes+pending-e.pending, pending
	if !e.dirty {
		e.dirty = true
		c.dirty = append(c.dirty, e)
	}
}

func (c *cache) Delete(key []byte) { c.Put(key, nil) }

func (c *cache) Emit(r stream.Record) {
	c.outputs = append(c.outputs, r)
	c.pendingBytes += r.Size()
}

func (c *cache) NowMs() int64 { return c.nowMs }

func (c *cache) measure(e *entry) (encoded int) {
	memory := len(e.raw)
	if e.value != nil {
		encoded, memory = e.value.Size()
	}
	memory += len(e.key) + entryOverhead
	c.bytes += memory - e.bytes
	e.bytes = memory
	return encoded
}

// fetchMissing fills the missing entries, a bounded number for each read.
func (c *cache) fetchMissing(read func(keys []string) ([][]byte, error)) error {
	const keysPerRead = 4096
	for len(c.missing) > 0 {
		wanted := c.missing[:min(len(c.missing), keysPerRead)]
		keys := make([]string, len(wanted))
		for i, e := range wanted {
			keys[i] = e.key
		}
		values, err := read(keys)
		if err != nil {
			return fmt.Errorf("reading state: %w", err)
		}
		for i, e := range wanted {
			if !e.fetched { // a Put since the miss is newer than the store
				e.raw, e.fetched, e.stored = values[i], true, values[i] != nil
				if c.measure(e); e.raw != nil && c.restBytes > 0 {
					c.restBytes -= e.bytes
				} else if e.raw != nil {
					c.room += e.bytes
				}
			}
		}
		c.missing = c.missing[len(wanted):]
	}
	c.missing = nil
	return nil
}

func (c *cache) pendingRecords() int { return len(c.dirty) + len(c.outputs) }

// drain hands over the pending effects and counts the entries as clean. That is
// safe before they are committed, because a failed commit ends the task. The next Emit overwrites the outputs.
func (c *cache) drain() (changes []state.Change, outputs []stream.Record) {
	changes = make([]state.Change, len(c.dirty), len(c.dirty)+1)
	size := 0
	for _, e := range c.dirty {
		size += c.measure(e)
	}
	buf := make([]byte, 0, size)
	for i, e := range c.dirty {
		changes[i] = state.Change{Key: e.key, Replaces: e.stored}
		e.dirty, e.stored, e.pending = false, true, 0
		if e.value != nil {
			start := len(buf)
			buf = e.value.Encode(buf)
			changes[i].Value = buf[start:len(buf):len(buf)]
		} else {
			c.forget(e) // a deleted key rarely comes back, and would sit here until the cache is full
		}
	}
	if len(c.all) > 2*c.entries.Len() {
		c.all = slices.DeleteFunc(c.all, func(e *entry) bool { return e.forgotten })
	}
	clear(c.dirty)
	outputs = c.outputs
	c.dirty, c.outputs, c.pendingBytes = c.dirty[:0], c.outputs[:0], 0
	return changes, outputs
}

// evict drops clean entries until the cache is well under its room, and gives those that were used
// again a second chance. It spares what this round used, whatever that takes: dropping a
// large window that every batch needs would fetch it again for each of them.
func (c *cache) evict() {
	for turns := 2 * len(c.all); turns > 0 && len(c.all) > 0 && c.bytes > c.room/4*3; turns-- {
		e := c.all[0]
		switch c.all[0], c.all = nil, c.all[1:]; {
		case e.forgotten:
		case e.usedIn > e.queuedIn || e.usedIn == c.round || !e.fetched || e.dirty:
			e.queuedIn, c.all = c.round, append(c.all, e)
		default:
			c.evictedBytes += e.bytes
			c.forget(e)
		}
	}
}

// fit keeps the room within a limit, and gives it up if keys come back too seldom, as those of a large fleet that reports in turn do.
func (c *cache) fit(limit int) {
	switch {
	case c.room < limit:
	case c.evictedBytes < 2*limit:
		c.room = limit
		return
	case c.reusedBytes < c.evictedBytes/uselessBelowOneIn:
		c.room, c.restBytes = min(firstRoomBytes, limit), restFactor*limit
	default:
		c.room = limit
	}
	c.reusedBytes, c.evictedBytes = 0, 0
}

func (c *cache) forget(e *entry) {
	c.entries.Remove(c.entries.Find(e.hash, func(other *entry) bool { return other == e }))
	c.bytes -= e.bytes
	e.forgotten, c.latest = true, nil
}
