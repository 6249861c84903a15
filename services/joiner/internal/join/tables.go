package join

import (
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/timed"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// A plain table has one row for a key, at time 0. A versioned one has an item
// for each version, and a deletion is a version without a value.

func (l *Logic) isVersioned(side spec.Side) bool { return l.Inputs[side].Versioned > 0 }

// historyStartMs is the earliest time of which a versioned table knows its rows.
func (l *Logic) historyStartMs(side spec.Side) int64 {
	return l.ledger.StoreTimeMs[side] - l.Inputs[side].Versioned.Milliseconds()
}

// tableRoot is that of the tree with a join key's rows.
func (l *Logic) tableRoot(side spec.Side, key []byte) []byte {
	if l.IsKeyedTable(side) {
		return rowsRoot(key)
	}
	return l.keyRoot(key)
}

// version returns a key's newest item up to a time, which may be a deletion, or nil.
func (l *Logic) version(state stream.View, side spec.Side, key []byte, upToMs int64) *timed.Item {
	if l.IsKeyedTable(side) {
		return rowAt(state, side, key, upToMs)
	}
	return newest(state, l.keyRoot(key), side, upToMs)
}

func live(row *timed.Item) *timed.Item {
	if row == nil || row.Value == nil {
		return nil
	}
	return row
}

func (l *Logic) stepTable(e *Entry, tx stream.Tx) {
	side := e.Side
	previous := l.version(tx, side, e.Key, afterAll)
	row := timed.Item{Place: placeAt(side, 0), Number: e.Record.TimeMs, Value: e.Record.Value}
	if l.isVersioned(side) {
		if row.TimeMs = l.versionTimeMs(e, previous); row.TimeMs < l.historyStartMs(side) {
			l.skipVersion(tx, e)
			return
		}
	}
	l.writeRow(tx, e.Key, row)
	l.noteApplied(e)
	l.ledger.StoreTimeMs[side] = max(l.ledger.StoreTimeMs[side], e.clockMs)
	if l.Kind == spec.TableTable && (previous == nil || previous.TimeMs <= row.TimeMs) { // an older version changes no result
		l.joinRows(tx, e.Key, &row, live(previous), live(l.version(tx, side.Other(), e.Key, afterAll)))
	}
}

// noteApplied counts a table's record, and looks for events that came too early for it.
func (l *Logic) noteApplied(e *Entry) {
	l.ledger.Sides[e.Side].Applied++
	if l.Kind == spec.TableTable || e.Record.Value == nil {
		return
	}
	if eventMs, events := l.sample.Take(spec.Left, e.Key); events > 0 {
		l.ledger.Evidence.NearMiss(e.TimeMs-eventMs, events)
	}
}

// versionTimeMs is when a record of a versioned table takes effect. A tombstone has no time field, so its record
// timestamp serves. That may come from another clock than the field, so the delete never goes before the row's latest version.
func (l *Logic) versionTimeMs(e *Entry, latest *timed.Item) int64 {
	if e.TimeMs != beforeAll {
		return e.TimeMs
	}
	timeMs := max(e.Record.TimeMs, l.historyStartMs(e.Side))
	if latest != nil {
		timeMs = max(timeMs, latest.TimeMs+1)
	}
	return timeMs
}

// skipVersion is for a version from before the history.
func (l *Logic) skipVersion(tx stream.Tx, e *Entry) {
	l.ledger.Sides[e.Side].Skipped++
	l.copyLate(tx, e.Side, e.Record, l.ledger.StoreTimeMs[e.Side]-e.TimeMs)
}

func (l *Logic) writeRow(tx stream.Tx, key []byte, row timed.Item) {
	switch root := l.keyRoot(key); {
	case l.isVersioned(sideOf(&row)):
		l.store(tx, root, key, row)
		l.versions[row.Lane].Set(tx, row.WithKey(key))
	case row.Value != nil:
		l.store(tx, root, key, row)
	default:
		if at := timed.At(tx, root, row.Place); at != nil {
			l.drop(tx, at, key)
		}
	}
}

// joinRows emits a table-table join's new row for a key, or a tombstone if there no longer is one.
func (l *Logic) joinRows(tx stream.Tx, key []byte, row, previous, partner *timed.Item) {
	preserved := l.Preserves(sideOf(row))
	switch {
	case row.Value != nil && (partner != nil || preserved), partner != nil && l.Preserves(sideOf(partner)):
		l.emitResult(tx, key, row, partner)
	case partner != nil, preserved && previous != nil:
		l.emitTombstone(tx, key, row, partner)
	}
}

// stepLookup takes an event of a stream-table or stream-global join. With grace, it first waits for the table.
func (l *Logic) stepLookup(e *Entry, tx stream.Tx) {
	p := &l.ledger.Progress
	if l.Grace == 0 {
		l.release(tx, afterAll) // events may still wait from a run that had grace
		if !p.Stored {
			event := l.newItem(e)
			l.joinEvent(tx, l.resultKey(e), &event, e.Record)
		}
		return
	}
	if !p.Stored {
		l.addRecord(tx, l.newItem(e), true)
		p.begin(e)
		p.Stored = true
	}
	if e.Timed {
		l.release(tx, max(l.ledger.StreamTimeMs, e.TimeMs))
	} else {
		l.release(tx, l.ledger.StreamTimeMs)
	}
}

// lookUp returns a copy of the row that an event of this time sees, or nil.
func (l *Logic) lookUp(state stream.View, key []byte, timeMs int64) *timed.Item {
	if l.isVersioned(spec.Right) && timeMs >= l.historyStartMs(spec.Right) {
		return live(l.version(state, spec.Right, key, timeMs))
	}
	// Before the history, only the latest version can answer.
	row := l.version(state, spec.Right, key, afterAll)
	if row != nil && l.isVersioned(spec.Right) && row.TimeMs > timeMs {
		return nil
	}
	return live(row)
}

// joinEvent takes the event's record, or nil for one that has waited in the state.
func (l *Logic) joinEvent(tx stream.Tx, resultKey []byte, event *timed.Item, r *stream.Record) {
	if row := l.lookUp(tx, event.Key, event.TimeMs); row != nil {
		row.Number = event.Number // the result has the event's timestamp alone
		l.emitResult(tx, resultKey, event, row)
		l.decide(event, matched)
		return
	}
	l.expire(tx, resultKey, event)
	if !l.isVersioned(spec.Right) || event.TimeMs >= l.historyStartMs(spec.Right) {
		l.sample.Remember(spec.Left, event.Key, event.TimeMs)
		return
	}
	if r == nil {
		r = &stream.Record{Topic: l.Inputs[spec.Left].Topic, Partition: -1, Offset: -1, TimeMs: event.Number, Key: event.Key, Value: event.Value}
	}
	l.copyLate(tx, spec.Left, r, l.ledger.StoreTimeMs[spec.Right]-event.TimeMs)
}
