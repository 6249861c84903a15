package history

import (
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde/calendar"
	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/event"
	"github.com/rekap/rekap/services/sink/internal/table"
)

const hundredth = event.Degree / 100

func openDatabase(t testing.TB, address string) *database.DB {
	db, err := database.Open(address)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	_, err = db.CreateIfMissing(t.Context())
	testenv.Must(t, err)
	return db
}

func newTable(t testing.TB, db *database.DB, name string, summaries ...event.Summary) *table.Table {
	target, err := table.Ensure(t.Context(), db, Spec(name, ""))
	testenv.Must(t, err)
	batch := &table.Batch{To: stream.Position{TopicID: "id", Offset: 1}}
	for _, s := range summaries {
		value := s.AppendJSON(nil)
		if s.LastEventAt.IsZero() {
			value = s.AppendFlatJSON(nil)
		}
		row, err := Row(&stream.Record{Value: value})
		testenv.Must(t, err)
		batch.Rows = append(batch.Rows, row)
	}
	testenv.Must(t, target.Write(t.Context(), batch, func(refused []table.Rejection) error { return fmt.Errorf("refused: %v", refused) }))
	return target
}

// connectTable is as Kafka Connect makes it: text for times, floats, no second index, and on PostgreSQL a language's collation.
func connectTable(t testing.TB, db *database.DB, name string, summaries ...event.Summary) *table.Table {
	collation := ""
	if db.IsPostgres() {
		collation = `COLLATE "en-x-icu"`
	}
	_, err := db.Write.ExecContext(t.Context(), fmt.Sprintf(`CREATE TABLE %s ("data.id_perangkat" TEXT %s, "data.jam_window" TEXT, "data.jumlah" BIGINT,
		"data.suhu_rata" DOUBLE PRECISION, "data.suhu_min" DOUBLE PRECISION, "data.suhu_max" DOUBLE PRECISION,
		PRIMARY KEY ("data.id_perangkat", "data.jam_window"))`, name, collation))
	testenv.Must(t, err)
	return newTable(t, db, name, summaries...)
}

func at(text string) time.Time {
	parsed, err := time.Parse(time.RFC3339, text)
	if err != nil {
		panic(err)
	}
	return parsed.UTC()
}

func calendarOf(t testing.TB, unit calendar.Unit, name string) calendar.Calendar {
	zone, err := calendar.ParseZone(name)
	testenv.Must(t, err)
	return calendar.Calendar{Unit: unit, Zone: zone}
}

func steady(device, start string, count int64, hundredths event.Temperature) event.Summary {
	value := hundredths * hundredth
	return event.Summary{Device: device, WindowStart: at(start), Count: count, Mean: value, Min: value, Max: value}
}

func line(s event.Summary) string {
	return fmt.Sprint(formatWindow(s.WindowStart), " ", s.Device, " ", s.Count, " ", s.Mean.Fixed(), " ", s.Min.Fixed(), " ", s.Max.Fixed())
}

// everyPage lists the windows if the calendar has no unit.
func everyPage(t testing.TB, target *table.Table, q Query, c calendar.Calendar, window time.Duration) (lines []string, err error) {
	for page := (Page{Next: new(Key)}); page.Next != nil && err == nil; q.After = page.Next {
		switch {
		case c.Unit == "" && q.Outside.IsSet():
			page, err = Search(t.Context(), target, q, window)
		case c.Unit == "":
			page, err = Summaries(t.Context(), target, q)
		default:
			page, err = RollUp(t.Context(), target, q, c, window)
		}
		if len(page.Summaries) > q.Limit || page.Next != nil && q.After != nil && *page.Next == *q.After {
			t.Fatalf("after %v came %d summaries and the key %v", q.After, len(page.Summaries), page.Next)
		}
		for _, s := range page.Summaries {
			lines = append(lines, line(s))
		}
	}
	return lines, err
}

// model groups by the dates that the zone's clocks show, and divides fractions.
func model(all []event.Summary, q Query, c calendar.Calendar) (lines []string) {
	label := func(at time.Time) string {
		if c.Unit == "" {
			return at.String()
		}
		year, week := at.In(c.Zone).ISOWeek()
		date := at.In(c.Zone).Format(time.DateOnly)
		return map[calendar.Unit]string{calendar.Day: date, calendar.Week: fmt.Sprint(year, week), calendar.Month: date[:7]}[c.Unit]
	}
	groups := map[[2]string][]event.Summary{}
	for _, s := range all {
		if (q.Devices == nil || slices.Contains(q.Devices, s.Device)) &&
			(q.From == nil || !s.WindowStart.Before(*q.From)) && (q.To == nil || s.WindowStart.Before(*q.To)) {
			key := [2]string{label(s.WindowStart), s.Device}
			groups[key] = append(groups[key], s)
		}
	}
	for group := range maps.Values(groups) {
		sum, weighted := group[0], new(big.Rat)
		for label(sum.WindowStart.Add(-time.Hour)) == label(sum.WindowStart) {
			sum.WindowStart = sum.WindowStart.Add(-time.Hour)
		}
		sum.Count = 0
		for _, s := range group {
			sum.Count, sum.Min, sum.Max = sum.Count+s.Count, min(sum.Min, s.Min), max(sum.Max, s.Max)
			weighted.Add(weighted, big.NewRat(s.Count*int64(s.Mean/hundredth), 100))
		}
		sum.Mean, _ = event.ParseTemperature(weighted.Quo(weighted, big.NewRat(sum.Count, 1)).FloatString(2), event.Celsius)
		if above, below := q.Outside.Above, q.Outside.Below; above == nil && below == nil || above != nil && sum.Max > *above || below != nil && sum.Min < *below {
			lines = append(lines, line(sum))
		}
	}
	slices.Sort(lines)
	return lines
}

func TestPagesAgreeWithAModel(t *testing.T) {
	testenv.SkipIfShort(t)
	defer func(slab, searched int) { slabRows, maxRowsSearched = slab, searched }(slabRows, maxRowsSearched)
	random := rand.New(rand.NewPCG(1, 2))
	// The weeks around the day on which São Paulo had no midnight, with a fleet that is dense, sparse and absent in turn.
	devices, start := []string{"B", "Z-1", "_x", "a", "c'; --", "é"}, at("2018-10-27T00:00:00Z")
	var all []event.Summary
	for hour := range 24 * 40 {
		for _, device := range devices {
			if random.Float64() < []float64{0.02, 0.5, 0.1, 0, 0, 0.02}[hour/(24*5)%6] {
				s := steady(device, formatWindow(start.Add(time.Duration(hour)*time.Hour)), 1+random.Int64N(3), event.Temperature(random.IntN(41)-20))
				s.Min, s.Max = s.Min-hundredth, s.Max+hundredth
				all = append(all, s)
			}
		}
	}
	db := openDatabase(t, testenv.Database(t))
	own, connects := newTable(t, db, "own", all...), connectTable(t, db, "connects", all...)
	someTime := func() *time.Time { return new(start.Add(time.Duration(random.Int64N(40*24*4)) * 15 * time.Minute)) }
	someLimit := func() *event.Temperature { return new(event.Temperature(28+random.IntN(16)) * hundredth / 2) }
	compared := 0
	for round := range 160 {
		slabRows, maxRowsSearched = []int{30, 120, 25_000}[random.IntN(3)], []int{40, 200_000}[random.IntN(2)]
		q := Query{Limit: []int{2, 7, 1000}[random.IntN(3)]}
		c := calendarOf(t, []calendar.Unit{"", calendar.Day, calendar.Week, calendar.Month}[round%4],
			[]string{"UTC", "America/Sao_Paulo", "Europe/Berlin", "+07:00"}[random.IntN(4)])
		for _, narrow := range []func(){
			func() { q.Devices = append(slices.Clone(devices[random.IntN(len(devices)):]), "ü none") },
			func() { q.From = someTime() },
			func() { q.To = someTime() },
			func() { q.Outside.Above = someLimit() },
			func() { q.Outside.Below = new(-*someLimit()) },
		} {
			if random.IntN(3) == 0 {
				narrow()
			}
		}
		if c.Unit == "" && !q.Outside.IsSet() {
			q.Limit *= 20
		}
		target := []*table.Table{own, connects}[random.IntN(2)]
		got, err := everyPage(t, target, q, c, time.Hour)
		testenv.Must(t, err)
		if target == connects { // it has its own order of devices
			slices.Sort(got)
		}
		if want := model(all, q, c); !slices.Equal(got, want) {
			t.Fatalf("round %d, %v of %s with %+v:\n%s\nwant\n%s", round, c, target.Name(), q, strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
		compared += len(got)
	}
	if compared < 1000 {
		t.Errorf("only %d rows were compared", compared)
	}
}

func TestMeansAreWeightedAndRoundedAwayFromZero(t *testing.T) {
	const first, second, many = "2026-11-07T08:00:00Z", "2026-11-07T09:00:00Z", 1 << 61
	target := newTable(t, openDatabase(t, testenv.Database(t)), "summaries",
		steady("a", first, 1, 1000), steady("a", second, 3, 2000),
		steady("b", first, 1, 2512), steady("b", second, 1, 2513),
		steady("c", first, 1, -2512), steady("c", second, 1, -2513),
		steady("d", first, 2, 0), steady("d", second, 1, -1),
		steady("e", first, many+1, 999_998), steady("e", second, many, 999_999))
	got, err := everyPage(t, target, Query{Limit: 10}, calendarOf(t, calendar.Day, "UTC"), time.Hour)
	testenv.Must(t, err)
	const want = "a 4 17.50 10.00 20.00|b 2 25.13 25.12 25.13|c 2 -25.13 -25.13 -25.12|d 3 0.00 -0.01 0.00|e 4611686018427387905 9999.98 9999.98 9999.99"
	if got := strings.ReplaceAll(strings.Join(got, "|"), "2026-11-07T00:00:00Z ", ""); got != want {
		t.Errorf("got %s", got)
	}
}

func TestAZoneThatCutsTheWindowsIsRefused(t *testing.T) {
	db := openDatabase(t, testenv.Database(t))
	stamped := func(start, lastEvent string) event.Summary {
		s := steady("a", start, 1, 0)
		s.LastEventAt = at(lastEvent)
		return s
	}
	hours := newTable(t, db, "hours", steady("a", "2021-01-10T08:00:00Z", 1, 0), steady("a", "2021-07-10T08:00:00Z", 1, 0))
	days := newTable(t, db, "days", stamped("2021-01-10T00:00:00Z", "2021-01-10T23:00:00Z"), stamped("2021-01-11T00:00:00Z", "2021-01-11T03:00:00Z"))
	writtenLater := newTable(t, db, "later", stamped("2021-01-10T00:00:00Z", "2021-01-10T23:00:00Z"), stamped("2021-01-10T01:00:00Z", "2021-01-10T23:00:00Z"))
	for _, c := range []struct {
		table    *table.Table
		zone, to string
		window   time.Duration
		want     string
	}{
		{hours, "Asia/Kolkata", "2022", time.Hour, "a day in Asia/Kolkata begins at 2021-01-09T18:30:00Z, inside a window of 60m"},
		{hours, "Asia/Kolkata", "2022", 30 * time.Minute, ""},
		{hours, "+05:45", "2022", 30 * time.Minute, "2021-01-09T18:15:00Z"},
		{hours, "Australia/Lord_Howe", "2022", time.Hour, "2021-07-09T13:30:00Z"},
		{hours, "Australia/Lord_Howe", "summer", time.Hour, ""},
		{days, "UTC", "2022", 24 * time.Hour, ""},
		{days, "UTC", "2022", 48 * time.Hour, "inside a window of 2d"},
		{days, "Asia/Jakarta", "2022", time.Hour, "2021-01-10T17:00:00Z, inside a window of 24h"}, // the sink was not told
		{writtenLater, "Asia/Jakarta", "2022", time.Hour, ""},
	} {
		to := map[string]time.Time{"2022": at("2022-01-01T00:00:00Z"), "summer": at("2021-03-01T00:00:00Z")}[c.to]
		got, err := everyPage(t, c.table, Query{To: &to, Limit: 10}, calendarOf(t, calendar.Day, c.zone), c.window)
		if cut, refused := errors.AsType[*CutError](err); c.want == "" && len(got) == 0 || c.want == "" && err != nil ||
			c.want != "" && (!refused || !strings.Contains(cut.Error(), c.want)) {
			t.Errorf("%s in %s with windows of %s: %v, %v; want %q", c.table.Name(), c.zone, c.window, got, err, c.want)
		}
	}
}

func TestAsManyDevicesAsARequestMayName(t *testing.T) {
	var devices []string
	var all []event.Summary
	for i := range api.MaxDevicesPerRequest {
		devices = append(devices, fmt.Sprintf("d%04d", i))
		all = append(all, steady(devices[i], "2026-11-07T08:00:00Z", 1, event.Temperature(i)))
	}
	target, months := newTable(t, openDatabase(t, testenv.Database(t)), "summaries", all...), calendarOf(t, calendar.Month, "UTC")
	q := Query{Devices: devices, Limit: api.MaxPageSize}
	if got, err := everyPage(t, target, q, months, time.Hour); err != nil || !slices.Equal(got, model(all, q, months)) {
		t.Errorf("got %d rows, %v", len(got), err)
	}
}

func TestTheEndsOfTime(t *testing.T) {
	target := newTable(t, openDatabase(t, testenv.Database(t)), "summaries",
		steady("a", "0001-01-01T00:00:00Z", 1, 0), steady("b", "0001-01-01T01:00:00Z", 1, 0), steady("a", "9999-12-31T10:00:00Z", 1, 0))
	for _, q := range []Query{{Limit: 1}, {Limit: 1, Devices: []string{"a", "b"}, From: &firstInstant, To: &lastInstant}} {
		got, err := everyPage(t, target, q, calendarOf(t, calendar.Month, "+07:00"), time.Hour)
		if err != nil || len(got) != 3 || !strings.HasPrefix(got[1], "0001-01-01T00:00:00Z b") || !strings.HasPrefix(got[2], "9999-11-30T17:00:00Z a") {
			t.Error(got, err)
		}
	}
}

func TestARangeIsJudgedByTheDecimalsThatAreShown(t *testing.T) {
	db := openDatabase(t, testenv.Database(t))
	target := connectTable(t, db, "connects")
	testenv.Must(t, db.Update(t.Context(), func(tx *sql.Tx) error {
		_, err := tx.ExecContext(t.Context(), `INSERT INTO connects VALUES ('a', '2026-11-07T08:00:00Z', 1, 0, -18.104, 8.104),
			('b', '2026-11-07T08:00:00Z', 1, 0, 0, 8.105), ('c', '2026-11-07T08:00:00Z', 1, 0, -18.105, 0), ('d', '2026-11-07T08:00:00Z', 1, 0, -18.1, 8.1)`)
		return err
	}))
	got, err := everyPage(t, target, Query{Outside: Range{Above: new(810 * hundredth), Below: new(-1810 * hundredth)}, Limit: 1}, calendar.Calendar{}, 0)
	if want := "[2026-11-07T08:00:00Z b 1 0.00 0.00 8.11 2026-11-07T08:00:00Z c 1 0.00 -18.11 0.00]"; err != nil || fmt.Sprint(got) != want {
		t.Error(got, err)
	}
}
