package history

import (
	"errors"
	"math/big"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/serde/calendar"
	"github.com/rekap/rekap/pkg/event"
)

// totals adds up windows, in any order, for each period and device.
type totals struct {
	calendar calendar.Calendar
	byKey    map[Key]*total
	all      []*total
	cuts     cuts
	overflow bool
	// combined adds up all devices as one without a name.
	combined bool

	// period is the last window's, and likely the next one's.
	period               calendar.Period
	mean, count, product big.Int
}

type total struct {
	event.Summary
	// weighted is the sum of each window's mean times its count.
	weighted big.Int
}

func newTotals(c calendar.Calendar, window time.Duration) *totals {
	return &totals{calendar: c, byKey: map[Key]*total{}, cuts: newCuts(c, window)}
}

func (t *totals) add(w *event.Summary) {
	if w.Count <= 0 { // it has no temperatures
		return
	}
	if !t.period.Contains(w.WindowStart) {
		t.period = t.calendar.PeriodAt(w.WindowStart)
	}
	t.cuts.look(w, t.period)
	key := Key{periodKey(t.period), w.Device}
	if t.combined {
		key.Device = ""
	}
	sum := t.byKey[key]
	if sum == nil {
		sum = &total{Summary: event.Summary{Device: key.Device, WindowStart: key.Window, Min: w.Min, Max: w.Max}}
		t.byKey[key], t.all = sum, append(t.all, sum)
	}
	t.overflow = t.overflow || sum.Count+w.Count < 0
	sum.Count, sum.Min, sum.Max = sum.Count+w.Count, min(sum.Min, w.Min), max(sum.Max, w.Max)
	sum.weighted.Add(&sum.weighted, t.product.Mul(t.mean.SetInt64(int64(w.Mean)), t.count.SetInt64(w.Count)))
	if w.LastEventAt.After(sum.LastEventAt) {
		sum.LastEventAt = w.LastEventAt
	}
}

// periodKey is the period's start, unless that is too early to be written.
func periodKey(p calendar.Period) time.Time {
	if p.Start.Before(firstInstant) {
		return firstInstant
	}
	return p.Start
}

// sorted is list in the order of the periods.
func (t *totals) sorted() ([]event.Summary, error) {
	summaries, err := t.list()
	slices.SortStableFunc(summaries, func(a, b event.Summary) int { return a.WindowStart.Compare(b.WindowStart) })
	return summaries, err
}

// list returns the roll-ups in the order in which their first windows came.
func (t *totals) list() ([]event.Summary, error) {
	if err := t.cuts.err(); err != nil {
		return nil, err
	}
	if t.overflow {
		return nil, errors.New("the counts of a period do not fit 64 bits; look for a wrong jumlah in the table")
	}
	summaries := make([]event.Summary, 0, len(t.byKey))
	for _, sum := range t.all {
		// A half hundredth is a whole number of millionths, so what the division drops cannot change the rounding.
		sum.Mean = event.Temperature(t.mean.Quo(&sum.weighted, t.count.SetInt64(sum.Count)).Int64()).Round()
		summaries = append(summaries, sum.Summary)
	}
	return summaries, nil
}
