package simulation

import (
	"cmp"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
)

const tombstoneLife = 24 * time.Hour

type logName struct {
	topic     string
	partition int32
}

// log is a Kafka partition. Transaction markers are offsets without an entry.
type log struct {
	logName
	entries []entry
	end     int64
}

type entry struct {
	stream.Record
	// transaction is nil for a plain append.
	transaction *transaction
	// forgetAt is set on a tombstone by the first compaction that meets it.
	forgetAt time.Time
}

func (e *entry) undecided() bool { return e.transaction != nil && !e.transaction.ended }
func (e *entry) committed() bool { return e.transaction == nil || e.transaction.committed }

type transaction struct {
	logs             []*log
	deadline         time.Time
	ended, committed bool
}

func (t *transaction) write(to *log, r stream.Record) {
	if !slices.Contains(t.logs, to) {
		t.logs = append(t.logs, to)
	}
	to.append(r, t)
}

func (t *transaction) end(committed bool) {
	t.ended, t.committed = true, committed
	for _, log := range t.logs {
		log.end++
	}
}

func (w *world) log(topic string, partition int32) *log {
	name := logName{topic, partition}
	if w.logs[name] == nil {
		w.logs[name] = &log{logName: name}
	}
	return w.logs[name]
}

func (l *log) append(r stream.Record, t *transaction) {
	r.Topic, r.Partition, r.Offset = l.topic, l.partition, l.end
	l.entries = append(l.entries, entry{Record: r, transaction: t})
	l.end++
}

func (l *log) extent() stream.Extent {
	return stream.Extent{Topic: l.topic, TopicID: l.topic, Partition: l.partition, End: l.end}
}

// read returns committed records, and stops before an open transaction.
func (l *log) read(from int64, limit int) (batch stream.Batch) {
	first, _ := slices.BinarySearchFunc(l.entries, from, func(e entry, offset int64) int { return cmp.Compare(e.Offset, offset) })
	for i := first; i < len(l.entries); i++ {
		e := &l.entries[i]
		if e.undecided() || len(batch.Records) == limit {
			batch.Next = e.Offset
			return batch
		}
		if e.committed() {
			batch.Records = append(batch.Records, e.Record)
		}
	}
	batch.Next, batch.CaughtUp = l.end, true
	return batch
}

// compact cleans the first entries, up to an open transaction: each key keeps its last record.
func (l *log) compact(count int, now time.Time) {
	if open := slices.IndexFunc(l.entries[:count], func(e entry) bool { return e.undecided() }); open >= 0 {
		count = open
	}
	last := map[string]int64{}
	for _, e := range l.entries[:count] {
		if e.committed() {
			last[string(e.Key)] = e.Offset
		}
	}
	var kept []entry
	for _, e := range l.entries[:count] {
		if e.Value == nil && e.forgetAt.IsZero() {
			e.forgetAt = now.Add(tombstoneLife)
		}
		if e.committed() && last[string(e.Key)] == e.Offset && (e.Value != nil || now.Before(e.forgetAt)) {
			kept = append(kept, e)
		}
	}
	l.entries = append(kept, l.entries[count:]...)
}
