package history

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/rekap/rekap/internal/serde/calendar"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// One figure is made of at most this many rows. Tests lower it.
var maxRowsInOneFigure = 10_000_000

// TooManyRowsError refuses a figure whose rows would take too long to read.
type TooManyRowsError struct{}

func (TooManyRowsError) Error() string {
	return fmt.Sprintf("that takes more than %d rows of the history at once; ask for a shorter time, or for fewer devices", maxRowsInOneFigure)
}

// checkRows reads only an index.
func (s selection) checkRows() error {
	var count int
	query := fmt.Sprintf("SELECT COUNT(*) FROM (SELECT 1 FROM %s LIMIT %d) AS counted", s.unsorted(), maxRowsInOneFigure+1)
	if err := s.tx.QueryRowContext(s.ctx, query, s.args...).Scan(&count); err != nil || count <= maxRowsInOneFigure {
		return err
	}
	return TooManyRowsError{}
}

// Series is RollUp with one summary for each period, of all the selected devices together. It names no device.
func Series(ctx context.Context, t *table.Table, q Query, c calendar.Calendar, window time.Duration) (page Page, err error) {
	err = t.DB().View(ctx, func(tx *sql.Tx) error {
		r := rollUp{Query: q, calendar: c, window: window, rows: newSelection(ctx, tx, t)}
		page, err = r.series()
		return err
	})
	return page, err
}

func (r *rollUp) series() (page Page, err error) {
	from := firstInstant
	if r.After != nil {
		from = r.After.Window
	}
	for slabs := 0; !from.After(lastInstant); slabs++ {
		first, err := r.between(from, nil).firstWindow(r.Devices)
		if err != nil || first == nil {
			return page, err
		}
		period := r.calendar.PeriodAt(*first)
		if slabs == maxSlabsPerPage || len(page.Summaries) == r.Limit {
			page.Next = &Key{Window: periodKey(period)}
			return page, nil
		}
		if from, err = r.endOfSlab(period); err != nil {
			return page, err
		}
		rows, sums := r.between(*first, &from).ofDevices(r.Devices), newTotals(r.calendar, r.window)
		if sums.combined = true; from.Equal(period.End) {
			err = rows.checkRows()
		}
		if err == nil {
			err = rows.summaries(rows.unsorted(), sums.add)
		}
		if err != nil {
			return page, err
		}
		summaries, err := sums.sorted()
		if page.Summaries = append(page.Summaries, r.Outside.filter(summaries)...); err != nil || len(page.Summaries) > r.Limit {
			return cutSeries(page, r.Limit), err
		}
	}
	return page, nil
}

// endOfSlab returns the end of as many periods, from this one on, as have about slabRows rows.
func (r *rollUp) endOfSlab(first calendar.Period) (time.Time, error) {
	reach := lastInstant.Add(time.Second)
	if chosen := len(r.Devices); chosen > 0 {
		reach = time.Unix(min(reach.Unix(), first.Start.Unix()+int64(slabRows/chosen)*int64(r.window/time.Second)), 0)
	} else if key, err := r.between(first.Start, nil).keyAt(slabRows); err != nil || key == nil {
		return reach, err
	} else {
		reach = key.Window
	}
	if first.Contains(reach) {
		return first.End, nil
	}
	return r.calendar.PeriodAt(reach).Start, nil
}

// cutSeries differs from Page.cut in that a key without a device stands before its period.
func cutSeries(page Page, limit int) Page {
	if len(page.Summaries) <= limit {
		return page
	}
	return Page{Summaries: page.Summaries[:limit], Next: &Key{Window: page.Summaries[limit].WindowStart}}
}
