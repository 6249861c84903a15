package history

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/serde/calendar"
	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/pkg/event"
	"github.com/rekap/rekap/services/sink/internal/table"
)

const maxSlabsPerPage = 8

// A slab has about this many rows at most, unless one device has more in one period. Tests lower it.
var slabRows = 25_000

// slab is what one statement reads: some devices in one period, or all that were
// asked for in several. Either way its roll-ups are next to each other in the list.
type slab struct {
	// With everyDevice, there is no list of devices.
	everyDevice bool
	devices     []string
	end         time.Time
	// more means that the period has further devices.
	more bool
}

// rollUp reads the list slab by slab. The sums are made here and not in SQL, so that
// they are exact whatever the database and the types of its columns.
type rollUp struct {
	Query
	calendar calendar.Calendar
	window   time.Duration
	rows     selection
}

// RollUp returns one summary for each period and device, of the windows that the query selects.
// Query.Outside applies to the roll-ups. It fails with a *CutError if the periods split windows of that size.
func RollUp(ctx context.Context, t *table.Table, q Query, c calendar.Calendar, window time.Duration) (page Page, err error) {
	err = t.DB().View(ctx, func(tx *sql.Tx) error {
		r := rollUp{Query: q, calendar: c, window: window, rows: newSelection(ctx, tx, t)}
		page, err = r.page()
		return err
	})
	return page, err
}

func (r *rollUp) page() (page Page, err error) {
	// No device is "", so a key without one stands before its period.
	done := Key{Window: firstInstant}
	if r.After != nil {
		done = *r.After
	}
	for slabs := 0; ; slabs++ {
		first, err := r.between(done.Window, nil).firstWindow(r.Devices)
		if err != nil || first == nil {
			return page, err
		}
		period := r.calendar.PeriodAt(*first)
		if start := periodKey(period); start.After(done.Window) {
			done = Key{Window: start}
		}
		if slabs == maxSlabsPerPage {
			page.Next = &done
			return page, nil
		}
		next, err := r.plan(period, done.Device, r.Limit+1-len(page.Summaries))
		if err != nil {
			return page, err
		}
		summaries, err := r.read(next, done)
		page.Summaries = append(page.Summaries, summaries...)
		if err != nil || page.cut(r.Limit) {
			return page, err
		}
		switch {
		case next.more:
			done.Device = next.devices[len(next.devices)-1]
		case next.end.After(lastInstant):
			return page, nil
		default:
			done = Key{Window: next.end}
		}
	}
}

// between narrows the query's range with one bound a side, since SQLite seeks by only one.
func (r *rollUp) between(from time.Time, to *time.Time) selection {
	if r.From != nil && r.From.After(from) {
		from = *r.From
	}
	if to == nil || r.To != nil && r.To.Before(*to) {
		to = r.To
	}
	return r.rows.within(&from, to)
}

// plan chooses the slab that starts in a period, after a device, and should give the wanted number of roll-ups.
func (r *rollUp) plan(period calendar.Period, after string, wanted int) (next slab, err error) {
	// room is how many roll-ups a slab holds if every window has a row.
	rowsForOne, rows := int(r.calendar.Longest()/r.window+1), slabRows
	if !r.Outside.IsSet() {
		rows = min(rows, wanted*rowsForOne)
	}
	room := max(1, rows/rowsForOne)
	batch := min(room, api.MaxDevicesPerRequest)
	var devices []string
	switch chosen := len(r.Devices); {
	case chosen == 0:
		// The windows' index serves the periods that fit a slab whole, and the primary key a larger one.
		reach, err := r.between(period.Start, nil).keyAt(rows)
		switch {
		case err != nil:
			return next, err
		case reach != nil && period.Contains(reach.Window):
			if devices, err = r.rows.devicesAfter(after, batch+1); err != nil {
				return next, err
			}
		case after != "":
			return slab{everyDevice: true, end: period.End}, nil
		case reach != nil:
			return slab{everyDevice: true, end: r.calendar.PeriodAt(reach.Window).Start}, nil
		default:
			return slab{everyDevice: true, end: lastInstant.Add(time.Second)}, nil
		}
	case chosen <= room && after == "":
		for range (room - 1) / chosen {
			period = r.calendar.PeriodAt(period.End)
		}
		return slab{devices: r.Devices, end: period.End}, nil
	default:
		devices = slices.DeleteFunc(slices.Clone(r.Devices), func(device string) bool { return device <= after })
	}
	return slab{devices: devices[:min(batch, len(devices))], end: period.End, more: len(devices) > batch}, nil
}

// read returns the slab's roll-ups that come after a key. Devices are in the order in which plan
// took them: that of the query's list, or else the table's, which may have another collation.
func (r *rollUp) read(next slab, done Key) ([]event.Summary, error) {
	rows := r.between(done.Window, &next.end).ofDevices(next.devices)
	from := rows.unsorted()
	switch {
	case next.everyDevice:
		// As an expression, the device cannot tempt the planner to walk the whole primary key.
		device := sqlDevice + " || ''"
		after := rows.bind(columnDevice, done.Device)[0]
		from += " AND " + device + " > " + after + " ORDER BY " + device
	case len(next.devices) == 0:
		return nil, nil
	}
	sums := newTotals(r.calendar, r.window)
	if err := rows.summaries(from, sums.add); err != nil {
		return nil, err
	}
	summaries, err := sums.list()
	place := map[string]int{}
	for i, device := range next.devices {
		place[device] = i
	}
	slices.SortStableFunc(summaries, func(a, b event.Summary) int {
		return cmp.Or(a.WindowStart.Compare(b.WindowStart), place[a.Device]-place[b.Device])
	})
	return r.Outside.filter(summaries), err
}
