package perekap

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// A result is kept this long for those who come later, unless so many are kept already.
	sharedReadLife, maxSharedReads = 2 * time.Second, 64
	maxReadsAtOnce                 = 4
)

// sharedReads lets watches that open together share their reads. It is safe for concurrent use.
type sharedReads[V any] struct {
	running *semaphore.Weighted

	mu     sync.Mutex
	latest map[string]*sharedRead[V]
}

type sharedRead[V any] struct {
	began time.Time
	done  chan struct{}
	value V
	err   error
}

func newSharedReads[V any]() *sharedReads[V] {
	return &sharedReads[V]{running: semaphore.NewWeighted(maxReadsAtOnce), latest: map[string]*sharedRead[V]{}}
}

// get returns the result of a read of the key that began at or after a time.
func (s *sharedReads[V]) get(ctx context.Context, key string, notBefore time.Time, read func(context.Context) (V, error)) (none V, _ error) {
	for {
		r := s.join(ctx, key, notBefore, read)
		select {
		case <-r.done:
		case <-ctx.Done():
			return none, ctx.Err()
		}
		if !r.began.Before(notBefore) {
			return r.value, r.err
		}
	}
}

// join returns a read that is under way even if it is too old, so that all who wait for it share the next.
func (s *sharedReads[V]) join(ctx context.Context, key string, notBefore time.Time, read func(context.Context) (V, error)) *sharedRead[V] {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.latest[key]; r != nil && (!r.began.Before(notBefore) || !r.isDone()) {
		return r
	}
	r := &sharedRead[V]{began: time.Now(), done: make(chan struct{})}
	s.latest[key] = r
	life := sharedReadLife
	if len(s.latest) > maxSharedReads {
		life = 0
	}
	go func() {
		// Others may need the result after this caller has gone.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTimeout)
		defer cancel()
		if r.err = s.running.Acquire(ctx, 1); r.err == nil {
			r.value, r.err = read(ctx)
			s.running.Release(1)
		}
		close(r.done)
		time.AfterFunc(life, func() { s.forget(key, r) })
	}()
	return r
}

func (r *sharedRead[V]) isDone() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

func (s *sharedReads[V]) forget(key string, r *sharedRead[V]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest[key] == r {
		delete(s.latest, key)
	}
}
