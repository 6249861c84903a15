package window

import (
	"errors"
	"fmt"
	"math/bits"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/pkg/event"
	"github.com/rekap/rekap/services/perekap/internal/measure"
)

// builtIn is the definition of the temperature job, whose keys are devices.
type builtIn struct{ *Settings }

func (b builtIn) newReader() func(*stream.Record, time.Time, *Event) { return b.read }

func (b builtIn) read(r *stream.Record, now time.Time, v *Event) {
	reading, err := event.Parse(r.Text())
	v.key, v.at, v.name, v.temperature = reading.Device, reading.OccurredAt, reading.ID, reading.Temperature
	v.id, v.heldBack, v.fault = idOf(&reading), v.heldBack || len(r.Key) == 0, err
	if err != nil && serde.IsFramed(r.Text()) {
		v.fault = errFramed
	}
	if err != nil {
		return
	}
	if v.fault = reading.Validate(b.Valid, now); v.fault == nil && r.Size() > 2*event.MaxBytes {
		v.fault = fmt.Errorf("the record's key and headers bring it to %d bytes; the limit is %d", r.Size(), 2*event.MaxBytes)
	}
	v.hasWindow = v.fault == nil || event.ValidateDevice(v.key) == nil
}

var errFramed = errors.New("the event has Schema Registry's framing, and the built-in job reads plain JSON; write that, " +
	"or summarize the topic with a file of your own (--summary) and --schema-registry")

func idOf(e *event.Event) eventID {
	return eventID{digestOf(e.ID), fingerprintOf(hashOfTime(e.OccurredAt) + uint64(e.Temperature))}
}

func hashOfTime(at time.Time) uint64 {
	return measure.Mix(uint64(at.Unix())*1e9 + uint64(at.Nanosecond()))
}

// hasDistinct reports whether a reading in conflict has been counted under its distinct id.
func (w *window) hasDistinct(v *Event) bool {
	reading := event.Event{ID: v.name, OccurredAt: v.at, Device: v.key, Temperature: v.temperature}
	_, found := w.find(digestOf(reading.DistinctID()))
	return found
}

func (builtIn) newFigures() figures { return new(temperatures) }

func summaryOf(device string, start time.Time, t *totals) event.Summary {
	s := event.Summary{Device: device, WindowStart: start, Count: t.count, LastEventAt: start}
	if f, ok := t.figures.(*temperatures); ok && t.count > 0 {
		s.Mean, s.Min, s.Max, s.LastEventAt = f.mean(t.count), f.min.Round(), f.max.Round(), t.lastEventAt
	}
	return s
}

func (builtIn) row(device string, start, _ time.Time, t *totals) summary.Row {
	return summary.BuiltInRow(new(summaryOf(device, start, t)))
}

func (b builtIn) record(device string, start, _ time.Time, t *totals) stream.Record {
	const usualSummaryBytes = 256
	s, buf, countField := summaryOf(device, start, t), append(make([]byte, 0, usualSummaryBytes), device...), "data.jumlah"
	if b.Flat {
		buf, countField = s.AppendFlatJSON(buf), "jumlah"
	} else {
		buf = s.AppendJSON(buf)
	}
	return stream.Record{
		Topic: b.SummaryTopic, Partition: stream.ByKey, Key: buf[:len(device)], Value: buf[len(device):],
		Headers: stream.ResultHeaders(t.count, countField, true),
	}
}

// temperatures are the built-in job's figures.
type temperatures struct {
	// The sum has 128 bits, which no count and no valid range can overflow.
	sumHigh, sumLow uint64
	min, max        event.Temperature
	// last is that of the newest event, or the highest of several with that time. State of version 1 lacks it until a newer event comes.
	last    event.Temperature
	hasLast bool
}

func (f *temperatures) add(v *Event, before *totals) {
	if before.count == 0 {
		f.min, f.max = v.temperature, v.temperature
	}
	var carry uint64
	f.sumLow, carry = bits.Add64(f.sumLow, uint64(v.temperature), 0)
	f.sumHigh += uint64(v.temperature>>63) + carry
	f.min, f.max = min(f.min, v.temperature), max(f.max, v.temperature)
	if order := v.at.Compare(before.lastEventAt); before.count == 0 || order > 0 || order == 0 && f.hasLast && v.temperature > f.last {
		f.last, f.hasLast = v.temperature, true
	}
}

// mean divides toward zero. A half hundredth is a whole number of millionths, so
// what that drops cannot change the rounding.
func (f *temperatures) mean(count int64) event.Temperature {
	high, low, sign := f.sumHigh, f.sumLow, event.Temperature(1)
	if int64(high) < 0 {
		var borrow uint64
		low, borrow = bits.Sub64(0, low, 0)
		high, sign = -high-borrow, -1
	}
	if high >= uint64(count) {
		return 0 // the state is damaged, and Div64 would panic
	}
	quotient, _ := bits.Div64(high, low, uint64(count))
	return (sign * event.Temperature(quotient)).Round()
}

func (f *temperatures) form() form {
	if f.hasLast {
		return temperaturesWithLastForm
	}
	return temperaturesForm
}

func (*temperatures) size() (encoded, memory int) { return 24, 48 }

func (f *temperatures) pack(buf []byte) []byte {
	if buf = stream.PackInts(buf, int64(f.sumHigh), int64(f.sumLow), int64(f.min), int64(f.max)); f.hasLast {
		buf = stream.PackInts(buf, int64(f.last))
	}
	return buf
}

func unpackTemperatures(u *stream.Unpacker, hasLast bool) *temperatures {
	f := &temperatures{sumHigh: uint64(u.Int()), sumLow: uint64(u.Int()), min: event.Temperature(u.Int()), max: event.Temperature(u.Int()), hasLast: hasLast}
	if hasLast {
		f.last = event.Temperature(u.Int())
	}
	return f
}
