package window

import (
	"math/bits"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/pkg/event"
)

// totals are a window's figures. Adding to them commutes, so order cannot matter.
type totals struct {
	count int64
	// The sum has 128 bits, which no count and no valid range can overflow.
	sumHigh, sumLow uint64
	min, max        event.Temperature
	lastEventAt     time.Time
}

func (t *totals) add(e *event.Event) {
	if t.count == 0 {
		t.min, t.max, t.lastEventAt = e.Temperature, e.Temperature, e.OccurredAt
	}
	t.count++
	var carry uint64
	t.sumLow, carry = bits.Add64(t.sumLow, uint64(e.Temperature), 0)
	t.sumHigh += uint64(e.Temperature>>63) + carry
	t.min, t.max = min(t.min, e.Temperature), max(t.max, e.Temperature)
	if e.OccurredAt.After(t.lastEventAt) {
		t.lastEventAt = e.OccurredAt
	}
}

// mean divides toward zero. A half hundredth is a whole number of millionths, so
// what that drops cannot change the rounding.
func (t *totals) mean() event.Temperature {
	high, low, sign := t.sumHigh, t.sumLow, event.Temperature(1)
	if int64(high) < 0 {
		var borrow uint64
		low, borrow = bits.Sub64(0, low, 0)
		high, sign = -high-borrow, -1
	}
	if high >= uint64(t.count) {
		return 0 // no events, or damaged state; Div64 would panic
	}
	quotient, _ := bits.Div64(high, low, uint64(t.count))
	return (sign * event.Temperature(quotient)).Round()
}

func (s *Settings) summary(device string, number int64, t *totals) event.Summary {
	return event.Summary{
		Device: device, WindowStart: time.UnixMilli(s.startMs(number)).UTC(), Count: t.count,
		Mean: t.mean(), Min: t.min.Round(), Max: t.max.Round(), LastEventAt: t.lastEventAt,
	}
}

func (t *totals) pack(buf []byte) []byte {
	return packTime(stream.PackInts(buf, t.count, int64(t.sumHigh), int64(t.sumLow), int64(t.min), int64(t.max)), t.lastEventAt)
}

func unpackTotals(u *stream.Unpacker) totals {
	return totals{
		count: u.Int(), sumHigh: uint64(u.Int()), sumLow: uint64(u.Int()),
		min: event.Temperature(u.Int()), max: event.Temperature(u.Int()),
		lastEventAt: unpackTime(u),
	}
}

func packTime(buf []byte, at time.Time) []byte {
	return stream.PackInts(buf, at.Unix(), int64(at.Nanosecond()))
}

func unpackTime(u *stream.Unpacker) time.Time { return time.Unix(u.Int(), u.Int()).UTC() }
