package join

import (
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// A plain table has one row for a key, at time 0. A versioned one has an item
// for each version, and a deletion is a version without a value.

func (l *Logic) isVersioned(side spec.Side) bool { return l.Inputs[side].Versioned > 0 }

// historyStartMs is the earliest time of which a versioned table knows its rows.
func (l *Logic) historyStartMs(side spec.Side) int64 {
	return l.ledger.StoreTimeMs[side] - l.Inputs[side].Versioned.Milliseconds()
}

// version returns a key's newest item up to a time, which may be a deletion, or nil.
func (l *Logic) version(state stream.View, side spec.Side, key []byte, upToMs int64) (*item, error) {
	if l.IsKeyedTable(side) {
		return l.rowAt(state, side, key, upToMs, 0)
	}
	return newest(state, l.keyRoot(key), side, upToMs)
}

func live(row *item) *item {
	if row == nil || row.value == nil {
		return nil
	}
	return row
}

func (l *Logic) stepTable(e *Entry, tx stream.Tx) error {
	side := e.Side
	previous, err := l.version(tx, side, e.Key, afterAll)
	if err != nil {
		return err
	}
	row := item{place: place{side: side}, number: e.Record.TimeMs, value: e.Record.Value}
	if l.isVersioned(side) {
		row.timeMs = l.versionTimeMs(e, previous)
		if row.timeMs < l.historyStartMs(side) {
			l.skipVersion(tx, e)
			return nil
		}
	}
	var partner *item
	if l.Kind == spec.TableTable {
		if partner, err = l.version(tx, side.Other(), e.Key, afterAll); err != nil {
			return err
		}
	}
	if err := l.writeRow(tx, e.Key, row); err != nil {
		return err
	}
	l.noteApplied(e)
	l.ledger.StoreTimeMs[side] = max(l.ledger.StoreTimeMs[side], e.clockMs)
	if l.Kind == spec.TableTable && (previous == nil || previous.timeMs <= row.timeMs) { // an older version changes no result
		l.joinRows(tx, e.Key, &row, live(previous), live(partner))
	}
	return nil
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
func (l *Logic) versionTimeMs(e *Entry, latest *item) int64 {
	if e.TimeMs != beforeAll {
		return e.TimeMs
	}
	timeMs := max(e.Record.TimeMs, l.historyStartMs(e.Side))
	if latest != nil {
		timeMs = max(timeMs, latest.timeMs+1)
	}
	return timeMs
}

// skipVersion is for a version from before the history.
func (l *Logic) skipVersion(tx stream.Tx, e *Entry) {
	l.ledger.Sides[e.Side].Skipped++
	l.copyLate(tx, e.Side, e.Record, l.ledger.StoreTimeMs[e.Side]-e.TimeMs)
}

func (l *Logic) writeRow(tx stream.Tx, key []byte, row item) error {
	at, queued, err := l.seekBoth(tx, key, row.place, &l.kept[row.side])
	switch {
	case err != nil:
		return err
	case l.isVersioned(row.side):
		l.store(tx, at, key, row)
		l.kept[row.side].push(tx, queued, key, row.place, &l.ledger.LastNodeID)
	case row.value != nil:
		l.store(tx, at, key, row)
	case at.isAt(row.place):
		l.drop(tx, at, key)
	}
	return nil
}

// joinRows emits a table-table join's new row for a key, or a tombstone if there no longer is one.
func (l *Logic) joinRows(tx stream.Tx, key []byte, row, previous, partner *item) {
	preserved := l.Preserves(row.side)
	switch {
	case row.value != nil && (partner != nil || preserved), partner != nil && l.Preserves(partner.side):
		l.emitResult(tx, key, row, partner)
	case partner != nil, preserved && previous != nil:
		l.emitTombstone(tx, key, row, partner)
	}
}

// stepLookup takes an event of a stream-table or stream-global join. With grace, it first waits for the table.
func (l *Logic) stepLookup(e *Entry, tx stream.Tx) error {
	if l.Grace == 0 {
		// Events may still wait from a run that had grace.
		if l.ledger.Sides[spec.Left].Waiting > 0 {
			if err := l.release(tx, afterAll); err != nil {
				return err
			}
		}
		row, err := l.lookUp(tx, e.Key, e.TimeMs)
		if err == nil {
			event := l.newItem(e)
			l.joinEvent(tx, e.Key, l.resultKey(e), &event, row, e.Record)
		}
		return err
	}
	if p := &l.ledger.Progress; p.Phase == notStarted {
		at, queued, err := l.seekBoth(tx, e.Key, l.nextPlace(e, 1), &l.waiting[spec.Left])
		if err != nil {
			return err
		}
		event := l.newItem(e)
		l.store(tx, at, e.Key, event)
		l.waiting[spec.Left].push(tx, queued, e.Key, event.place, &l.ledger.LastNodeID)
		p.Phase = releasing
	}
	if e.Timed {
		return l.release(tx, max(l.ledger.StreamTimeMs, e.TimeMs))
	}
	return l.release(tx, l.ledger.StreamTimeMs)
}

// lookUp returns the row that an event of this time sees, or nil.
func (l *Logic) lookUp(state stream.View, key []byte, timeMs int64) (*item, error) {
	if l.isVersioned(spec.Right) && timeMs >= l.historyStartMs(spec.Right) {
		row, err := l.version(state, spec.Right, key, timeMs)
		return live(row), err
	}
	// Before the history, only the latest version can answer.
	row, err := l.version(state, spec.Right, key, afterAll)
	if row != nil && l.isVersioned(spec.Right) && row.timeMs > timeMs {
		return nil, nil
	}
	return live(row), err
}

// joinEvent takes the event's record, or nil for one that has waited in the state.
func (l *Logic) joinEvent(tx stream.Tx, lookupKey, resultKey []byte, event, row *item, r *stream.Record) {
	if row != nil {
		row.number = event.number // the result has the event's timestamp alone
		l.emitResult(tx, resultKey, event, row)
		l.decide(event, matched)
		return
	}
	l.expire(tx, resultKey, event)
	if !l.isVersioned(spec.Right) || event.timeMs >= l.historyStartMs(spec.Right) {
		l.sample.Remember(spec.Left, lookupKey, event.timeMs)
		return
	}
	if r == nil {
		r = &stream.Record{Topic: l.Inputs[spec.Left].Topic, Partition: -1, Offset: -1, TimeMs: event.number, Key: lookupKey, Value: event.value}
	}
	l.copyLate(tx, spec.Left, r, l.ledger.StoreTimeMs[spec.Right]-event.timeMs)
}
