package join

import (
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/timed"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// waitMs is how far past its own time the clock may be while a record still waits.
func (s *Settings) waitMs(side spec.Side) int64 {
	if s.Kind != spec.StreamStream {
		return s.Grace.Milliseconds() - 1
	}
	return (s.Reach(side) + s.Grace).Milliseconds()
}

// Hold implements stream.Holder. A result can come as long after a record as its partner can, or when the record's wait ends.
func (l *Logic) Hold(tx stream.Tx) stream.Hold {
	hold := stream.Hold{FromMs: stream.AfterAll}
	for _, side := range spec.Sides {
		if l.IsTable(side) {
			continue
		}
		hold.DelayMs = max(hold.DelayMs, l.waitMs(side))
		if l.Zoneless || l.Kind == spec.StreamStream && !l.Preserves(side) {
			continue
		}
		if timeMs, waits := l.records[side].FirstWaiting(tx, afterAll); waits {
			hold.FromMs = min(hold.FromMs, timeMs)
		}
	}
	return hold
}

// release gives their verdict to the records whose wait is over at a time: oldest first, and right before left.
func (l *Logic) release(tx stream.Tx, nowMs int64) {
	for {
		var first *timed.Records
		var firstMs int64
		for _, side := range []spec.Side{spec.Right, spec.Left} {
			if l.IsTable(side) {
				continue
			}
			if timeMs, due := l.records[side].FirstWaiting(tx, nowMs-l.waitMs(side)); due && (first == nil || timeMs < firstMs) {
				first, firstMs = l.records[side], timeMs
			}
		}
		if first == nil {
			return
		}
		first.EndWait(tx, func(record *timed.Record) bool { return l.endWait(tx, &record.Item) })
		tx.MayCommit()
	}
}

// endWait reports whether the record must stay for later partners.
func (l *Logic) endWait(tx stream.Tx, record *timed.Item) (keep bool) {
	if l.Kind == spec.StreamStream {
		if record.Mark != matched {
			l.expire(tx, record.Key, record)
		}
		keep = record.TimeMs > l.goneUpTo(sideOf(record))
	} else {
		l.joinEvent(tx, record.Key, record, nil)
	}
	if !keep {
		l.resize(-1, record.Key, record)
	}
	return keep
}

// sweep deletes what can no longer be joined. Results do not depend on when it runs.
func (l *Logic) sweep(tx stream.Tx, side spec.Side) {
	if !l.IsTable(side) {
		l.records[side].Expire(tx, l.goneUpTo(side)+1, func(record *timed.Record) { l.resize(-1, record.Key, &record.Item) })
		return
	}
	for version := range l.versions[side].Due(tx, l.historyStartMs(side)) {
		if l.IsKeyedTable(side) {
			l.sweepRow(tx, version.Key, version.WithKey(nil))
		} else {
			l.sweepVersion(tx, version.Key, version.WithKey(nil))
		}
	}
}

// sweepVersion deletes what a version has replaced, and then the version itself if it is a deletion.
func (l *Logic) sweepVersion(tx stream.Tx, key []byte, p timed.Place) {
	root := l.keyRoot(key)
	for older := timed.Below(tx, root, p); older != nil; older = timed.Below(tx, root, p) {
		l.drop(tx, older, key)
	}
	if at := timed.At(tx, root, p); at != nil && at.Item().Value == nil {
		l.drop(tx, at, key)
	}
}

// prefetchVersion takes the timer of a version.
func (l *Logic) prefetchVersion(cache stream.Cache, p timed.Place) {
	if l.IsKeyedTable(spec.Side(p.Lane)) {
		prefetchRow(cache, p.WithKey(nil), p.Key)
	} else {
		timed.Peek(cache, l.keyRoot(p.Key), p.WithKey(nil))
	}
}
