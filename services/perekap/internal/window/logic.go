package window

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/timed"
	"github.com/rekap/rekap/pkg/event"
)

// Logic summarizes the devices of one partition.
type Logic struct {
	*Settings
	partition int32
	ledger    Ledger

	// changed are the windows whose summaries go out with the next commit.
	changed []*window
	// timers has one for each window, by which its state is freed.
	timers *timed.Timers
	key    []byte
}

// Reading is a decoded record.
type Reading struct {
	record *stream.Record
	// retraction is set instead of an event.
	retraction *stream.Retraction
	// fault is set if the record is invalid.
	fault error
	// parsed means that the event has all its fields, so that other rules might count it.
	parsed   bool
	event    event.Event
	window   int64
	id       eventID
	owner    int32
	heldBack bool
}

// New returns the logic of one task.
func New(settings *Settings, partition int32) *Logic {
	l := &Logic{Settings: settings, partition: partition}
	l.timers = timed.NewTimers(&l.ledger.Trees, timersRoot, 0, l.prefetchSweep)
	return l
}

// Format is that of a summary's state. Devices and windows of version 1 are valid in version 2; Open migrates the rest.
func Format() stream.Format { return stream.Format{Kind: "summary", Version: 2} }

// Format implements stream.Logic.
func (*Logic) Format() stream.Format { return Format() }

// Resume implements stream.Logic.
func (l *Logic) Resume(saved []byte) (err error) {
	l.ledger, err = l.ReadLedger(saved)
	l.ledger.Rules = l.rules()
	if l.ledger.SteppedIn != l.EventsID {
		l.ledger.SteppedIn, l.ledger.Stepped = l.EventsID, nil
	}
	return err
}

// Decode implements stream.Logic.
func (l *Logic) Decode(input int, r *stream.Record, now time.Time, v *Reading) int64 {
	*v = Reading{record: r, heldBack: isHeldBack(r)}
	if input == InputRepartition {
		if v.retraction = r.Retraction(); v.retraction != nil {
			return r.TimeMs
		}
	}
	v.event, v.fault = event.Parse(r.Text())
	v.parsed = v.fault == nil
	if v.parsed {
		v.fault = v.event.Validate(l.Valid, now)
	}
	if v.fault == nil && r.Size() > 2*event.MaxBytes {
		v.fault = fmt.Errorf("the record's key and headers bring it to %d bytes; the limit is %d", r.Size(), 2*event.MaxBytes)
	}
	if v.fault == nil {
		l.place(v)
	}
	return v.record.TimeMs
}

func (s *Settings) place(v *Reading) {
	v.window = s.number(v.event.OccurredAt.UnixMilli())
	v.id = idOf(&v.event)
	v.owner = s.Owner(v.event.Device)
}

// arrival is the record's timestamp or, if that cannot be believed, the present.
func (v *Reading) arrival(nowMs int64) (timeMs int64, believed bool) {
	if v.record.TimeMs < 0 || v.record.TimeMs > nowMs+stream.MaxClockLeadMs {
		return nowMs, false
	}
	return v.record.TimeMs, true
}

func (s *Settings) isAhead(v *Reading, arrivedMs int64) bool {
	return v.event.OccurredAt.UnixMilli() > arrivedMs+s.Grace.Milliseconds()
}

func isHeldBack(r *stream.Record) bool {
	mark, marked := r.Header(stream.HeaderHeldBack)
	return len(r.Key) == 0 || marked && string(mark) != "false" && string(mark) != "0"
}

// Prefetch implements stream.Logic.
func (l *Logic) Prefetch(v *Reading, cache stream.Cache) {
	if v.fault != nil || v.retraction != nil || v.owner != l.partition {
		return
	}
	d := stream.Peek[*device](cache, l.deviceKey(v.event.Device), decodeDevice)
	if d == nil {
		return
	}
	if w := l.peekWindow(cache, d, v.window); w != nil {
		l.prefetchIDs(cache, w, maxPrefetchedChunks)
		return
	}
	if d.mayHaveRetired(v.window) {
		cache.Peek(l.retiredKey(d.id, v.window), decodeBitmap)
	}
}

// Step implements stream.Logic.
func (l *Logic) Step(v *Reading, tx stream.Tx) {
	if v.retraction != nil {
		l.retract(tx, v.retraction)
		return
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
	switch {
	case v.fault != nil:
		l.setAside(tx, v, stream.ReasonInvalid, v.fault.Error())
	case v.owner != l.partition:
		tx.Forward(v.owner, v.record, arrivedMs)
		return // only the owner books it
	default:
		l.judge(tx, v, arrivedMs)
		l.ledger.noteStepped(v.record)
	}
	l.ledger.Books.Read++
}

// judge decides what becomes of a valid event of one of this task's devices.
func (l *Logic) judge(tx stream.Tx, v *Reading, arrivedMs int64) {
	d := l.loadDevice(tx, v.event.Device)
	w, retired := l.loadWithIDs(tx, d, v)
	occurredMs, ahead := v.event.OccurredAt.UnixMilli(), l.isAhead(v, arrivedMs)
	clockMs, hasClock := d.clock(v.record.Partition)
	late := !v.heldBack && hasClock && l.endMs(v.window)+l.Grace.Milliseconds() <= clockMs
	first, repeated := w.find(v.id.digest)

	deviceChanged := false
	switch {
	case retired:
		l.setAside(tx, v, stream.ReasonRetired, fmt.Sprintf("window %s is past the horizon of %s, and its ids are forgotten",
			formatMs(l.startMs(v.window)), l.Horizon))
	case repeated && (first.sameContent(v.id) || w.hasDistinct(&v.event)):
		l.ledger.Books.Duplicate++
	case repeated:
		l.setAside(tx, v, stream.ReasonConflict, fmt.Sprintf("window %s has counted the id %q with another time or temperature",
			formatMs(l.startMs(v.window)), v.event.ID))
	case late && !l.AmendLate:
		l.setAside(tx, v, stream.ReasonLate, l.lateDetail(v, clockMs))
	default:
		nowMs := max(arrivedMs, l.ledger.TimeMs)
		l.renewSuperseded(tx, d, v.window, ahead, nowMs)
		isNew := w == nil
		if isNew {
			w = &window{device: d.id, number: v.window}
		}
		l.count(tx, v, w, nowMs)
		deviceChanged = d.offer(w, ahead)
		if w.number == d.latestNumber {
			l.embed(tx, d, w, isNew)
		} else {
			l.saveWindow(tx, d, w)
		}
		switch {
		case ahead:
			l.ledger.FastClocks.note(w.device, occurredMs-arrivedMs, arrivedMs)
		case late && hasJumpedBack(occurredMs, clockMs):
			l.ledger.JumpedClocks.note(w.device, occurredMs-clockMs, arrivedMs)
		case !v.heldBack && arrivedMs-occurredMs <= l.Grace.Milliseconds(): // the clock has been set
			l.ledger.FastClocks.forget(w.device)
			l.ledger.JumpedClocks.forget(w.device)
		}
	}
	// A repeat moves the clock too. Otherwise the clock would depend on which partition's copy came first.
	if moveClock(d, v, ahead) || deviceChanged {
		l.saveDevice(tx, d)
	}
}

func moveClock(d *device, v *Reading, ahead bool) (moved bool) {
	clockMs, hasClock := d.clock(v.record.Partition)
	if moved = !v.heldBack && !ahead && (!hasClock || v.event.OccurredAt.UnixMilli() > clockMs); moved {
		d.setClock(v.record.Partition, v.event.OccurredAt.UnixMilli())
	}
	return moved
}

// loadWithIDs returns an event's window, which may be nil. Retired means that no ids are left to test it against.
func (l *Logic) loadWithIDs(state stream.View, d *device, v *Reading) (w *window, retired bool) {
	switch w = l.loadOrReopen(state, d, v.window); {
	case w == nil:
		return nil, l.wasRetired(state, d, v.window)
	case l.isRetired(d, w, l.ledger.TimeMs), w.forgotten > 0 && !v.event.OccurredAt.After(w.forgottenUntil):
		return w, true
	default:
		l.indexIDs(state, w)
		return w, false
	}
}

// count adds the event to its window, which the caller saves.
func (l *Logic) count(tx stream.Tx, v *Reading, w *window, nowMs int64) {
	if w.count == 0 || nowMs > w.timerMs+l.sweepSlackMs() {
		l.setTimer(tx, w, nowMs)
	}
	w.arrivalMs = max(w.arrivalMs, nowMs)
	w.lastReading.note(&w.totals, &v.event)
	w.add(&v.event)
	w.noteOrigin(v.record.Origin())
	if full := w.remember(v.id); full != nil {
		tx.Put(l.chunkKey(w, w.sealedChunks()-1), full)
	}
	if !w.changed {
		w.changed = true
		l.changed = append(l.changed, w)
	}
	l.ledger.Books.Counted++
}

func (l *Logic) setAside(tx stream.Tx, v *Reading, reason, detail string) {
	out := stream.SetAside(v.record, v.record.Origin(), l.SetAsideTopic, reason, detail)
	if event.ValidateDevice(v.event.Device) == nil {
		out.Headers = append(out.Headers, stream.Header{Key: stream.HeaderDevice, Value: []byte(v.event.Device)})
	}
	tx.Emit(out)
	l.ledger.Books.SetAside[reason]++
}

// Flush implements stream.Logic. It emits one summary for each window that changed.
func (l *Logic) Flush(tx stream.Tx) ([]byte, error) {
	for _, w := range l.changed {
		w.changed = false
		tx.Emit(l.summaryRecord(l.summary(w.device, w.number, &w.totals)))
	}
	l.changed = nil
	return json.Marshal(l.ledger)
}

func (s *Settings) summaryRecord(summary event.Summary) stream.Record {
	const usualSummaryBytes = 256
	buf := append(make([]byte, 0, usualSummaryBytes), summary.Device...)
	if s.Flat {
		buf = summary.AppendFlatJSON(buf)
	} else {
		buf = summary.AppendJSON(buf)
	}
	return stream.Record{Topic: s.SummaryTopic, Partition: stream.ByKey, Key: buf[:len(summary.Device)], Value: buf[len(summary.Device):]}
}

func formatMs(ms int64) string { return time.UnixMilli(ms).UTC().Format(time.RFC3339) }
