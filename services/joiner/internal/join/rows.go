package join

import (
	"bytes"
	"crypto/sha256"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// A table with `key` has one row for each record key, and two kinds of tree. A join key's tree has the rows that
// hold that key, in order of time. A row's index says where its item is, or in a versioned table where each version is.
//
// One record changes several trees, and may miss between them. So every write but the last, to the index, can be repeated.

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
func location(entry *item) (key []byte, p place) {
	if live(entry) == nil {
		return nil, p
	}
	u := stream.Unpacker{Data: entry.value}
	p = place{side: entry.side, timeMs: u.Int(), arrival: u.Int()}
	return u.Bytes(), p
}

func (l *Logic) stepKeyedTable(e *Entry, tx stream.Tx) error {
	changes, applied, err := l.applyRow(e, tx)
	if err != nil {
		return err
	}
	for _, change := range changes {
		l.joinRows(tx, change.key, change.row, change.row, change.partner)
	}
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
	return nil
}

// applyRow makes a record its row's latest state. One without a join key only takes the row away from the key that it had.
// A version from before the history is not applied.
func (l *Logic) applyRow(e *Entry, tx stream.Tx) (changes []keyChange, applied bool, err error) {
	id := rowOf(e)
	if id == nil {
		return nil, false, nil
	}
	row := item{place: place{side: e.Side, timeMs: e.TimeMs}, number: e.Record.TimeMs, value: e.Record.Value}
	if l.isVersioned(e.Side) {
		latest, err := newest(tx, indexRoot(e.Side, id), e.Side, afterAll)
		if err != nil {
			return nil, false, err
		}
		if row.timeMs = l.versionTimeMs(e, latest); row.timeMs < l.historyStartMs(e.Side) {
			return nil, false, nil
		}
	}
	if changes, err = l.putRow(tx, id, e.Key, row); err != nil {
		return nil, false, err
	}
	l.ledger.StoreTimeMs[e.Side] = max(l.ledger.StoreTimeMs[e.Side], e.clockMs)
	return changes, true, nil
}

// keyChange is what a table-table join now has for a join key. The row has no value if none is left.
type keyChange struct {
	key          []byte
	row, partner *item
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
func (l *Logic) putRow(tx stream.Tx, id rowID, key []byte, row item) ([]keyChange, error) {
	entry := item{place: place{side: row.side}}
	if l.isVersioned(row.side) {
		entry.timeMs = row.timeMs
	}
	previous, err := newest(tx, indexRoot(row.side, id), row.side, entry.timeMs)
	if err != nil {
		return nil, err
	}
	next, err := ceiling(tx, indexRoot(row.side, id), place{side: row.side, timeMs: entry.timeMs + 1})
	if err != nil {
		return nil, err
	}
	m := move{to: key, current: next == nil}
	m.from, _ = location(previous)
	row.arrival = l.ledger.LastArrival + 1
	if !m.current {
		row.fate, row.number = ended, next.item().timeMs
	} else if id.isAnonymous() {
		row.fate = anonymous
	}

	var rival, heir *item
	if m.arrives() {
		if rival, err = l.findRival(tx, key, row); err != nil {
			return nil, err
		}
	}
	if err := l.endRow(tx, previous, entry.timeMs); err != nil {
		return nil, err
	}
	if m.leaves() {
		if heir, err = l.rowAt(tx, row.side, m.from, afterAll, 0); err != nil {
			return nil, err
		}
	}
	if key != nil {
		at, err := seek(tx, rowsRoot(key), row.place)
		if err != nil {
			return nil, err
		}
		l.store(tx, at, key, row)
		entry.value = stream.PackBytes(stream.PackInts(nil, row.timeMs, row.arrival), key)
	}
	changes, err := l.keyChanges(tx, m, &row)
	if err != nil {
		return nil, err
	}
	if err := l.writeIndex(tx, id, entry); err != nil {
		return nil, err
	}
	if key != nil {
		l.ledger.LastArrival++
	}
	l.ledger.Hidden[row.side].follow(m, heir != nil, rival != nil)
	return changes, nil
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
func (l *Logic) findRival(tx stream.Tx, key []byte, row item) (*item, error) {
	rival, err := l.rowAt(tx, row.side, key, afterAll, row.arrival)
	if rival == nil || rival.fate != anonymous || l.isVersioned(row.side) && rival.timeMs > row.timeMs {
		return rival, err
	}
	if _, err := l.putRow(tx, anonymousRow(key), nil, item{place: row.place}); err != nil {
		return nil, err
	}
	return l.rowAt(tx, row.side, key, afterAll, row.arrival)
}

// endRow ends, at a time, the row that an item of an index points to. It deletes one that then holds for no time at all.
func (l *Logic) endRow(tx stream.Tx, entry *item, timeMs int64) error {
	key, p := location(entry)
	if key == nil {
		return nil
	}
	at, err := find(tx, rowsRoot(key), p)
	switch {
	case !at.isAt(p):
	case timeMs == entry.timeMs:
		l.drop(tx, at, key)
	default:
		at.item().fate, at.item().number = ended, timeMs
		at.save(tx)
	}
	return err
}

func (l *Logic) writeIndex(tx stream.Tx, id rowID, entry item) error {
	at, err := seek(tx, indexRoot(entry.side, id), entry.place)
	switch {
	case err != nil:
		return err
	case l.isVersioned(entry.side):
		queued, err := l.kept[entry.side].seek(tx, id, entry.place)
		if err != nil {
			return err
		}
		at.put(tx, entry, &l.ledger.LastNodeID)
		l.kept[entry.side].push(tx, queued, id, entry.place, &l.ledger.LastNodeID)
	case entry.value != nil:
		at.put(tx, entry, &l.ledger.LastNodeID)
	case at.isAt(entry.place):
		at.remove(tx)
	}
	return nil
}

// keyChanges returns the join keys whose result a table-table join must write again.
func (l *Logic) keyChanges(state stream.View, m move, cause *item) (changes []keyChange, err error) {
	if l.Kind != spec.TableTable || !m.current {
		return nil, nil
	}
	if m.leaves() {
		changes = append(changes, keyChange{key: m.from})
	}
	if m.to != nil {
		changes = append(changes, keyChange{key: m.to})
	}
	for i := range changes {
		c := &changes[i]
		c.row = &item{place: cause.place, number: cause.number}
		if row, err := l.version(state, cause.side, c.key, afterAll); err != nil {
			return nil, err
		} else if row != nil {
			c.row.value = row.value
		}
		if c.partner, err = l.version(state, cause.side.Other(), c.key, afterAll); err != nil {
			return nil, err
		}
		c.partner = live(c.partner)
	}
	return changes, nil
}

// rowAt returns a copy of the newest row that has a join key at a time, or nil. It passes over the one with the given arrival.
func (l *Logic) rowAt(state stream.View, side spec.Side, key []byte, timeMs, except int64) (*item, error) {
	at, err := below(state, rowsRoot(key), place{side: side, timeMs: timeMs + 1})
	for at != nil {
		if row := at.item(); row.arrival != except && (row.fate != ended || row.number > timeMs) {
			return new(*row), nil
		}
		at, err = at.step(state, -1)
		at = at.onSide(side)
	}
	return nil, err
}

// prefetchRow gets a row's index and, once that is there, the item that the row had before a place.
func (l *Logic) prefetchRow(state stream.View, before place, id rowID) {
	entry, _ := below(state, indexRoot(before.side, id), before)
	if key, p := location(entry.item()); key != nil {
		_, _ = find(state, rowsRoot(key), p)
	}
}

// sweepRow is sweepOne for a table with `key`, whose queue names rows.
func (l *Logic) sweepRow(tx stream.Tx, first cursor) error {
	p := first.item().withKey(nil)
	root := indexRoot(p.side, first.item().key)
	older, err := below(tx, root, p)
	if err != nil {
		return err
	}
	if older != nil {
		if err = l.endRow(tx, older.item(), older.item().timeMs); err == nil {
			older.remove(tx)
		}
		return err
	}
	at, err := find(tx, root, p)
	if err != nil {
		return err
	}
	if at.isAt(p) && at.item().value == nil {
		at.remove(tx)
	}
	l.kept[p.side].pop(tx, first)
	return nil
}
