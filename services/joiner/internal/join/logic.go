// Package join is every kind of join, as pure logic for the stream runtime. Its results are those of Kafka Streams.
package join

import (
	"encoding/json"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/timed"
	"github.com/rekap/rekap/services/joiner/internal/diagnose"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// Logic joins one task's records. Its inputs are numbered as the sides are.
type Logic struct {
	*Settings
	decoder *Decoder
	ledger  *Ledger
	sample  diagnose.Sample
	// Each side has one of these: a stream its records, and a table the timers by which its versions expire.
	records  [2]*timed.Records
	versions [2]*timed.Timers
	root     []byte
}

// New returns the logic of one task.
func New(settings *Settings) *Logic {
	return &Logic{Settings: settings, decoder: NewDecoder(settings.Join, settings.Schemas)}
}

// Format is that of a join's state.
func Format() stream.Format { return stream.Format{Kind: "join", Version: 2} }

// Format implements stream.Logic.
func (*Logic) Format() stream.Format { return Format() }

// Resume implements stream.Logic.
func (l *Logic) Resume(saved []byte) (err error) {
	if l.ledger, err = l.ReadLedger(saved); err != nil {
		return err
	}
	if l.ledger.Partitions > 0 {
		err = l.CheckPartitions([]*Ledger{l.ledger})
	}
	l.ledger.Partitions = l.Partitions
	return err
}

// Open implements stream.Logic.
func (l *Logic) Open(tx stream.Tx) {
	for _, side := range spec.Sides {
		if l.IsTable(side) {
			l.versions[side] = timed.NewTimers(&l.ledger.Trees, timed.KeptRoot(int(side)), int(side), l.prefetchVersion)
		} else {
			l.records[side] = l.ledger.openRecords(tx, side)
		}
	}
}

// Decode implements stream.Logic.
func (l *Logic) Decode(input int, r *stream.Record, now time.Time, e *Entry) int64 {
	if r.Forwarded && l.IsKeyedTable(spec.Side(input)) && readNote(spec.Side(input), r, e) {
		return e.TimeMs
	}
	*e = l.decoder.Decode(spec.Side(input), r, now)
	if e.Side == spec.Right && (l.Kind == spec.StreamGlobal || r.Offset < l.PreloadEnds[r.Partition]) {
		// These go before every event, yet in order of time, since a key may have moved to another partition.
		return 2*beforeAll + e.MergeTimeMs()
	}
	return e.MergeTimeMs()
}

// Prefetch implements stream.Logic.
func (l *Logic) Prefetch(e *Entry, cache stream.Cache) {
	if l.IsKeyedTable(e.Side) {
		if id := rowOf(e); id != nil {
			prefetchRow(cache, placeAt(e.Side, afterAll), id)
		}
	}
	if e.Fault != nil || e.Key == nil {
		return
	}
	for _, side := range spec.Sides {
		if l.IsTable(side) {
			timed.Peek(cache, l.tableRoot(side, e.Key), placeAt(side, e.TimeMs))
		} else {
			l.records[side].Prefetch(cache, e.Key, e.TimeMs-l.Reach(side).Milliseconds())
		}
	}
}

// Step implements stream.Logic.
func (l *Logic) Step(e *Entry, tx stream.Tx) {
	r := e.Record
	switch {
	case l.Owners > 0 && !r.Forwarded:
		l.route(e, tx)
		return
	case e.elsewhere:
		l.applyAndJoinRow(e, tx)
		return
	case !l.ledger.Progress.isOf(e):
		l.ledger.Progress = progress{}
	}
	l.ledger.StreamTimeMs = max(l.ledger.StreamTimeMs, l.streamClockMs(e))
	figures := &l.ledger.Sides[e.Side]
	switch {
	case l.IsKeyedTable(e.Side):
		l.stepKeyedTable(e, tx)
	case e.Fault != nil:
		l.setAside(tx, e, e.Fault)
	case r.Value == nil && !l.IsTable(e.Side):
		figures.Skipped++
	case e.Key == nil:
		l.stepKeyless(e, tx)
	case l.IsTable(e.Side):
		l.stepTable(e, tx)
	case l.Kind == spec.StreamStream:
		l.stepWindowed(e, tx)
	default:
		l.stepLookup(e, tx)
	}
	l.noteRead(e, tx.NowMs())
	l.ledger.Progress = progress{}
}

// streamClockMs is how far a record moves the stream's time. As in Kafka Streams, one without a value moves that of a stream-stream join alone.
func (l *Logic) streamClockMs(e *Entry) int64 {
	if l.IsTable(e.Side) || e.Record.Value == nil && l.Kind != spec.StreamStream {
		return beforeAll
	}
	return e.clockMs
}

// noteRead counts a record, and notes what it shows about its producer, and which settings its time depends on.
func (l *Logic) noteRead(e *Entry, nowMs int64) {
	r, evidence, in := e.Record, &l.ledger.Evidence, &l.Inputs[e.Side]
	l.ledger.Sides[e.Side].Read++
	l.ledger.ReadAtMs = nowMs
	evidence.Read(e.Side, e.Key)
	if l.Copartitioned() && l.Partitions > 1 && len(e.Key) > 0 {
		evidence.Place(e.Side, e.Key, r.Partition, l.Partitions)
	}
	if e.fromFuture() && l.MeasuresTime(e.Side) {
		evidence.FromFuture(e.Side, r, e.Key, e.TimeMs, nowMs)
	}
	if in.TimeFormat != "" && e.TimeMs != beforeAll {
		l.ledger.TimeRules[e.Side].Format = in.TimeFormat
	}
	if e.local && e.TimeMs != beforeAll {
		l.ledger.TimeRules[e.Side].Zone = in.TimeZone.String()
	}
}

func (l *Logic) stepKeyless(e *Entry, tx stream.Tx) {
	l.ledger.Evidence.Sides[e.Side].Keyless++
	if l.IsTable(e.Side) || !l.Preserves(e.Side) {
		l.ledger.Sides[e.Side].Skipped++
		return
	}
	it := l.newItem(e)
	l.expire(tx, l.resultKey(e), &it)
}

// newItem counts a stream's record as waiting.
func (l *Logic) newItem(e *Entry) timed.Item {
	l.ledger.LastArrival++
	l.ledger.Sides[e.Side].Waiting++
	place := timed.Place{Lane: int(e.Side), TimeMs: e.TimeMs, Key: e.Key, Seq: l.ledger.LastArrival}
	return timed.Item{Place: place, Number: e.Record.TimeMs, Value: e.Record.Value, HeldBack: e.Record.IsMarked(stream.HeaderHeldBack)}
}

func (l *Logic) resultKey(e *Entry) []byte {
	if l.Kind == spec.StreamGlobal {
		return e.Record.Key // the lookup key is the table's
	}
	return e.Key
}

// decide moves a stream's record to another figure.
func (l *Logic) decide(it *timed.Item, to timed.Mark) {
	if it.Mark == to {
		return
	}
	figures, evidence := &l.ledger.Sides[it.Lane], &l.ledger.Evidence.Sides[it.Lane]
	*figures.of(it.Mark)--
	*figures.of(to)++
	if it.Mark == expired { // a partner came after all
		evidence.Expired = max(0, evidence.Expired-1)
	}
	if it.Mark = to; to == matched {
		evidence.Matched++
	} else if to == expired {
		evidence.Expired++
	}
}

// expire gives up on a record's partner.
func (l *Logic) expire(tx stream.Tx, key []byte, it *timed.Item) {
	if it.Mark == waiting && l.Preserves(sideOf(it)) {
		l.emitResult(tx, key, it, nil)
	}
	l.emitUnmatched(tx, key, it)
	l.decide(it, expired)
}

// Expire implements stream.Logic.
func (l *Logic) Expire(tx stream.Tx, quiet time.Duration) {
	if l.Idle > 0 && quiet >= l.Idle {
		l.release(tx, tx.NowMs())
	}
	for _, side := range spec.Sides {
		l.sweep(tx, side)
	}
}

// Flush implements stream.Logic.
func (l *Logic) Flush(stream.Tx) ([]byte, error) { return json.Marshal(l.ledger) }
