package window

import "github.com/rekap/rekap/pkg/event"

// lastReading is the temperature of a window's newest event, or the highest of several with that time.
// State of version 1 does not know it until a newer event comes.
type lastReading struct {
	temperature event.Temperature
	known       bool
}

// note comes before the event is added to the totals.
func (r *lastReading) note(before *totals, e *event.Event) {
	order := e.OccurredAt.Compare(before.lastEventAt)
	if before.count == 0 || order > 0 || order == 0 && r.known && e.Temperature > r.temperature {
		*r = lastReading{e.Temperature, true}
	}
}
