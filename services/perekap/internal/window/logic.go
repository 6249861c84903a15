package window

import (
	"encoding/json"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/timed"
	"github.com/rekap/rekap/pkg/event"
)

// Logic summarizes the keys of one partition.
type Logic struct {
	*Settings
	partition int32
	ledger    Ledger
	read      func(*stream.Record, time.Time, *Event)

	// changed are the windows whose results go out with the next commit.
	changed []*window
	// timers has one for each window, by which its state is freed, and idTimers one for each id that is kept apart.
	timers, idTimers *timed.Timers
	// A window that is yet to be written waits in one of these: for the origins to pass its end, or for its backfill to pause.
	ending, pausing *timed.Timers

	// These are buffers.
	stateKey []byte
	targets  []target
	extract  stream.Record
}

// New returns the logic of one task.
func New(settings *Settings, partition int32) *Logic {
	l := &Logic{Settings: settings, partition: partition, read: settings.definition().newReader()}
	trees := &l.ledger.Trees
	l.timers, l.idTimers = timed.NewTimers(trees, timersRoot, 0, l.prefetchSweep), timed.NewTimers(trees, idTimersRoot, 0, prefetchLoneID)
	l.ending, l.pausing = timed.NewTimers(trees, endingRoot, 0, l.prefetchWindow), timed.NewTimers(trees, pausingRoot, 0, l.prefetchWindow)
	return l
}

// Format is that of a summary's state. Keys and windows of version 1 are valid in version 2; Open migrates the rest.
func Format() stream.Format { return stream.Format{Kind: "summary", Version: 2} }

// Format implements stream.Logic.
func (*Logic) Format() stream.Format { return Format() }

// Resume implements stream.Logic.
func (l *Logic) Resume(saved []byte) (err error) {
	l.ledger, err = l.ReadLedger(saved)
	l.ledger.Rules = l.rules()
	if l.declared != nil {
		l.ledger.noteHorizon(l.Horizon.Milliseconds())
	}
	if l.ledger.SteppedIn != l.EventsID {
		l.ledger.SteppedIn, l.ledger.Stepped = l.EventsID, nil
	}
	return err
}

// Ledger is the task's, as it stands.
func (l *Logic) Ledger() Ledger { return l.ledger }

// Prefetch implements stream.Logic.
func (l *Logic) Prefetch(v *Event, cache stream.Cache) {
	if v.fault != nil || !v.hasWindow || v.owner != l.partition {
		return
	}
	if l.keepsIDApart(v) {
		cache.Peek(l.loneIDKey(v), decodeLoneID)
	}
	if k := stream.Peek[*keyState](cache, l.keyStateKey(v.key), decodeKeyState); k != nil {
		l.prefetchTargets(cache, k, v)
	}
}

// Step implements stream.Logic.
func (l *Logic) Step(v *Event, tx stream.Tx) {
	if v.command != nil {
		l.obey(tx, v.command)
		return
	}
	if l.final {
		l.writeDue(tx)
	}
	arrivedMs, believed := v.arrival(tx.NowMs())
	if believed {
		l.ledger.TimeMs = max(l.ledger.TimeMs, arrivedMs)
	}
	if l.ledger.AwaitsFirst && !v.record.Forwarded {
		if l.ledger.AwaitsFirst = false; v.record.Offset > 0 {
			l.ledger.FirstSeenMs = arrivedMs
		}
	}
	if l.declared != nil && !v.record.Forwarded {
		l.ledger.Evidence.note(l.declared, v)
		l.ledger.UsesRegistry = l.ledger.UsesRegistry || v.isObject && l.declared.needsRegistry(v.record)
	}
	switch {
	case v.fault != nil:
		l.setAside(tx, v, stream.ReasonInvalid, v.fault.Error())
	case v.filtered:
		l.ledger.Books.Filtered++
	case v.owner != l.partition:
		l.forward(tx, v, arrivedMs)
		return // only the owner books it
	default:
		l.judge(tx, v, arrivedMs, believed)
		if v.record.Partition >= 0 { // a restored record has no place in the input
			l.ledger.noteStepped(v.record)
		}
	}
	l.ledger.Books.Read++
}

func (l *Logic) obey(tx stream.Tx, c *command) {
	if c.retraction != nil {
		l.retract(tx, c.retraction)
	} else if l.final {
		l.writeEnded(tx, c.closeMs)
	}
}

// timeMs is the time by which the task frees state. With a frontier, a fast origin cannot retire the windows of a slow one.
func (l *Logic) timeMs(tx stream.Tx) int64 {
	if l.declared == nil {
		return l.ledger.TimeMs
	}
	return min(l.ledger.TimeMs, tx.Frontier().ArrivalMs)
}

func (l *Logic) setAside(tx stream.Tx, v *Event, reason, detail string) {
	record := v.record
	if v.isExtract {
		record, detail = &stream.Record{Headers: record.Headers}, detail+extractDetail
	}
	out := stream.SetAside(record, v.record.Origin(), l.SetAsideTopic, reason, detail)
	if l.declared == nil && event.ValidateDevice(v.key) == nil {
		out.Headers = append(out.Headers, stream.Header{Key: stream.HeaderDevice, Value: []byte(v.key)})
	}
	tx.Emit(out)
	l.ledger.Books.SetAside[reason]++
}

// publish has a window's result go out with the next commit.
func (l *Logic) publish(w *window) {
	if !w.changed {
		w.changed = true
		l.changed = append(l.changed, w)
	}
}

// Flush implements stream.Logic. It emits one result for each window that changed.
func (l *Logic) Flush(tx stream.Tx) ([]byte, error) {
	for _, w := range l.changed {
		if w.changed {
			w.changed, w.isNew = false, false
			tx.Emit(l.record(w.key, w.number, &w.totals))
		}
	}
	l.changed = nil
	return json.Marshal(l.ledger)
}

func formatMs(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.RFC3339) }
