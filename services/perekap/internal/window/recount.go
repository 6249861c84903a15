package window

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/pkg/event"
)

// Route is the way of records from a partition of the events topic to the task that owns their key.
type Route struct{ Origin, Owner int32 }

// Recount is the work of all tasks in one, straight from the events topic. It frees
// no window, so that each can be compared in the end, and it emits nothing.
type Recount struct {
	logic *Logic
	// timesMs is each task's time.
	timesMs map[int32]int64
	// Ends has, for each route, the offset up to which the live state reflects it.
	Ends map[Route]int64
	// KeepSetAside stores the events that are set aside, which Mend needs, and not just their ids.
	KeepSetAside bool
	// Records is how many the log has given.
	Records int64
	// Late has, by partition and in order, the offsets of events that came after their final results. That depends on when they were read.
	Late map[int32][]int64
	// Amended has, by owner, the Ledger's.
	Amended [][]int64
	// retractions are by key.
	retractions map[string][]*retraction
}

// NewRecount returns logic whose one input is every partition of the events topic.
func NewRecount(settings *Settings) *Recount {
	return &Recount{logic: New(settings.WithoutWaiting(), 0), timesMs: map[int32]int64{}, retractions: map[string][]*retraction{}}
}

// retraction also has the partitions in which the recount has passed it.
type retraction struct {
	stream.Retraction
	passed map[int32]bool
}

// Follow tells the recount of a retraction that the live state reflects.
func (r *Recount) Follow(done *stream.Retraction) {
	r.retractions[done.Key] = append(r.retractions[done.Key], &retraction{*done, map[int32]bool{}})
}

// isRetracted also keeps the key's clock as the live job did: a retracted event moved it until the retraction came.
func (r *Recount) isRetracted(v *Event, tx stream.Tx) (retracted bool) {
	l, partition := r.logic, v.record.Partition
	if len(r.retractions[v.key]) == 0 {
		return false
	}
	k := l.loadKey(tx, v.key)
	for _, done := range r.retractions[k.key] {
		if done.Follows(v.record.Origin()) {
			retracted = retracted || done.Contains(v.at)
		} else if !done.passed[partition] {
			done.passed[partition] = true
			k.clocks = slices.DeleteFunc(k.clocks, func(clock partitionValue) bool {
				return clock.partition == partition && done.Contains(time.UnixMilli(clock.value))
			})
		}
	}
	if arrivedMs, _ := v.arrival(tx.NowMs()); retracted && v.fault == nil {
		l.moveClock(k, v, l.isAhead(v, arrivedMs))
	}
	l.saveKey(tx, k)
	return retracted
}

// Format implements stream.Logic.
func (*Recount) Format() stream.Format { return Format() }

// Resume implements stream.Logic.
func (r *Recount) Resume([]byte) error { return r.logic.Resume(nil) }

// Open implements stream.Logic.
func (*Recount) Open(stream.Tx) {}

// Decode implements stream.Logic.
func (r *Recount) Decode(_ int, record *stream.Record, now time.Time, v *Event) int64 {
	return r.logic.Decode(InputEvents, record, now, v)
}

// Prefetch implements stream.Logic.
func (r *Recount) Prefetch(v *Event, cache stream.Cache) {
	r.logic.partition = v.owner
	r.logic.Prefetch(v, cache)
}

// Step implements stream.Logic.
func (r *Recount) Step(v *Event, tx stream.Tx) {
	reader := v.record.Partition
	r.Records++
	if arrivedMs, believed := v.arrival(tx.NowMs()); believed {
		r.timesMs[reader] = max(r.timesMs[reader], arrivedMs)
	}
	if !v.hasWindow {
		return
	}
	if v.fault != nil && event.IsUnsetClock(v.at) {
		tx.Put(r.logic.buildKey(unsetClockPrefix, v.key, v.window), rawValue{1})
	}
	if r.staysLate(v) || v.record.Offset >= r.Ends[Route{reader, v.owner}] || r.isRetracted(v, tx) {
		return
	}
	r.logic.partition, r.logic.ledger.TimeMs = v.owner, r.timesMs[v.owner]
	r.logic.Step(v, asideKeeper{tx, r, v})
	if v.fault == nil {
		r.timesMs[v.owner] = r.logic.ledger.TimeMs
	}
}

func (r *Recount) staysLate(v *Event) bool {
	_, wasLate := slices.BinarySearch(r.Late[v.record.Partition], v.record.Offset)
	return wasLate && !covers(r.Amended[v.owner], v.record)
}

// asideKeeper takes what a step emits, of which it keeps only its record, set aside.
type asideKeeper struct {
	stream.Tx
	recount *Recount
	reading *Event
}

func (k asideKeeper) Emit(r stream.Record) {
	l, v := k.recount.logic, k.reading
	reason, isSetAside := r.Header(stream.HeaderReason)
	if !isSetAside {
		return
	}
	if string(reason) == stream.ReasonRetired {
		k.Put(l.buildKey(turnedAwayPrefix, v.key, v.window), rawValue{1})
	}
	data := []byte{1}
	if k.recount.KeepSetAside {
		data, _ = json.Marshal(r) // a record has nothing that JSON cannot hold
	}
	k.Put(eventKey(asidePrefix, v.key, v.window, v.id), rawValue(data))
	if string(reason) != stream.ReasonConflict { // for a live id that has no fingerprint
		k.Put(eventKey(asidePrefix, v.key, v.window, eventID{digest: v.id.digest}), rawValue(data))
	}
}

// Expire implements stream.Logic. A window is retired at its instant whether or not its state is freed.
func (r *Recount) Expire(stream.Tx, time.Duration) {}

// Flush implements stream.Logic.
func (r *Recount) Flush(stream.Tx) ([]byte, error) {
	for _, w := range r.logic.changed {
		w.changed = false
	}
	r.logic.changed = nil
	return []byte("{}"), nil
}

// WasAside returns the entry by which Mend knows why the live job set a record aside.
func (l *Logic) WasAside(r *stream.Record) (key string, reason []byte, ok bool) {
	var v Event
	if l.Decode(InputEvents, r, time.UnixMilli(r.TimeMs), &v); !v.hasWindow || !v.hasID() {
		return "", nil, false
	}
	reason, _ = r.Header(stream.HeaderReason)
	return string(eventKey(wasAsidePrefix, v.key, v.window, v.id)), reason, len(reason) > 0
}

// rawValue is a value that is stored as it is.
type rawValue []byte

func (v rawValue) Encode(buf []byte) []byte    { return append(buf, v...) }
func (v rawValue) Size() (encoded, memory int) { return len(v), 24 + len(v) }
