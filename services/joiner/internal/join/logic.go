// Package join is every kind of join, as pure logic for the stream runtime. Its results are those of Kafka Streams.
package join

import (
	"encoding/json"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/joiner/internal/diagnose"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// One record's work is cut by a commit after this many steps, or this many bytes of them.
const (
	maxSteps     = 5000
	maxStepBytes = 4 << 20
)

// Logic joins one task's records. Its inputs are numbered as the sides are.
type Logic struct {
	*Settings
	decoder *Decoder
	ledger  *Ledger
	sample  diagnose.Sample
	// waiting and kept are by side.
	waiting, kept [2]queue
	// steps and stepBytes are the work done for this record, or this call of Expire, since the last commit.
	steps, stepBytes int
	root             []byte
}

// New returns the logic of one task.
func New(settings *Settings) *Logic {
	return &Logic{Settings: settings, decoder: NewDecoder(settings.Join), waiting: newQueues('w'), kept: newQueues('x')}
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

// Decode implements stream.Logic.
func (l *Logic) Decode(input int, r *stream.Record, now time.Time, e *Entry) int64 {
	*e = l.decoder.Decode(spec.Side(input), r, now)
	if e.Side == spec.Right && (l.Kind == spec.StreamGlobal || r.Offset < l.PreloadEnds[r.Partition]) {
		// These go before every event, yet in order of time, since a key may have moved to another partition.
		return 2*beforeAll + e.MergeTimeMs()
	}
	return e.MergeTimeMs()
}

// Prefetch implements stream.Logic.
func (l *Logic) Prefetch(e *Entry, state stream.View) {
	if l.IsKeyedTable(e.Side) {
		if id := rowOf(e); id != nil {
			l.prefetchRow(state, place{side: e.Side, timeMs: afterAll}, id)
		}
	}
	if e.Fault != nil || e.Key == nil {
		return
	}
	partners := place{side: e.Side.Other(), timeMs: e.TimeMs}
	if l.IsKeyedTable(spec.Left) || l.IsKeyedTable(spec.Right) {
		_, _ = find(state, rowsRoot(e.Key), partners)
	}
	_, _ = find(state, l.keyRoot(e.Key), partners)
}

// keyRoot lasts until it is called again.
func (l *Logic) keyRoot(key []byte) []byte {
	l.root = keyRoot(l.root, key)
	return l.root
}

// Step implements stream.Logic.
func (l *Logic) Step(e *Entry, tx stream.Tx) (err error) {
	r, p := e.Record, &l.ledger.Progress
	if p.Phase == notStarted || p.Side != e.Side || p.Partition != r.Partition || p.Offset != r.Offset {
		*p = progress{Side: e.Side, Partition: r.Partition, Offset: r.Offset}
	}
	// As in Kafka Streams, a record without a value moves the time of a stream-stream join alone.
	if !l.IsTable(e.Side) && (r.Value != nil || l.Kind == spec.StreamStream) {
		l.ledger.StreamTimeMs = max(l.ledger.StreamTimeMs, e.clockMs)
	}
	figures := &l.ledger.Sides[e.Side]
	switch {
	case l.IsKeyedTable(e.Side):
		err = l.stepKeyedTable(e, tx)
	case e.Fault != nil:
		l.setAside(tx, e, e.Fault)
	case r.Value == nil && !l.IsTable(e.Side):
		figures.Skipped++
	case e.Key == nil:
		l.stepKeyless(e, tx)
	case l.IsTable(e.Side):
		err = l.stepTable(e, tx)
	case l.Kind == spec.StreamStream:
		err = l.stepWindowed(e, tx)
	default:
		err = l.stepLookup(e, tx)
	}
	if err != nil {
		return err
	}
	figures.Read++
	l.noteRead(e, tx.NowMs())
	*p, l.steps, l.stepBytes = progress{}, 0, 0
	return nil
}

// noteRead records what a record shows about its producer, and which settings its time depends on.
func (l *Logic) noteRead(e *Entry, nowMs int64) {
	r, evidence, in := e.Record, &l.ledger.Evidence, &l.Inputs[e.Side]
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

// newItem books a stream's record as waiting.
func (l *Logic) newItem(e *Entry) item {
	l.ledger.LastArrival++
	l.ledger.Sides[e.Side].Waiting++
	return item{place: l.nextPlace(e, 0), number: e.Record.TimeMs, value: e.Record.Value}
}

// nextPlace is where an entry goes in its key's tree, if it is that many arrivals after the last.
func (l *Logic) nextPlace(e *Entry, arrivals int64) place {
	return place{side: e.Side, timeMs: e.TimeMs, arrival: l.ledger.LastArrival + arrivals}
}

func (l *Logic) resultKey(e *Entry) []byte {
	if l.Kind == spec.StreamGlobal {
		return e.Record.Key // the lookup key is the table's
	}
	return e.Key
}

// decide moves a stream's record to another figure.
func (l *Logic) decide(it *item, to fate) {
	if it.fate == to {
		return
	}
	figures, evidence := &l.ledger.Sides[it.side], &l.ledger.Evidence.Sides[it.side]
	*figures.books(it.fate)--
	*figures.books(to)++
	if it.fate == expired { // a partner came after all
		evidence.Expired = max(0, evidence.Expired-1)
	}
	if it.fate = to; to == matched {
		evidence.Matched++
	} else if to == expired {
		evidence.Expired++
	}
}

// expire gives up on a record's partner.
func (l *Logic) expire(tx stream.Tx, key []byte, it *item) {
	if it.fate == waiting && l.Preserves(it.side) {
		l.emitResult(tx, key, it, nil)
	}
	l.emitUnmatched(tx, key, it)
	l.decide(it, expired)
}

// spend counts a step of work, and asks for a commit when there has been enough.
func (l *Logic) spend(bytes int) error {
	l.steps++
	if l.stepBytes += bytes; l.steps >= maxSteps || l.stepBytes >= maxStepBytes {
		return stream.ErrMore
	}
	return nil
}

// store and drop change a key's tree, and keep the state's size.
func (l *Logic) store(tx stream.Tx, at cursor, key []byte, it item) {
	if at.isAt(it.place) {
		l.resize(-1, key, at.item())
	}
	l.resize(+1, key, &it)
	at.put(tx, it, &l.ledger.LastNodeID)
}

func (l *Logic) drop(tx stream.Tx, at cursor, key []byte) {
	l.resize(-1, key, at.item())
	at.remove(tx)
}

func (l *Logic) resize(sign int64, key []byte, it *item) {
	l.ledger.StateItems += sign
	l.ledger.StateBytes += sign * int64(len(key)+len(it.value))
}

// Expire implements stream.Logic.
func (l *Logic) Expire(tx stream.Tx, quiet time.Duration) error {
	if l.ledger.Progress.Phase != notStarted { // a crash cut a record short, and it goes on first
		return nil
	}
	if l.Idle > 0 && quiet >= l.Idle {
		if err := l.release(tx, tx.NowMs()); err != nil {
			return err
		}
	}
	for _, side := range spec.Sides {
		if err := l.sweep(tx, side); err != nil {
			return err
		}
	}
	l.steps, l.stepBytes = 0, 0
	return nil
}

// Flush implements stream.Logic.
func (l *Logic) Flush(stream.Tx) ([]byte, error) {
	l.steps, l.stepBytes = 0, 0
	for _, side := range spec.Sides {
		l.waiting[side].letGo()
		l.kept[side].letGo()
	}
	return json.Marshal(l.ledger)
}
