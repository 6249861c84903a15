package history

import (
	"fmt"
	"time"

	"github.com/rekap/rekap/internal/serde/calendar"
	"github.com/rekap/rekap/internal/serde/timespan"
	"github.com/rekap/rekap/pkg/event"
)

// CutError refuses a roll-up whose periods would split a window, since its readings can no longer be told apart.
type CutError struct {
	Calendar calendar.Calendar
	// Boundary is where a period begins inside a window.
	Boundary time.Time
	Window   time.Duration
}

func (e *CutError) Error() string {
	return fmt.Sprintf("a %s in %s begins at %s, inside a window of %s, and a summary cannot be split. "+
		"Use a zone whose midnight falls between windows, or give perekap and the sink a --window that fits",
		e.Calendar.Name(), e.Calendar.Zone, e.Boundary.Format(time.RFC3339), timespan.Format(e.Window))
}

// cuts looks for a period that begins or ends inside a window. Windows are aligned to the epoch, so their size decides.
type cuts struct {
	calendar calendar.Calendar
	window   time.Duration
	// found is the earliest, so that the error does not depend on the order of rows.
	found *time.Time

	// The rest notices windows that are longer than the sink was told. A row whose last event
	// is past its period proves nothing alone, as an earlier system may have stamped it with
	// the time of writing. So all rows must also start on a grid that would explain it.
	grid     time.Duration
	overrun  time.Duration
	overshot time.Time
}

func newCuts(c calendar.Calendar, window time.Duration) cuts {
	return cuts{calendar: c, window: window, grid: timespan.Day, overrun: timespan.Day}
}

func (c *cuts) look(w *event.Summary, p calendar.Period) {
	for _, boundary := range [...]time.Time{p.Start, p.End} {
		if pastGrid(boundary, c.window) != 0 && (c.found == nil || boundary.Before(*c.found)) {
			c.found = new(boundary)
		}
	}
	for rest := pastGrid(w.WindowStart, c.grid); rest != 0; { // Euclid's algorithm
		c.grid, rest = rest, c.grid%rest
	}
	if !w.LastEventAt.Before(p.End) && w.LastEventAt.Sub(w.WindowStart) < c.overrun {
		c.overrun, c.overshot = w.LastEventAt.Sub(w.WindowStart), p.End
	}
}

func (c *cuts) err() error {
	switch {
	case c.found != nil:
		return &CutError{Calendar: c.calendar, Boundary: *c.found, Window: c.window}
	case c.overrun < c.grid:
		return &CutError{Calendar: c.calendar, Boundary: c.overshot, Window: c.grid}
	}
	return nil
}

// pastGrid is how long after a multiple of step, from the epoch, an instant is. Both are whole seconds.
func pastGrid(at time.Time, step time.Duration) time.Duration {
	seconds := int64(step / time.Second)
	return time.Duration((at.Unix()%seconds+seconds)%seconds) * time.Second
}
