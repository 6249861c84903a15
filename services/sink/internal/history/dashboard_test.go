package history

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/serde/calendar"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/event"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// sparseFleet is twenty days of one month.
func sparseFleet(t *testing.T, random *rand.Rand) (all []event.Summary, tables []*table.Table) {
	for hour := range 24 * 20 {
		for _, device := range []string{"B", "_x", "a", "c'; --", "é"} {
			if random.Float64() < []float64{0.02, 0.5, 0, 0.1}[hour/(24*5)] {
				s := steady(device, formatWindow(at("2018-10-03T00:00:00Z").Add(time.Duration(hour)*time.Hour)), 1+random.Int64N(3), event.Temperature(random.IntN(41)-20))
				s.Min, s.Max = s.Min-hundredth, s.Max+hundredth
				all = append(all, s)
			}
		}
	}
	db := openDatabase(t, testenv.Database(t))
	return all, []*table.Table{newTable(t, db, "own", all...), connectTable(t, db, "connects", all...)}
}

func TestASeriesIsTheRollUpOfAllItsDevicesAsOne(t *testing.T) {
	defer func(slab int) { slabRows = slab }(slabRows)
	random := rand.New(rand.NewPCG(3, 4))
	all, tables := sparseFleet(t, random)
	for round := range 40 {
		slabRows = []int{3, 60, 25_000}[random.IntN(3)]
		q := Query{Limit: []int{7, 1000}[random.IntN(2)], Devices: [][]string{nil, {"B", "a"}}[random.IntN(2)]}
		if random.IntN(2) == 0 {
			q.From, q.Outside.Above = new(at("2018-10-09T07:00:00Z")), new(15*hundredth)
		}
		var asOne []event.Summary
		for _, s := range all {
			if q.Devices == nil || slices.Contains(q.Devices, s.Device) {
				s.Device = ""
				asOne = append(asOne, s)
			}
		}
		c := calendarOf(t, []calendar.Unit{"", calendar.Day, calendar.Week}[round%3], "+07:00")
		want := model(asOne, Query{From: q.From, Outside: q.Outside}, c)
		if c.Unit == "" {
			c.Length = time.Hour
		}
		var got []string
		for more := true; more; more = q.After != nil {
			page, err := Series(t.Context(), tables[round%2], q, c, time.Hour)
			testenv.Must(t, err)
			for _, s := range page.Summaries {
				got = append(got, line(s))
			}
			q.After = page.Next
		}
		if !slices.Equal(got, want) || len(got) == 0 {
			t.Fatalf("round %d, %v with %+v:\n%s\nwant\n%s", round, c, q, strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}
}

func TestTheWorstDevicesAreThoseOfTheMonthsRollUp(t *testing.T) {
	all, tables := sparseFleet(t, rand.New(rand.NewPCG(5, 6)))
	q := Query{Limit: 1, From: new(at("2018-10-09T07:00:00Z")), Outside: Range{Above: new(15 * hundredth), Below: new(-31 * hundredth / 2)}}
	want := model(all, Query{From: q.From}, calendarOf(t, calendar.Month, "UTC"))
	for i, figures := range want {
		for _, s := range all {
			if strings.HasPrefix(figures[len("2018-10-01T00:00:00Z "):], s.Device+" ") {
				q.Devices = []string{s.Device}
			}
		}
		want[i] = fmt.Sprintf("%03d %s", 999-len(model(all, q, calendar.Calendar{})), figures)
	}
	slices.Sort(want)
	q.Devices = nil
	for _, target := range tables {
		var got []string
		for after := (*Rank)(nil); len(got) <= len(want); {
			worst, err := Worst(t.Context(), target, q, func(r *Ranked) int64 { return r.Outside }, after)
			if testenv.Must(t, err); len(worst) == 0 {
				break
			}
			worst[0].WindowStart = at("2018-10-01T00:00:00Z")
			got, after = append(got, fmt.Sprintf("%03d %s", 999-worst[0].Outside, line(worst[0].Summary))), &Rank{worst[0].Outside, worst[0].Device}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s has\n%s\nwant\n%s", target.Name(), strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	}

	defer func(rows int) { maxRowsInOneFigure = rows }(maxRowsInOneFigure)
	maxRowsInOneFigure = 10
	if _, err := Worst(t.Context(), tables[0], q, func(*Ranked) int64 { return 0 }, nil); !errors.As(err, new(TooManyRowsError)) {
		t.Errorf("past the limit: %v", err)
	}
}
