package join

import (
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// seekBoth finds a record's place in its key's tree and in a queue.
func (l *Logic) seekBoth(state stream.View, key []byte, p place, q *queue) (at, queued cursor, err error) {
	at, atErr := seek(state, l.keyRoot(key), p)
	if queued, err = q.seek(state, key, p); err == nil {
		err = atErr
	}
	return at, queued, err
}

// prefetchQueued adds the records that come next in a queue to the fetch that a miss will cause.
func (l *Logic) prefetchQueued(state stream.View, first cursor) {
	for _, queued := range first.rest() {
		p := queued.withKey(nil)
		if l.IsKeyedTable(p.side) {
			l.prefetchRow(state, p, queued.key)
			continue
		}
		_, _ = find(state, l.keyRoot(queued.key), p)
		if l.IsKeyedTable(p.side.Other()) {
			_, _ = find(state, rowsRoot(queued.key), place{side: p.side.Other(), timeMs: p.timeMs})
		}
	}
}

// waitMs is how far past its own time the clock may be while a record still waits.
func (s *Settings) waitMs(side spec.Side) int64 {
	if s.Kind != spec.StreamStream {
		return s.Grace.Milliseconds() - 1
	}
	return (s.Reach(side) + s.Grace).Milliseconds()
}

// release gives their verdict to the records whose wait is over at a time: oldest first, and right before left.
func (l *Logic) release(tx stream.Tx, nowMs int64) error {
	for {
		var first cursor
		for _, side := range []spec.Side{spec.Right, spec.Left} {
			at, err := l.waiting[side].head(tx, nowMs-l.waitMs(side))
			if err != nil {
				return err
			}
			if at != nil && (first == nil || at.item().timeMs < first.item().timeMs) {
				first = at
			}
		}
		if first == nil {
			return nil
		}
		bytes, err := l.releaseOne(tx, *first.item())
		if err != nil {
			l.prefetchQueued(tx, first)
			return err
		}
		l.waiting[first.item().side].pop(tx, first)
		if err := l.spend(bytes); err != nil {
			return err
		}
	}
}

func (l *Logic) releaseOne(tx stream.Tx, queued item) (bytes int, err error) {
	key, p := queued.key, queued.withKey(nil)
	at, kept, err := l.seekBoth(tx, key, p, &l.kept[p.side])
	if err != nil {
		return 0, err
	}
	if !at.isAt(p) {
		return 0, stream.Fatalf("the join's state lacks a waiting record; empty the working copy, and it is rebuilt from the changelog")
	}
	record := at.item()
	bytes = len(record.value)
	if l.Kind != spec.StreamStream {
		row, err := l.lookUp(tx, key, p.timeMs)
		if err != nil {
			return 0, err
		}
		l.joinEvent(tx, key, key, record, row, nil)
		l.drop(tx, at, key)
		return bytes, nil
	}
	if record.fate != matched {
		l.expire(tx, key, record)
		at.save(tx)
	}
	if p.timeMs <= l.goneUpTo(p.side) {
		l.drop(tx, at, key)
	} else {
		l.kept[p.side].push(tx, kept, key, p, &l.ledger.LastNodeID)
	}
	return bytes, nil
}

// sweep deletes what can no longer be joined. Results do not depend on when it runs.
func (l *Logic) sweep(tx stream.Tx, side spec.Side) error {
	beforeMs := l.goneUpTo(side) + 1
	if l.IsTable(side) {
		beforeMs = l.historyStartMs(side)
	}
	for {
		first, err := l.kept[side].head(tx, beforeMs)
		if first == nil {
			return err
		}
		if err := l.sweepOne(tx, first); err != nil {
			l.prefetchQueued(tx, first)
			return err
		}
		if err := l.spend(0); err != nil {
			return err
		}
	}
}

// sweepOne deletes a stream's record. Of a table it deletes what a version has
// replaced, and then the version itself if it is a deletion.
func (l *Logic) sweepOne(tx stream.Tx, first cursor) error {
	key, p := first.item().key, first.item().withKey(nil)
	if l.IsKeyedTable(p.side) {
		return l.sweepRow(tx, first)
	}
	if l.IsTable(p.side) {
		older, err := below(tx, l.keyRoot(key), p)
		if err != nil {
			return err
		}
		if older != nil {
			l.drop(tx, older, key)
			return nil
		}
	}
	at, err := find(tx, l.keyRoot(key), p)
	if err != nil {
		return err
	}
	if at.isAt(p) && (!l.IsTable(p.side) || at.item().value == nil) {
		l.drop(tx, at, key)
	}
	l.kept[p.side].pop(tx, first)
	return nil
}
