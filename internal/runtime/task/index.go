package task

import "hash/maphash"

// index finds entries by key. A cache's keys come and go all the time, which
// fills a map with tombstones, and then each search misses the processor's cache several times.
type index struct {
	seed maphash.Seed
	// slots are open-addressed, and at most half full.
	slots []slot
	count int
	// latest spares a search, as logic often asks for one key several times running.
	latest *entry
}

type slot struct {
	hash  uint64
	entry *entry
}

func newIndex() index { return index{seed: maphash.MakeSeed(), slots: make([]slot, 64)} }

// findOrAdd returns the key's entry, which is empty if it is new.
func (x *index) findOrAdd(key []byte) (e *entry, isNew bool) {
	if x.latest != nil && x.latest.key == string(key) {
		return x.latest, false
	}
	hash := maphash.Bytes(x.seed, key)
	i := x.wrap(hash)
	for ; x.slots[i].entry != nil; i = x.wrap(i + 1) {
		if s := x.slots[i]; s.hash == hash && s.entry.key == string(key) {
			x.latest = s.entry
			return s.entry, false
		}
	}
	e = &entry{key: string(key), hash: hash}
	x.slots[i], x.latest = slot{hash, e}, e
	if x.count++; x.count > len(x.slots)/2 {
		x.grow()
	}
	return e, true
}

// remove closes the gap with whichever later entries would no longer be found.
func (x *index) remove(e *entry) {
	gap := x.wrap(e.hash)
	for x.slots[gap].entry != e {
		gap = x.wrap(gap + 1)
	}
	for i := x.wrap(gap + 1); x.slots[i].entry != nil; i = x.wrap(i + 1) {
		if fromHome, fromGap := x.wrap(i-x.slots[i].hash), x.wrap(i-gap); fromHome >= fromGap {
			x.slots[gap], gap = x.slots[i], i
		}
	}
	x.slots[gap], x.latest = slot{}, nil
	x.count--
}

func (x *index) grow() {
	old := x.slots
	x.slots = make([]slot, 2*len(old))
	for _, s := range old {
		if s.entry == nil {
			continue
		}
		i := x.wrap(s.hash)
		for x.slots[i].entry != nil {
			i = x.wrap(i + 1)
		}
		x.slots[i] = s
	}
}

func (x *index) wrap(n uint64) uint64 { return n & uint64(len(x.slots)-1) }
