package timed

import (
	"bytes"
	"slices"

	"github.com/rekap/rekap/internal/runtime/hashindex"
	"github.com/rekap/rekap/internal/runtime/stream"
)

// memory holds the Records that have not spilled. Its log is what outlives the task.
type memory struct {
	// byKey has each key's records in order.
	byKey hashindex.Index[[]*Record]
	// queues are by status.
	queues [gone]queue
	log    *log
}

func loadMemory(state stream.View, lane int, extent *LogExtent) *memory {
	m := &memory{byKey: hashindex.New[[]*Record](), log: loadLog(state, lane, extent)}
	for _, b := range m.log.blocks {
		for record := range b.live {
			m.index(record)
		}
	}
	return m
}

func (m *memory) add(tx stream.Tx, record *Record) {
	m.log.appendRecord(tx, record)
	m.index(record)
}

func (m *memory) index(record *Record) {
	record.hash = m.byKey.Hash(record.Key)
	if slot := m.slotOf(record.hash, record.Key); slot >= 0 {
		records := m.byKey.At(slot)
		*records = slices.Insert(*records, position(*records, &record.Place), record)
	} else {
		record.alone[0] = record
		m.byKey.Add(record.hash, record.alone[:])
	}
	m.queues[record.status].push(record)
}

func (m *memory) slotOf(hash uint32, key []byte) int {
	return m.byKey.Find(hash, func(records []*Record) bool { return bytes.Equal(records[0].Key, key) })
}

// search returns the records with p's key, and where p is among them or would be inserted.
func (m *memory) search(p *Place) (records []*Record, i int) {
	if slot := m.slotOf(m.byKey.Hash(p.Key), p.Key); slot >= 0 {
		records = *m.byKey.At(slot)
	}
	return records, position(records, p)
}

func position(records []*Record, p *Place) int {
	i, _ := slices.BinarySearchFunc(records, *p, func(r *Record, p Place) int { return r.compare(&p) })
	return i
}

// keep takes a record that was popped from the queue of those that wait.
func (m *memory) keep(tx stream.Tx, record *Record) {
	record.status = kept
	m.queues[kept].push(record)
	m.log.appendChange(tx, record)
}

// remove takes a record that was popped from its queue.
func (m *memory) remove(tx stream.Tx, record *Record) {
	slot := m.byKey.Find(record.hash, func(records []*Record) bool { return records[0] == record || bytes.Equal(records[0].Key, record.Key) })
	switch records := m.byKey.At(slot); {
	case len(*records) == 1:
		m.byKey.Remove(slot)
	case (*records)[0] == record: // the usual case, in which nothing need move
		(*records)[0], *records = nil, (*records)[1:]
	default:
		i := position(*records, &record.Place)
		*records = slices.Delete(*records, i, i+1)
	}
	m.log.appendRemoval(tx, record)
}

// first returns the oldest record, or nil.
func (m *memory) first() (first *Record) {
	for i := range m.queues {
		if next := m.queues[i].first().record; next != nil && (first == nil || next.compare(&first.Place) < 0) {
			first = next
		}
	}
	return first
}

func (m *memory) startsAfter(p *Place) bool {
	first := m.first()
	return first == nil || first.compare(p) > 0
}
