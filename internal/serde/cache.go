package serde

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// Cache keeps what was used last, up to a size. It is safe for concurrent use.
type Cache[K comparable, V any] struct {
	mu        sync.Mutex
	entries   *simplelru.LRU[K, sized[V]]
	freeBytes int
}

type sized[V any] struct {
	value V
	bytes int
}

// NewCache returns an empty one.
func NewCache[K comparable, V any](maxBytes int) *Cache[K, V] {
	c := &Cache[K, V]{freeBytes: maxBytes}
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ K, gone sized[V]) { c.freeBytes += gone.bytes }) // it fails only for a size below 1
	return c
}

// Get reports whether the key is there.
func (c *Cache[K, V]) Get(key K) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, ok := c.entries.Get(key)
	return entry.value, ok
}

// Add always keeps the newest entry.
func (c *Cache[K, V]) Add(key K, value V, bytes int) {
	const entryBytes = 128
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
	c.entries.Add(key, sized[V]{value, bytes + entryBytes})
	for c.freeBytes -= bytes + entryBytes; c.freeBytes < 0 && c.entries.Len() > 1; {
		c.entries.RemoveOldest()
	}
}
