package join

import (
	"bytes"
	"crypto/sha256"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/timed"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// A table with `key` has one row for each record key, and two kinds of tree. A join key's tree has the rows that
// hold that key, in order of time. A row's index says where its item is, or in a versioned table where each version is.

// hiddenRows are those that do not join because a newer row has their join key.
type hiddenRows struct {
	Count int64 `json:"count"`
	// Key is one such join key, if one is known.
	Key []byte `json:"key,omitempty"`
}

// rowID tells a table's rows apart. Its first byte says what the rest is.
type rowID []byte

func namedRow(recordKey []byte) rowID {
	if len(recordKey) > serde.MaxKeyBytes {
		digest := sha256.Sum256(recordKey)
		return append(rowID{'h'}, digest[:]...)
	}
	return append(rowID{'r'}, recordKey...)
}

// anonymousRow is that of the records without a key. Any later row with its join key replaces it.
func anonymousRow(joinKey []byte) rowID { return append(rowID{'a'}, joinKey...) }

func (id rowID) isAnonymous() bool { return id[0] == 'a' }

// rowOf returns nil for a record that neither holds a row nor can remove one.
func rowOf(e *Entry) rowID {
	switch {
	case e.Fault != nil && !e.lacksKey:
		return nil
	case e.Record.Key != nil:
		return namedRow(e.Record.Key)
	case e.Key != nil:
		return anonymousRow(e.Key)
	default:
		return nil
	}
}

// location returns the join key and the place that an item of an index points to. The key is nil for no item, and for a deletion.
func location(entry *timed.Item) (key []byte, p timed.Place) {
	if live(entry) == nil {
		return nil, p
	}
	u := stream.Unpacker{Data: entry.Value}
	p = timed.Place{Lane: entry.Lane, TimeMs: u.Int(), Seq: u.Int()}
	return u.Bytes(), p
}

func (l *Logic) applyAndJoinRow(e *Entry, tx stream.Tx) (applied bool) {
	changes, applied := l.applyRow(e, tx)
	for _, change := range changes {
		l.joinRows(tx, change.key, change.row, change.row, change.partner)
	}
	return applied
}

func (l *Logic) stepKeyedTable(e *Entry, tx stream.Tx) {
	applied := l.applyAndJoinRow(e, tx)
	switch {
	case e.Fault != nil:
		l.setAside(tx, e, e.Fault)
	case e.Key == nil && (e.Record.Value != nil || e.Record.Key == nil):
		l.stepKeyless(e, tx)
	case !applied:
		l.skipVersion(tx, e)
	default:
		l.noteApplied(e)
	}
}

// applyRow makes a record its row's latest state. One without a join key only takes the row away from the key that it had.
// A version from before the history is not applied.
func (l *Logic) applyRow(e *Entry, tx stream.Tx) (changes []keyChange, applied bool) {
	id := rowOf(e)
	if id == nil {
		return nil, false
	}
	row := timed.Item{Place: placeAt(e.Side, e.TimeMs), Number: e.Record.TimeMs, Value: e.Record.Value}
	if l.isVersioned(e.Side) {
		latest := newest(tx, indexRoot(e.Side, id), e.Side, afterAll)
		if row.TimeMs = l.versionTimeMs(e, latest); row.TimeMs < l.historyStartMs(e.Side) {
			return nil, false
		}
	}
	changes = l.putRow(tx, id, e.Key, row)
	l.ledger.StoreTimeMs[e.Side] = max(l.ledger.StoreTimeMs[e.Side], e.clockMs)
	return changes, true
}

// keyChange is what a table-table join now has for a join key. The row has no value if none is left.
type keyChange struct {
	key          []byte
	row, partner *timed.Item
}

// move is a record's effect on the join key of its row. Either key is nil where the row does not exist.
type move struct {
	from, to []byte
	// current is false for a version that a later one has already replaced.
	current bool
}

func (m move) stays() bool   { return m.from != nil && m.to != nil && bytes.Equal(m.from, m.to) }
func (m move) leaves() bool  { return m.current && m.from != nil && !m.stays() }
func (m move) arrives() bool { return m.current && m.to != nil && !m.stays() }

// putRow gives a row a join key and a value from the item's time on, or deletes it if the key is nil.
func (l *Logic) putRow(tx stream.Tx, id rowID, key []byte, row timed.Item) []keyChange {
	side := sideOf(&row)
	index, entry := indexRoot(side, id), timed.Item{Place: placeAt(side, 0)}
	if l.isVersioned(side) {
		entry.TimeMs = row.TimeMs
	}
	previous, next := newest(tx, index, side, entry.TimeMs), timed.Ceiling(tx, index, placeAt(side, entry.TimeMs+1))
	m := move{to: key, current: next == nil}
	m.from, _ = location(previous)
	if !m.current {
		row.Mark, row.Number = ended, next.Item().TimeMs
	} else if id.isAnonymous() {
		row.Mark = anonymous
	}

	metAnother := m.arrives() && l.findRival(tx, key, row) != nil
	l.endRow(tx, previous, entry.TimeMs)
	leftAnother := m.leaves() && rowAt(tx, side, m.from, afterAll) != nil
	l.ledger.Hidden[side].follow(m, leftAnother, metAnother)
	if key != nil {
		l.ledger.LastArrival++
		row.Seq = l.ledger.LastArrival
		l.store(tx, rowsRoot(key), key, row)
		entry.Value = stream.PackBytes(stream.PackInts(nil, row.TimeMs, row.Seq), key)
	}
	l.writeIndex(tx, id, entry)
	return l.keyChanges(tx, m, &row)
}

func (h *hiddenRows) follow(m move, leftAnother, metAnother bool) {
	if leftAnother {
		h.Count--
		if bytes.Equal(h.Key, m.from) {
			h.Key = nil
		}
	}
	if metAnother {
		h.Count, h.Key = h.Count+1, bytes.Clone(m.to)
	}
}

// findRival returns another row with the join key at which a row arrives, after it has deleted an anonymous one.
func (l *Logic) findRival(tx stream.Tx, key []byte, row timed.Item) *timed.Item {
	side := sideOf(&row)
	rival := rowAt(tx, side, key, afterAll)
	if rival == nil || rival.Mark != anonymous || l.isVersioned(side) && rival.TimeMs > row.TimeMs {
		return rival
	}
	l.putRow(tx, anonymousRow(key), nil, timed.Item{Place: row.Place})
	return rowAt(tx, side, key, afterAll)
}

// endRow ends, at a time, the row that an item of an index points to. It deletes one that then holds for no time at all.
func (l *Logic) endRow(tx stream.Tx, entry *timed.Item, timeMs int64) {
	key, p := location(entry)
	if key == nil {
		return
	}
	switch at := timed.At(tx, rowsRoot(key), p); {
	case at == nil:
	case timeMs == entry.TimeMs:
		l.drop(tx, at, key)
	default:
		at.Item().Mark, at.Item().Number = ended, timeMs
		at.Save(tx)
	}
}

func (l *Logic) writeIndex(tx stream.Tx, id rowID, entry timed.Item) {
	side := sideOf(&entry)
	switch at := timed.Seek(tx, indexRoot(side, id), entry.Place); {
	case l.isVersioned(side):
		l.ledger.Put(tx, at, entry)
		l.versions[side].Set(tx, entry.WithKey(id))
	case entry.Value != nil:
		l.ledger.Put(tx, at, entry)
	case at.IsAt(entry.Place):
		at.Remove(tx)
	}
}

// keyChanges returns the join keys whose result a table-table join must write again.
func (l *Logic) keyChanges(state stream.View, m move, cause *timed.Item) (changes []keyChange) {
	if l.Kind != spec.TableTable || !m.current {
		return nil
	}
	if m.leaves() {
		changes = append(changes, keyChange{key: m.from})
	}
	if m.to != nil {
		changes = append(changes, keyChange{key: m.to})
	}
	for i := range changes {
		c := &changes[i]
		c.row = &timed.Item{Place: cause.Place, Number: cause.Number}
		if row := l.version(state, sideOf(cause), c.key, afterAll); row != nil {
			c.row.Value = row.Value
		}
		c.partner = live(l.version(state, sideOf(cause).Other(), c.key, afterAll))
	}
	return changes
}

// rowAt returns a copy of the newest row that has a join key at a time, or nil.
func rowAt(state stream.View, side spec.Side, key []byte, timeMs int64) *timed.Item {
	for at := timed.Below(state, rowsRoot(key), placeAt(side, timeMs+1)); at != nil; at = at.Previous(state) {
		if row := at.Item(); row.Mark != ended || row.Number > timeMs {
			return new(*row)
		}
	}
	return nil
}

// prefetchRow peeks at a row's index and, once that is there, at the item that the row had before a place.
func prefetchRow(cache stream.Cache, before timed.Place, id rowID) {
	if key, p := location(timed.Peek(cache, indexRoot(spec.Side(before.Lane), id), before)); key != nil {
		timed.Peek(cache, rowsRoot(key), p)
	}
}

// sweepRow is sweepVersion for a table with `key`, whose timers name rows.
func (l *Logic) sweepRow(tx stream.Tx, id rowID, p timed.Place) {
	index := indexRoot(spec.Side(p.Lane), id)
	for older := timed.Below(tx, index, p); older != nil; older = timed.Below(tx, index, p) {
		l.endRow(tx, older.Item(), older.Item().TimeMs)
		older.Remove(tx)
	}
	if at := timed.At(tx, index, p); at != nil && at.Item().Value == nil {
		at.Remove(tx)
	}
}
