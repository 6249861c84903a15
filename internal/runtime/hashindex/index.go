// Package hashindex finds values by keys that the values themselves hold. It is for keys that come and go all the
// time, which fill a map with tombstones, after which each search misses the processor's cache several times.
package hashindex

import "hash/maphash"

const leastSlots = 64

// Index is open-addressed, and at most half full. A search for an absent key reads only its small array of hashes.
type Index[V any] struct {
	seed maphash.Seed
	// hashes is zero where a slot is free.
	hashes []uint32
	values []V
	count  int
}

// New returns an empty index.
func New[V any]() Index[V] {
	return Index[V]{seed: maphash.MakeSeed(), hashes: make([]uint32, leastSlots), values: make([]V, leastSlots)}
}

// Len is the number of values.
func (x *Index[V]) Len() int { return x.count }

// Hash returns the one by which a key is added and found.
func (x *Index[V]) Hash(key []byte) uint32 { return max(1, uint32(maphash.Bytes(x.seed, key))) }

// Find returns the slot of the value with a hash that matches, or -1. A slot holds until the next Add or Remove.
func (x *Index[V]) Find(hash uint32, matches func(V) bool) int {
	for i := x.wrap(hash); x.hashes[i] != 0; i = x.wrap(i + 1) {
		if x.hashes[i] == hash && matches(x.values[i]) {
			return int(i)
		}
	}
	return -1
}

// At returns the value in a slot.
func (x *Index[V]) At(slot int) *V { return &x.values[slot] }

// Add takes a value whose key is not in the index.
func (x *Index[V]) Add(hash uint32, value V) {
	x.place(hash, value)
	if x.count++; x.count > len(x.hashes)/2 {
		x.resize(2 * len(x.hashes))
	}
}

func (x *Index[V]) place(hash uint32, value V) {
	i := x.wrap(hash)
	for x.hashes[i] != 0 {
		i = x.wrap(i + 1)
	}
	x.hashes[i], x.values[i] = hash, value
}

// Remove closes the gap with whichever later values would no longer be found.
func (x *Index[V]) Remove(slot int) {
	gap := uint32(slot)
	for i := x.wrap(gap + 1); x.hashes[i] != 0; i = x.wrap(i + 1) {
		if fromHome, fromGap := x.wrap(i-x.hashes[i]), x.wrap(i-gap); fromHome >= fromGap {
			x.hashes[gap], x.values[gap], gap = x.hashes[i], x.values[i], i
		}
	}
	x.hashes[gap], x.values[gap] = 0, *new(V)
	if x.count--; len(x.hashes) > leastSlots && x.count < len(x.hashes)/32 {
		x.resize(len(x.hashes) / 2)
	}
}

func (x *Index[V]) resize(slots int) {
	hashes, values := x.hashes, x.values
	x.hashes, x.values = make([]uint32, slots), make([]V, slots)
	for i, hash := range hashes {
		if hash != 0 {
			x.place(hash, values[i])
		}
	}
}

func (x *Index[V]) wrap(n uint32) uint32 { return n & uint32(len(x.hashes)-1) }
