package simulation

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"github.com/rekap/rekap/internal/runtime/state"
)

// redis is one task's state store: the real store in memory, with a past to fall back to.
type redis struct {
	store state.Store
	// applied are the writes that made the store what it is.
	applied []write
	// sent are all writes ever. Any of them may arrive again, or for the first time.
	sent []write
}

type write struct {
	expect, next state.Stamp
	clear        bool
	changes      []state.Change
}

func newRedis() *redis {
	r := new(redis)
	r.rollBack(0)
	return r
}

func (r *redis) stamp() state.Stamp {
	_, stamp, _ := r.store.Get(context.Background(), nil) // memory does not fail
	return stamp
}

func (r *redis) apply(w write) (err error) {
	if w.clear {
		err = r.store.Clear(context.Background(), w.expect, w.next)
	} else {
		err = r.store.Apply(context.Background(), w.expect, w.next, w.changes)
	}
	if err == nil {
		r.applied = append(r.applied, w)
	}
	return err
}

// rollBack keeps the first writes, as an old snapshot or a lagging replica would.
func (r *redis) rollBack(kept int) {
	writes := r.applied[:kept]
	r.store, r.applied = state.NewMemory().Open("", 0), nil
	for _, w := range writes {
		_ = r.apply(w) // as it did before
	}
}

// deliver is a write's arrival at Redis.
func (w *world) deliver(p *partition, arriving write) error {
	before := p.redis.stamp()
	if w.flaw == NoStampCheckOnWrite {
		arriving.expect = before
	}
	err := p.redis.apply(arriving)
	if !before.Whole() {
		w.query(p)
	}
	return err
}

// query checks what a reader relies on: a store that says it is whole holds exactly one commit's state.
func (w *world) query(p *partition) {
	stamp := p.redis.stamp()
	if !stamp.Whole() {
		return
	}
	want, reached := map[string][]byte{}, false
	for _, c := range p.commits {
		reached = reached || c.end == stamp.Offset
		for _, change := range c.Changes {
			if c.end <= stamp.Offset {
				want[change.Key] = change.Value
			} else if _, known := want[change.Key]; !known {
				want[change.Key] = nil
			}
		}
	}
	if !reached {
		w.violate("the store of partition %d says it is whole at offset %d, where no commit ends", p.number, stamp.Offset)
	}
	keys := slices.Sorted(maps.Keys(want))
	got, _, _ := p.redis.store.Get(context.Background(), keys)
	for i, key := range keys {
		if !bytes.Equal(got[i], want[key]) {
			w.violate("the store of partition %d says it is whole at offset %d, but %q is %.40q, not %.40q", p.number, stamp.Offset, key, got[i], want[key])
		}
	}
}

// connection is a process's way to its Redis.
type connection struct {
	*process
	lastWritten *state.Stamp
}

func (c *connection) Get(ctx context.Context, keys []string) (values [][]byte, stamp state.Stamp, err error) {
	err = c.call(func() (err error) {
		values, stamp, err = c.partition.redis.store.Get(ctx, keys)
		return err
	})
	if c.world.flaw == NoStampCheckOnRead && c.lastWritten != nil && len(keys) > 0 {
		stamp = *c.lastWritten
	}
	return values, stamp, err
}

func (c *connection) List(ctx context.Context, after string, limit int) ([]string, state.Stamp, error) {
	return c.partition.redis.store.List(ctx, after, limit)
}

func (c *connection) Search(ctx context.Context, suffix, cursor string) (keys []string, next string, stamp state.Stamp, err error) {
	err = c.call(func() (err error) {
		keys, next, stamp, err = c.partition.redis.store.Search(ctx, suffix, cursor)
		return err
	})
	return keys, next, stamp, err
}

func (c *connection) Apply(_ context.Context, expect, next state.Stamp, changes []state.Change) error {
	return c.write(write{expect: expect, next: next, changes: changes})
}

func (c *connection) Clear(_ context.Context, expect, next state.Stamp) error {
	return c.write(write{expect: expect, next: next, clear: true})
}

func (c *connection) write(w write) error {
	c.lastWritten = &w.next
	c.partition.redis.sent = append(c.partition.redis.sent, w)
	for {
		err := c.call(func() error { return c.world.deliver(c.partition, w) })
		// The client sends a write again when it has not heard the answer.
		if err != nil || !c.world.strikes(RepeatedWrite) {
			return err
		}
	}
}
