package state

import (
	"bytes"
	"context"
	"strings"
	"sync"

	"github.com/google/btree"
)

// Memory keeps stores in the process. After a restart they are rebuilt from the journal.
type Memory struct {
	mu     sync.Mutex
	stores map[taskName]*memoryStore
}

type taskName struct {
	name      string
	partition int32
}

// NewMemory returns stores that are all empty.
func NewMemory() *Memory { return &Memory{stores: map[taskName]*memoryStore{}} }

// Open implements Stores.
func (m *Memory) Open(name string, partition int32) Store {
	m.mu.Lock()
	defer m.mu.Unlock()
	store := m.stores[taskName{name, partition}]
	if store == nil {
		store = &memoryStore{values: map[string][]byte{}, listed: btree.NewOrderedG[string](32)}
		m.stores[taskName{name, partition}] = store
	}
	return store
}

// Release drops the store, which would only grow stale.
func (m *Memory) Release(name string, partition int32) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.stores, taskName{name, partition})
}

// Shared implements Stores.
func (m *Memory) Shared() bool { return false }

type memoryStore struct {
	mu     sync.RWMutex
	stamp  Stamp
	values map[string][]byte
	listed *btree.BTreeG[string]
}

func (s *memoryStore) Get(_ context.Context, keys []string) ([][]byte, Stamp, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	values := make([][]byte, len(keys))
	for i, key := range keys {
		values[i] = bytes.Clone(s.values[key])
	}
	return values, s.stamp, nil
}

func (s *memoryStore) List(_ context.Context, after string, limit int) ([]string, Stamp, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var keys []string
	s.listed.AscendGreaterOrEqual(after+"\x00", func(key string) bool {
		keys = append(keys, key)
		return len(keys) < limit
	})
	return keys, s.stamp, nil
}

func (s *memoryStore) Search(_ context.Context, suffix, _ string) (keys []string, next string, _ Stamp, _ error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for key := range s.values {
		if strings.HasSuffix(key, suffix) {
			keys = append(keys, key)
		}
	}
	return keys, "", s.stamp, nil
}

func (s *memoryStore) Apply(_ context.Context, expect, next Stamp, changes []Change) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ok, err := admit(s.stamp, expect, next); !ok {
		return err
	}
	for _, c := range changes {
		if c.Value == nil {
			delete(s.values, c.Key)
			s.listed.Delete(c.Key)
			continue
		}
		before := len(s.values)
		s.values[c.Key] = bytes.Clone(c.Value) // a commit's values share one buffer
		if isListed(c.Key) && len(s.values) > before {
			s.listed.ReplaceOrInsert(c.Key)
		}
	}
	s.stamp = next
	return nil
}

func (s *memoryStore) Clear(_ context.Context, expect, next Stamp) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if ok, err := admit(s.stamp, expect, next); !ok {
		return err
	}
	s.values, s.stamp = map[string][]byte{}, next
	s.listed.Clear(false)
	return nil
}
