package timed

import (
	"iter"
	"math"

	"github.com/rekap/rekap/internal/runtime/stream"
)

const (
	// KeyPrefix starts the root of each key's tree.
	KeyPrefix = 'k'

	// Whatever the cache's size, a query must be able to load the records that are in memory.
	maxMemoryBytes = 32 << 20
	// After a spill, this many times the memory's size goes straight to the trees. A store that
	// is always too large for memory thus writes only a small share of its records twice.
	bypassFactor = 32
	spillBatch   = 256
)

// AppendKeyRoot appends the root of a key's tree.
func AppendKeyRoot(buf, key []byte) []byte { return append(append(buf, KeyPrefix), key...) }

// Records is a window store: it finds records by key and time, and lets them expire by time. A record
// may first wait, for a partner or a table, and then those that wait are handed back oldest first.
//
// The newest records are in memory, where one costs the changelog and the store only a few bytes of a
// shared block. When they outgrow half of the task's cache, they spill to a tree for each key, with a timer
// each, so the store may be far larger than memory. Every spilled record comes before all that are in memory.
type Records struct {
	trees *Trees
	lane  int

	memory *memory
	// waiting and kept are the timers of the spilled records, and spilledUpTo is at or after the last of them.
	waiting, kept *Timers
	spilledUpTo   Place
	bypassBytes   int

	root []byte
	// spilled is the copy of a spilled record that the logic was last given.
	spilled Record
}

// Record is an item with its key. The logic may change only its Mark, and may use it only until its next call to the store.
type Record struct {
	Item
	// block is the one in the log that holds the record, or nil if it has spilled.
	block  *block
	hash   uint32
	status status
	// alone is the list of its key's records while it is the only one, which spares an allocation.
	alone [1]*Record
}

// status is stored in the log.
type status uint8

const (
	waiting status = iota
	kept
	gone
)

// OpenRecords loads one lane's store. Each Seq must be used only once in it.
func OpenRecords(state stream.View, trees *Trees, lane int, extent *LogExtent) *Records {
	r := &Records{trees: trees, lane: lane, spilledUpTo: Place{Lane: lane, TimeMs: math.MinInt64}}
	peek := func(cache stream.Cache, p Place) { Peek(cache, r.keyRoot(p.Key), p.WithKey(nil)) }
	r.waiting, r.kept = NewTimers(trees, "w"+laneName(lane), lane, peek), NewTimers(trees, KeptRoot(lane), lane, peek)
	state.Peek(r.waiting.root, decodeNode)
	state.Peek(r.kept.root, decodeNode)
	r.memory = loadMemory(state, lane, extent)
	for _, timers := range []*Timers{r.waiting, r.kept} {
		if last := timers.last(state); last != nil {
			r.noteSpilled(last.Place)
		}
	}
	return r
}

func laneName(lane int) string { return "lr"[lane : lane+1] }

// KeptRoot is the root of the timers by which a lane's items in the keys' trees expire.
func KeptRoot(lane int) string { return "x" + laneName(lane) }

// keyRoot lasts until it is called again.
func (r *Records) keyRoot(key []byte) []byte {
	r.root = AppendKeyRoot(r.root[:0], key)
	return r.root
}

func (r *Records) noteSpilled(p Place) {
	if p.compare(&r.spilledUpTo) > 0 {
		r.spilledUpTo = p
	}
}

func (r *Records) mayHaveSpilled(p *Place) bool { return p.compare(&r.spilledUpTo) <= 0 }

// Prefetch peeks at what it takes to find a key's records from a time on, or to add one at that time.
func (r *Records) Prefetch(cache stream.Cache, key []byte, timeMs int64) {
	if r.bypassBytes > 0 || timeMs <= r.spilledUpTo.TimeMs {
		Peek(cache, r.keyRoot(key), Place{Lane: r.lane, TimeMs: timeMs})
	}
}

// Add stores a record, and keeps the bytes of its key and value.
func (r *Records) Add(tx stream.Tx, it Item, waits bool) {
	record := &Record{Item: it, status: kept}
	if waits {
		record.status = waiting
	}
	switch {
	case r.mayHaveSpilled(&it.Place):
		r.addToTree(tx, record)
	case r.bypassBytes > 0 && !isFarAhead(tx, record) && r.memory.startsAfter(&it.Place):
		r.bypassBytes -= record.cost()
		r.addToTree(tx, record)
	default:
		r.memory.add(tx, record)
	}
}

// isFarAhead picks out a record that should not spill, since all records up to its time would have to follow.
func isFarAhead(tx stream.Tx, record *Record) bool {
	return record.TimeMs > tx.NowMs()+stream.MaxClockLeadMs
}

func (r *Records) addToTree(tx stream.Tx, record *Record) {
	it := record.Item
	it.Key = nil
	r.trees.Put(tx, Seek(tx, r.keyRoot(record.Key), it.Place), it)
	if record.status == waiting {
		r.waiting.Set(tx, record.Place)
	} else {
		r.kept.Set(tx, record.Place)
	}
	r.noteSpilled(record.Place)
}

// Ceiling returns the first record with p's key at or after p, or nil.
func (r *Records) Ceiling(state stream.View, p Place) *Record {
	if r.mayHaveSpilled(&p) {
		if at := Ceiling(state, r.keyRoot(p.Key), p.WithKey(nil)); at != nil {
			return r.copyOf(at, p.Key)
		}
	}
	if records, i := r.memory.search(&p); i < len(records) {
		return records[i]
	}
	return nil
}

// Below returns the last record with p's key before p, or nil.
func (r *Records) Below(state stream.View, p Place) *Record {
	if records, i := r.memory.search(&p); i > 0 {
		return records[i-1]
	}
	if at := Below(state, r.keyRoot(p.Key), p.WithKey(nil)); at != nil {
		return r.copyOf(at, p.Key)
	}
	return nil
}

func (r *Records) copyOf(at Cursor, key []byte) *Record {
	r.spilled = Record{Item: *at.Item()}
	r.spilled.Key = key
	return &r.spilled
}

func (r *Records) inTree(state stream.View, p Place) Cursor {
	at := At(state, r.keyRoot(p.Key), p.WithKey(nil))
	if at == nil {
		stream.Abort(stream.Damaged("lacks a record for which it has a timer"))
	}
	return at
}

// All yields every record, in no order, and whether it waits. Nothing may change the store meanwhile.
func (r *Records) All(state stream.View) iter.Seq2[*Record, bool] {
	return func(yield func(*Record, bool) bool) {
		for _, timers := range []*Timers{r.waiting, r.kept} {
			for timer := range Items(state, timers.root, r.lane) {
				if !yield(r.copyOf(r.inTree(state, timer.Place), timer.Key), timers == r.waiting) {
					return
				}
			}
		}
		for _, b := range r.memory.log.blocks {
			for record := range b.live {
				if !yield(record, record.status == waiting) {
					return
				}
			}
		}
	}
}

// Save stores a record's changed Mark.
func (r *Records) Save(tx stream.Tx, record *Record) {
	if record.block != nil {
		r.memory.log.appendChange(tx, record)
		return
	}
	saveMark(tx, r.inTree(tx, record.Place), record.Mark)
}

func saveMark(tx stream.Tx, at Cursor, mark Mark) {
	if at.Item().Mark != mark {
		at.Item().Mark = mark
		at.Save(tx)
	}
}

// FirstWaiting returns the time of the oldest record that waits, if that is before the given one.
func (r *Records) FirstWaiting(tx stream.Tx, beforeMs int64) (timeMs int64, found bool) {
	if first := r.waiting.first(tx, beforeMs); first != nil {
		return first.Item().TimeMs, true
	}
	timeMs = r.memory.queues[waiting].first().timeMs
	return timeMs, timeMs < beforeMs
}

// EndWait hands decide the oldest record that waits, of which there must be one. It stays only if decide says so.
// Decide may change the record's Mark, and must not write to its key's tree.
func (r *Records) EndWait(tx stream.Tx, decide func(*Record) (keep bool)) {
	first := r.waiting.first(tx, math.MaxInt64)
	if first == nil {
		record := r.memory.queues[waiting].pop()
		if decide(record) {
			r.memory.keep(tx, record)
		} else {
			r.memory.remove(tx, record)
		}
		return
	}
	p := r.waiting.pop(tx, first)
	at := r.inTree(tx, p)
	if record := r.copyOf(at, p.Key); decide(record) {
		saveMark(tx, at, record.Mark)
		r.kept.Set(tx, p)
	} else {
		at.Remove(tx)
	}
}

// Expire deletes the records before a time that no longer wait, and tells of each. It may commit between
// two of them. It also brings the memory back within its bound, so call it after each batch.
func (r *Records) Expire(tx stream.Tx, beforeMs int64, deleted func(*Record)) {
	for p := range r.kept.Due(tx, beforeMs) {
		at := r.inTree(tx, p)
		deleted(r.copyOf(at, p.Key))
		at.Remove(tx)
	}
	for queue := &r.memory.queues[kept]; queue.first().timeMs < beforeMs; tx.MayCommit() {
		record := queue.pop()
		deleted(record)
		r.memory.remove(tx, record)
	}
	if limit := min(tx.CacheBytes()/2, maxMemoryBytes); r.memory.log.liveBytes > limit {
		r.spill(tx, limit)
		r.bypassBytes = bypassFactor * limit
	}
	r.memory.log.compact(tx)
}

// spill moves the records from memory to the trees, oldest first. Those far ahead stay if they fit half the limit.
func (r *Records) spill(tx stream.Tx, limit int) {
	for batch := make([]*Record, 0, spillBatch); ; batch = batch[:0] {
		for len(batch) < spillBatch {
			first := r.memory.first()
			if first == nil || isFarAhead(tx, first) && (len(batch) > 0 || r.memory.log.liveBytes <= limit/2) {
				break
			}
			Peek(tx, r.keyRoot(first.Key), first.WithKey(nil))
			batch = append(batch, r.memory.queues[first.status].pop())
		}
		if len(batch) == 0 {
			return
		}
		for _, record := range batch {
			r.addToTree(tx, record)
			r.memory.remove(tx, record)
			tx.MayCommit()
		}
	}
}
