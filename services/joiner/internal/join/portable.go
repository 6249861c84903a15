package join

import (
	"cmp"
	"errors"
	"iter"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/timed"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// Portable is the logic of one task, for a backup or a restore.
type Portable struct {
	*Logic
	Partition int32
}

// parcel is a stream's record, or a row or a version of a table.
type parcel struct {
	timed.Item
	waits bool
	// id is set in a table with `key`. There, a parcel without a join key is a deletion.
	id rowID
}

func (p *parcel) pack() []byte {
	var waits int64
	if p.waits {
		waits = 1
	}
	data := stream.PackInts(nil, int64(p.Lane), p.TimeMs, p.Number, p.PackedMark(), waits)
	return stream.PackBytes(stream.PackBytes(stream.PackBytes(data, p.Key), p.Value), p.id)
}

func unpackParcel(data []byte) (p parcel) {
	u := stream.Unpacker{Data: data}
	p.Lane, p.TimeMs, p.Number = int(u.Int()&1), u.Int(), u.Int()
	p.UnpackMark(u.Int())
	p.waits = u.Int() == 1
	p.Key, p.Value, p.id = u.Bytes(), u.Bytes(), u.Bytes()
	stream.Abort(u.Done())
	return p
}

// Export implements stream.Portable.
func (l Portable) Export(state stream.View, entries iter.Seq2[string, []byte], emit func(stream.Parcel)) {
	if l.ledger.Migration != nil {
		stream.Abort(errors.New("the join is still migrating its state; run this again once it serves"))
	}
	if l.Kind == spec.StreamGlobal && l.Partition > 0 { // every task has the whole table, and nothing else
		return
	}
	for _, side := range spec.Sides {
		if l.IsTable(side) {
			continue
		}
		for record, waits := range l.ledger.openRecords(state, side).All(state) {
			p := parcel{Item: record.Item, waits: waits}
			emit(stream.Parcel{Key: l.placeBy(p.Key), Order: [2]int64{p.TimeMs, p.Seq}, Data: p.pack()})
		}
	}
	for root := range entries {
		for _, side := range spec.Sides {
			switch index := indexRoot(side, nil); {
			case l.IsKeyedTable(side) && len(root) > len(index) && root[:len(index)] == string(index):
				l.exportRow(state, side, rowID(root[len(index):]), emit)
			case l.IsTable(side) && !l.IsKeyedTable(side) && root[0] == timed.KeyPrefix:
				for row := range timed.Items(state, []byte(root), int(side)) {
					p := parcel{Item: row}
					p.Key = []byte(root[1:])
					emit(stream.Parcel{Key: l.placeBy(p.Key), Order: [2]int64{p.TimeMs}, Data: p.pack()})
				}
			}
		}
	}
}

func (l Portable) placeBy(key []byte) []byte {
	if l.Kind == spec.StreamGlobal {
		return nil
	}
	return append([]byte{}, key...)
}

// exportRow gives every task a named row's versions, since each must know when the row left it. Deletions go first: where a row
// moved, one task has a version and the others have a deletion at the same time.
func (l Portable) exportRow(state stream.View, side spec.Side, id rowID, emit func(stream.Parcel)) {
	for entry := range timed.Items(state, indexRoot(side, id), int(side)) {
		p, order := parcel{Item: timed.Item{Place: entry.Place}, id: id}, [2]int64{beforeAll}
		key, place := location(&entry)
		if at := timed.At(state, rowsRoot(key), place); key != nil && at != nil {
			p.Item, order = *at.Item(), [2]int64{0, place.Seq}
			if p.Key = key; p.Mark == ended { // its Number is then the end, which the next version gives it again
				p.Number = p.TimeMs
			}
		}
		switch {
		case id.isAnonymous(): // it comes last, or a named row's arrival would delete it
			key, order[0] = id[1:], order[0]+1
		case l.isVersioned(side):
			key = nil
		}
		if key != nil {
			key = l.placeBy(key)
		}
		emit(stream.Parcel{Key: key, Order: order, Data: p.pack()})
	}
}

// Inherit implements stream.Portable. The clocks are the slowest task's, so that nothing expires early.
// Only the sum of the figures is ever shown, so the first task takes them all.
func (l Portable) Inherit(_ stream.Tx, saved [][]byte) {
	own := l.ledger
	slowest := func(a, b int64) int64 {
		if min(a, b) == beforeAll {
			return max(a, b)
		}
		return min(a, b)
	}
	for number, data := range saved {
		earlier, err := l.ReadLedger(data)
		stream.Abort(err)
		own.StreamTimeMs = slowest(own.StreamTimeMs, earlier.StreamTimeMs)
		for _, side := range spec.Sides {
			own.StoreTimeMs[side] = slowest(own.StoreTimeMs[side], earlier.StoreTimeMs[side])
			rules, was := &own.TimeRules[side], earlier.TimeRules[side]
			rules.Format, rules.Zone = cmp.Or(rules.Format, was.Format), cmp.Or(rules.Zone, was.Zone)
			if l.Partition == 0 && (number == 0 || l.Kind != spec.StreamGlobal || side == spec.Left) { // every task read all of a global table
				own.Sides[side].Add(earlier.Sides[side])
			}
		}
		if l.Partition == 0 {
			own.Results, own.Unwritten = own.Results+earlier.Results, own.Unwritten+earlier.Unwritten
		}
	}
}

// Import implements stream.Portable.
func (l Portable) Import(tx stream.Tx, data []byte) {
	p := unpackParcel(data)
	side, key := sideOf(&p.Item), p.Key
	switch {
	case !l.IsTable(side):
		l.ledger.LastArrival++
		p.Seq = l.ledger.LastArrival
		l.addRecord(tx, p.Item, p.waits)
		l.records[side].Expire(tx, beforeAll, func(*timed.Record) {}) // nothing is that old, but it bounds the memory
	case p.id == nil:
		p.Key = nil
		l.writeRow(tx, key, p.Item)
	default:
		if l.Owners > 0 && key != nil && stream.PartitionFor(key, l.Owners) != l.Partition {
			key, p.Value = nil, nil
		}
		p.Key, p.Mark = nil, 0
		l.putRow(tx, p.id, key, p.Item)
	}
}
