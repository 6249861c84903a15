package timed

import (
	"container/heap"
	"math"
	"slices"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// memory holds the Records that have not spilled. Its log is what outlives the task.
type memory struct {
	// byKey has each key's records in order.
	byKey map[string][]*Record
	// queues are by status.
	queues [gone]queue
	log    *log
}

func loadMemory(state stream.View, lane int, extent *LogExtent) *memory {
	m := &memory{byKey: map[string][]*Record{}, log: loadLog(state, lane, extent)}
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
	records, i := m.search(&record.Place)
	m.byKey[string(record.Key)] = slices.Insert(records, i, record)
	m.queues[record.status].push(record)
}

// search returns the records with p's key, and where p is among them or would be inserted.
func (m *memory) search(p *Place) (records []*Record, i int) {
	records = m.byKey[string(p.Key)]
	i, _ = slices.BinarySearchFunc(records, *p, func(r *Record, p Place) int { return r.compare(&p) })
	return records, i
}

// keep takes a record that was popped from the queue of those that wait.
func (m *memory) keep(tx stream.Tx, record *Record) {
	record.status = kept
	m.queues[kept].push(record)
	m.log.appendChange(tx, record)
}

// remove takes a record that was popped from its queue.
func (m *memory) remove(tx stream.Tx, record *Record) {
	switch records, i := m.search(&record.Place); {
	case len(records) == 1:
		delete(m.byKey, string(record.Key))
	case i == 0: // the usual case, in which nothing need move
		records[0], m.byKey[string(record.Key)] = nil, records[1:]
	default:
		m.byKey[string(record.Key)] = slices.Delete(records, i, i+1)
	}
	m.log.appendRemoval(tx, record)
}

// first returns the oldest record, or nil.
func (m *memory) first() (first *Record) {
	for _, q := range m.queues {
		if len(q) > 0 && (first == nil || q[0].record.compare(&first.Place) < 0) {
			first = q[0].record
		}
	}
	return first
}

func (m *memory) startsAfter(p *Place) bool {
	first := m.first()
	return first == nil || first.compare(p) > 0
}

// queue is a heap of records. It repeats their times, so that most comparisons follow no pointer.
type queue []queued

type queued struct {
	timeMs int64
	record *Record
}

func (q queue) firstMs() int64 {
	if len(q) == 0 {
		return math.MaxInt64
	}
	return q[0].timeMs
}

// push and pop go through heap.Fix, since heap.Push and heap.Pop allocate.
func (q *queue) push(record *Record) {
	q.Push(queued{record.TimeMs, record})
	heap.Fix(q, len(*q)-1)
}

func (q *queue) pop() *Record {
	first := (*q)[0].record
	q.Swap(0, len(*q)-1)
	q.Pop()
	heap.Fix(q, 0)
	return first
}

func (q *queue) Len() int      { return len(*q) }
func (q *queue) Swap(i, j int) { (*q)[i], (*q)[j] = (*q)[j], (*q)[i] }
func (q *queue) Push(x any)    { *q = append(*q, x.(queued)) }

func (q *queue) Pop() any {
	*q = slices.Delete(*q, len(*q)-1, len(*q))
	return nil
}

func (q *queue) Less(i, j int) bool {
	a, b := &(*q)[i], &(*q)[j]
	return a.timeMs < b.timeMs || a.timeMs == b.timeMs && a.record.compare(&b.record.Place) < 0
}
