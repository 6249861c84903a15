package window

import (
	"cmp"
	"math"
	"sync/atomic"
	"time"

	"github.com/rekap/rekap/internal/serde/calendar"
)

// windowing is how a job departs from tumbling windows in UTC that are written at each change.
//
// Windows are numbered by their advances since the epoch, downwards for times before it. A session's number is its start.
// Running totals have one window with the figures, and one for each day with the ids of its events.
type windowing struct {
	// advanceMs is set for hopping windows, and gapMs for sessions.
	advanceMs, gapMs int64
	local            *localGrid
	totals, final    bool
}

// totalNumber is that of a day before any time that can be read.
const totalNumber = math.MinInt32

func (s *Settings) isTotal(number int64) bool { return s.totals && number == totalNumber }

// hasRow is false for a window that only holds ids.
func (s *Settings) hasRow(number int64) bool { return !s.totals || number == totalNumber }

func (s *Settings) stepMs() int64 { return cmp.Or(s.advanceMs, s.Window.Milliseconds()) }

// overlap is how many windows before its last an event can be in.
func (s *Settings) overlap() int64 {
	if s.advanceMs == 0 {
		return 0
	}
	return (s.Window.Milliseconds() - 1) / s.advanceMs
}

// number is that of the last window that contains an instant.
func (s *Settings) number(timeMs int64) int64 {
	switch {
	case s.gapMs > 0:
		return timeMs
	case s.local != nil:
		return s.local.number(timeMs)
	default:
		return floorDiv(timeMs, s.stepMs())
	}
}

// firstNumber is that of the first window that contains an instant, given the last.
func (s *Settings) firstNumber(timeMs, last int64) int64 {
	if s.advanceMs == 0 {
		return last
	}
	first := last - s.overlap() - 1 // a change of clocks can add one
	for first < last && s.endMs(first) <= timeMs {
		first++
	}
	return first
}

func (s *Settings) startMs(number int64) int64 {
	switch {
	case s.gapMs > 0:
		return number
	case s.local != nil:
		return s.local.bounds(number).startMs
	default:
		return number * s.stepMs()
	}
}

// endMs is the first instant after a window. A session ends no earlier than that.
func (s *Settings) endMs(number int64) int64 {
	switch {
	case s.gapMs > 0:
		return number + s.gapMs + 1
	case s.local != nil:
		return s.local.bounds(number).endMs
	default:
		return s.startMs(number) + s.Window.Milliseconds()
	}
}

func (s *Settings) endOf(w *window) int64 {
	if s.gapMs > 0 {
		return s.endMs(w.lastMs())
	}
	return s.endMs(w.number)
}

// isSkipped is true of a window whose start the clocks jump over. The one that starts at the jump takes its place.
func (s *Settings) isSkipped(number int64) bool {
	return s.local != nil && s.startMs(number) == s.startMs(number+1)
}

func (s *Settings) start(number int64) time.Time { return time.UnixMilli(s.startMs(number)).UTC() }

// bounds are those in a result. The totals may be nil.
func (s *Settings) bounds(number int64, t *totals) (start, end time.Time) {
	switch {
	case s.totals:
		return start, end
	case s.gapMs > 0 && t != nil:
		return s.start(number), s.start(t.lastMs())
	default:
		return s.start(number), time.UnixMilli(s.endMs(number)).UTC()
	}
}

// NumberOf returns that of a row's window, which sorts as its start does.
func (s *Settings) NumberOf(start time.Time) int64 {
	if s.totals {
		return totalNumber
	}
	return s.number(start.UnixMilli())
}

// WindowAt returns the bounds of the last window that contains an instant.
func (s *Settings) WindowAt(at time.Time) (start, end time.Time) {
	return s.bounds(s.NumberOf(at), nil)
}

// localGrid is windows that follow a zone's clocks. It is safe for concurrent use.
type localGrid struct {
	zone              *time.Location
	sizeMs, advanceMs int64
	// withinHour windows keep their length, so an hour that the clocks repeat has windows of its own.
	withinHour bool
	// recent spares most events the search for a zone's changes.
	recent [2048]atomic.Pointer[localBounds]
}

type localBounds struct{ number, startMs, endMs int64 }

func newLocalGrid(zone *time.Location, size, advance time.Duration) *localGrid {
	return &localGrid{zone: zone, sizeMs: size.Milliseconds(), advanceMs: advance.Milliseconds(), withinHour: time.Hour%size == 0 && size%advance == 0}
}

func (g *localGrid) offsetMs(timeMs int64) int64 {
	_, seconds := time.UnixMilli(timeMs).In(g.zone).Zone()
	return int64(seconds) * 1000
}

// instant takes a time on the grid: of the zone's clocks, or of UTC for windows withinHour.
func (g *localGrid) instant(gridMs int64) int64 {
	if g.withinHour {
		offsetMs := g.offsetMs(gridMs)
		return gridMs - (offsetMs - floorDiv(offsetMs, g.advanceMs)*g.advanceMs)
	}
	return calendar.FirstInstant(time.UnixMilli(gridMs).UTC(), g.zone).UnixMilli()
}

func (g *localGrid) bounds(number int64) *localBounds {
	slot := &g.recent[uint64(number)%uint64(len(g.recent))]
	b := slot.Load()
	if b == nil || b.number != number {
		b = &localBounds{number, g.instant(number * g.advanceMs), g.instant(number*g.advanceMs + g.sizeMs)}
		slot.Store(b)
	}
	return b
}

func (g *localGrid) number(timeMs int64) int64 {
	number := floorDiv(timeMs, g.advanceMs)
	if !g.withinHour {
		number = floorDiv(timeMs+g.offsetMs(timeMs), g.advanceMs)
	}
	for g.bounds(number).startMs > timeMs {
		number--
	}
	for g.bounds(number+1).startMs <= timeMs {
		number++
	}
	return number
}

func floorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}
