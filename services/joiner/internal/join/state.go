package join

import (
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/timed"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// Each side of a join is a lane of package timed. A stream's records are in a timed.Records, and a table's rows in trees:
//
//	k KEY       the rows of one key, beside the stream's spilled records
//	t KEY       instead, the rows of a table with `key`
//	i SIDE ROW  the index of such a row
//
// An item's Seq counts arrivals, and is zero for a row unless its table has `key`.
// Its Number is the record's timestamp or, for a version that has ended, when it did.
const rowsPrefix = 't'

// The marks say what has become of a stream's record, or of a row of a table with `key`.
const (
	waiting timed.Mark = iota
	// announced is waiting, but its result without a partner has gone out.
	announced
	matched
	expired
	// anonymous is a row without a record key.
	anonymous
	// ended is a version that a later one of its row has replaced.
	ended
)

// keyRoot lasts until it is called again.
func (l *Logic) keyRoot(key []byte) []byte {
	l.root = timed.AppendKeyRoot(l.root[:0], key)
	return l.root
}

func rowsRoot(key []byte) []byte { return append([]byte{rowsPrefix}, key...) }

func indexRoot(side spec.Side, id rowID) []byte { return append([]byte{'i', "lr"[side]}, id...) }

func placeAt(side spec.Side, timeMs int64) timed.Place {
	return timed.Place{Lane: int(side), TimeMs: timeMs}
}

func sideOf(it *timed.Item) spec.Side { return spec.Side(it.Lane) }

// newest returns a copy of a side's last item up to a time, which outlasts writes to the tree, or nil.
func newest(state stream.View, root []byte, side spec.Side, upToMs int64) *timed.Item {
	if at := timed.Below(state, root, placeAt(side, upToMs+1)); at != nil {
		return new(*at.Item())
	}
	return nil
}

// store and drop change a tree of rows, and keep the state's size.
func (l *Logic) store(tx stream.Tx, root, key []byte, row timed.Item) {
	at := timed.Seek(tx, root, row.Place)
	if at.IsAt(row.Place) {
		l.resize(-1, key, at.Item())
	}
	l.resize(+1, key, &row)
	l.ledger.Put(tx, at, row)
}

func (l *Logic) drop(tx stream.Tx, at timed.Cursor, key []byte) {
	l.resize(-1, key, at.Item())
	at.Remove(tx)
}

// addRecord stores a stream's record.
func (l *Logic) addRecord(tx stream.Tx, record timed.Item, waits bool) {
	l.resize(+1, record.Key, &record)
	l.records[record.Lane].Add(tx, record, waits)
}

func (l *Logic) resize(sign int64, key []byte, it *timed.Item) {
	l.ledger.StateItems += sign
	l.ledger.StateBytes += sign * int64(len(key)+len(it.Value))
}
