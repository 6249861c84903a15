package window

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/pkg/event"
)

// Logic summarizes the devices of one partition.
type Logic struct {
	*Settings
	partition int32
	ledger    Ledger

	// changed are the windows whose summaries go out with the next commit.
	changed []*window
	// swept is the work done in this call of Expire, over all its misses.
	swept int
	key   []byte
}

// Reading is a decoded record.
type Reading struct {
	record *stream.Record
	// fault is set if the record is invalid.
	fault error
	// parsed means that the event has all its fields, so that other rules might count it.
	parsed   bool
	event    event.Event
	origin   stream.Origin
	window   int64
	id       eventID
	owner    int32
	heldBack bool
}

// New returns the logic of one task.
func New(settings *Settings, partition int32) *Logic {
	return &Logic{Settings: settings, partition: partition}
}

// Format is that of a summary's state. Version 2 only adds to the values of version 1, which it reads as they are.
func Format() stream.Format { return stream.Format{Kind: "summary", Version: 2} }

// Format implements stream.Logic.
func (*Logic) Format() stream.Format { return Format() }

// Resume implements stream.Logic.
func (l *Logic) Resume(saved []byte) (err error) {
	l.ledger, err = l.ReadLedger(saved)
	l.ledger.Rules = l.rules()
	return err
}

// Decode implements stream.Logic.
func (l *Logic) Decode(input int, r *stream.Record, now time.Time, v *Reading) int64 {
	*v = Reading{record: r, origin: r.Origin(), heldBack: isHeldBack(r)}
	if input == InputRepartition {
		if origin, ok := r.ForwardedOrigin(); ok {
			v.origin = origin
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
	return v.origin.TimeMs
}

func (s *Settings) place(v *Reading) {
	v.window = s.number(v.event.OccurredAt.UnixMilli())
	v.id = idOf(&v.event)
	v.owner = s.Owner(v.event.Device)
}

// arrival is the record's timestamp or, if that cannot be believed, the present.
func (v *Reading) arrival(nowMs int64) (timeMs int64, believed bool) {
	if v.origin.TimeMs < 0 || v.origin.TimeMs > nowMs+stream.MaxClockLeadMs {
		return nowMs, false
	}
	return v.origin.TimeMs, true
}

func (s *Settings) isAhead(v *Reading, arrivedMs int64) bool {
	return v.event.OccurredAt.UnixMilli() > arrivedMs+s.Grace.Milliseconds()
}

func isHeldBack(r *stream.Record) bool {
	mark, marked := r.Header(stream.HeaderHeldBack)
	return len(r.Key) == 0 || marked && string(mark) != "false" && string(mark) != "0"
}

// Prefetch implements stream.Logic.
func (l *Logic) Prefetch(v *Reading, state stream.View) {
	if v.fault != nil || v.owner != l.partition {
		return
	}
	d, w, err := l.load(state, v.event.Device, v.window)
	switch {
	case err != nil:
	case w == nil:
		_, _ = l.wasRetired(state, d, v.event.Device, v.window)
		_, _ = l.loadSuperseded(state, d, v, l.isAhead(v, v.origin.TimeMs), max(v.origin.TimeMs, l.ledger.TimeMs))
	case w.sealedChunks() <= maxPrefetchedChunks:
		_ = l.loadIDs(state, w)
	}
}

// Step implements stream.Logic.
func (l *Logic) Step(v *Reading, tx stream.Tx) error {
	arrivedMs, believed := v.arrival(tx.NowMs())
	if believed {
		l.ledger.TimeMs = max(l.ledger.TimeMs, arrivedMs)
	}
	if l.ledger.AwaitsFirst && v.record.Topic != l.RepartitionTopic {
		if l.ledger.AwaitsFirst = false; v.record.Offset > 0 {
			l.ledger.FirstSeenMs = arrivedMs
		}
	}
	switch {
	case v.fault != nil:
		l.setAside(tx, v, stream.ReasonInvalid, v.fault.Error())
	case v.owner != l.partition:
		tx.Emit(stream.Forward(v.record, v.origin, l.RepartitionTopic, v.owner))
		return nil // only the owner books it
	default:
		if err := l.judge(tx, v, arrivedMs); err != nil {
			return err
		}
	}
	l.ledger.Books.Read++
	return nil
}

// judge decides what becomes of a valid event of one of this task's devices.
func (l *Logic) judge(tx stream.Tx, v *Reading, arrivedMs int64) error {
	d, w, retired, err := l.loadWithIDs(tx, v)
	if err != nil {
		return err
	}
	if d == nil {
		d = new(device)
	}
	occurredMs, ahead := v.event.OccurredAt.UnixMilli(), l.isAhead(v, arrivedMs)
	clockMs, hasClock := d.clock(v.origin.Partition)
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
		if err := l.renewSuperseded(tx, d, v, ahead, nowMs); err != nil {
			return err
		}
		if w, err = l.count(tx, v, w, nowMs); err != nil {
			return err
		}
		deviceChanged = d.offer(w, ahead)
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
	if !v.heldBack && !ahead && (!hasClock || occurredMs > clockMs) {
		d.setClock(v.origin.Partition, occurredMs)
		deviceChanged = true
	}
	if deviceChanged {
		tx.Put(l.deviceKey(v.event.Device), d)
	}
	return nil
}

// loadWithIDs returns an event's device and window, which may be nil. Retired means that no ids are left to test it against.
func (l *Logic) loadWithIDs(state stream.View, v *Reading) (d *device, w *window, retired bool, err error) {
	if d, w, err = l.load(state, v.event.Device, v.window); err != nil {
		return nil, nil, false, err
	}
	if w == nil {
		w = d.reopen(v.event.Device, v.window)
	}
	switch {
	case w == nil:
		retired, err = l.wasRetired(state, d, v.event.Device, v.window)
	case l.isRetired(d, w, l.ledger.TimeMs), w.forgotten > 0 && !v.event.OccurredAt.After(w.forgottenUntil):
		retired = true
	default:
		err = l.loadIDs(state, w)
	}
	return d, w, retired, err
}

// count adds the event to its window, which is nil if the event is the first.
func (l *Logic) count(tx stream.Tx, v *Reading, w *window, nowMs int64) (*window, error) {
	isNew := w == nil
	if isNew {
		w = &window{device: strings.Clone(v.event.Device), number: v.window}
	}
	if isNew || nowMs > w.queuedMs+l.sweepSlackMs() {
		if err := l.enqueue(tx, w, nowMs); err != nil {
			return nil, err
		}
	}
	w.arrivalMs = max(w.arrivalMs, nowMs)
	w.add(&v.event)
	w.noteOrigin(v.origin)
	if full := w.remember(v.id); full != nil {
		tx.Put(l.chunkKey(w, w.sealedChunks()-1), full)
	}
	if !w.changed {
		w.changed = true
		l.changed = append(l.changed, w)
		tx.Put(l.windowKey(w.device, w.number), w)
	}
	l.ledger.Books.Counted++
	return w, nil
}

// load asks for both before it gives up, so that one fetch brings both.
func (l *Logic) load(state stream.View, deviceID string, number int64) (*device, *window, error) {
	d, deviceErr := stream.Load[*device](state, l.deviceKey(deviceID), decodeDevice)
	w, err := stream.Load[*window](state, l.windowKey(deviceID, number), decodeWindow)
	if deviceErr != nil {
		err = deviceErr
	}
	return d, w, err
}

func (l *Logic) setAside(tx stream.Tx, v *Reading, reason, detail string) {
	out := stream.SetAside(v.record, v.origin, l.SetAsideTopic, reason, detail)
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
