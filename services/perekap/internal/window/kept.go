package window

import "github.com/rekap/rekap/internal/runtime/stream"

// A device keeps its newest window whole, however old that gets, so that an export
// may go on where the last one ended. A date in the future may be a stray row or the
// true end of an export from a fast clock, so there are up to two such windows: that
// of the latest summary, and the highest of all.

func (d *device) keeps(number int64) bool {
	return d != nil && d.latest.count > 0 && (number == d.latestNumber || number == d.highest)
}

// superseded returns the windows that the device keeps now, and would not after counting an event.
func (d *device) superseded(number int64, ahead bool) (numbers [2]int64, count int) {
	if d.latest.count == 0 || number == d.latestNumber {
		return numbers, 0
	}
	latest, highest := d.latestNumber, max(d.highest, number)
	if d.takesAsLatest(number, ahead) {
		latest = number
	}
	if d.latestNumber != latest && d.latestNumber != highest {
		numbers[count], count = d.latestNumber, count+1
	}
	if d.highest != highest && d.highest != d.latestNumber {
		numbers[count], count = d.highest, count+1
	}
	return numbers, count
}

// reopen makes the window of the latest summary from its totals, or returns nil for another.
// State of version 1 retired that window like any other, and so lacks its ids.
func (d *device) reopen(number int64) *window {
	if !d.keeps(number) || number != d.latestNumber || d.latestRecounted {
		return nil
	}
	return &window{
		device: d.id, number: number, totals: d.latest, lastReading: d.lastReading,
		forgotten: d.latest.count, forgottenUntil: d.latest.lastEventAt,
	}
}

// isLongAfter is true a quarter of the horizon after a time, which a device that reports steadily never reaches.
func (s *Settings) isLongAfter(timeMs, nowMs int64) bool {
	return nowMs-timeMs > s.Horizon.Milliseconds()/4
}

// renewSuperseded gives a fresh horizon to the windows that an event supersedes long after their end
// and their last event: the rest of their events may be further on in the same export.
func (l *Logic) renewSuperseded(tx stream.Tx, d *device, eventWindow int64, ahead bool, nowMs int64) {
	numbers, count := d.superseded(eventWindow, ahead)
	for _, number := range numbers[:count] {
		if !l.isLongAfter(l.endMs(number), nowMs) {
			continue
		}
		if w := l.loadOrReopen(tx, d, number); w != nil && l.isLongAfter(w.arrivalMs, nowMs) {
			w.arrivalMs = nowMs
			l.setTimer(tx, w, nowMs)
			l.saveWindow(tx, d, w)
		}
	}
}
