package readings

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/importer/readings/stamp"
	"github.com/rekap/rekap/internal/importer/readings/table"
)

// series writes a row for each step from start, and returns the instants too.
func series(start time.Time, step time.Duration, count int, layout string) (rows []string, instants []time.Time) {
	for i := range count {
		at := start.Add(time.Duration(i) * step)
		rows, instants = append(rows, at.Format(layout)+",20"), append(instants, at)
	}
	return rows, instants
}

func (o outcome) expectInstants(t *testing.T, want []time.Time) {
	t.Helper()
	if o.err != nil || len(o.faults) > 0 || len(o.rows) != len(want) {
		t.Fatalf("%d of %d rows, bad lines %q, %v", len(o.rows), len(want), o.faults, o.err)
	}
	for i, row := range o.rows {
		if !row.Event.OccurredAt.Equal(want[i]) {
			t.Fatalf("line %d is at %v, want %v", row.Line, row.Event.OccurredAt, want[i].UTC())
		}
	}
}

func TestRowsFarDownSettleTheOrderOfDates(t *testing.T) {
	for _, layout := range []string{"02/01/2006 15:04", "1/2/06 3:04 PM", "02.01.2006 15:04"} {
		t.Run(layout, func(t *testing.T) {
			rows, want := series(time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC), 5*time.Minute, 5*table.SampleRows, layout)
			content := "time,temp\n" + strings.Join(rows, "\n")
			readText(t, content, ofProbe).expectInstants(t, want)
			readAll(t, "-", strings.NewReader(content), ofProbe).expectInstants(t, want)
		})
	}
}

func TestTheHeaderSettlesTheOrderOfDates(t *testing.T) {
	readText(t, "Time(DD/MM/YYYY H:mm),temp\n01/02/2026 8:05,1\n", ofProbe).expect(t, "probe 2026-02-01T08:05:00Z 1")
}

func TestOneMistypedDateDoesNotTurnTheRest(t *testing.T) {
	rows, _ := series(time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC), time.Hour, 500, "01/02/2006 15:04")
	content, opts := "time,temp\n13/03/2026 00:00,20\n"+strings.Join(rows, "\n"), ofProbe
	if o := readText(t, content, opts); len(o.rows) > 0 || o.err == nil {
		t.Errorf("without a flag: %d rows, %v", len(o.rows), o.err)
	}
	opts.Order = stamp.MonthFirst
	o := readText(t, content, opts)
	if len(o.rows) != 500 || o.rows[0].Event.OccurredAt.Month() != time.March || len(o.faults) != 1 {
		t.Errorf("%d rows, bad lines %q, %v", len(o.rows), o.faults, o.err)
	}
}

func TestRowOrderSettlesTheRepeatedHour(t *testing.T) {
	berlin := zone(t, "Europe/Berlin")
	start := time.Date(2026, 10, 24, 22, 0, 0, 0, berlin)
	for _, step := range []time.Duration{time.Minute, 25 * time.Minute, 30 * time.Minute, time.Hour} {
		rows, instants := series(start, step, int(8*time.Hour/step), time.DateTime)
		for _, direction := range []string{"oldest first", "newest first"} {
			t.Run(fmt.Sprint(step, " ", direction), func(t *testing.T) {
				var interleaved []string
				var want []time.Time
				for i, row := range rows {
					interleaved, want = append(interleaved, "a,"+row, "b,"+row), append(want, instants[i], instants[i])
				}
				readText(t, "device,time,temp\n"+strings.Join(interleaved, "\n"), Options{Zone: berlin, Unit: "c"}).expectInstants(t, want)
			})
			slices.Reverse(rows)
			slices.Reverse(instants)
		}
	}
}

func TestLinesWrittenTwiceDoNotStartTheSecondPass(t *testing.T) {
	berlin := zone(t, "Europe/Berlin")
	rows, instants := series(time.Date(2026, 10, 25, 1, 0, 0, 0, berlin), 10*time.Minute, 24, time.DateTime)
	content := "time,temp\n"
	var want []time.Time
	for i, row := range rows {
		content, want = content+row+"\n"+row+"\n", append(want, instants[i], instants[i])
	}
	readText(t, content, Options{Zone: berlin, Unit: "c", Device: "a"}).expectInstants(t, want)
}

func TestTimesAroundAChangeOfClocks(t *testing.T) {
	opts := Options{Zone: zone(t, "Europe/Berlin"), Unit: "c", Device: "probe"}
	readText(t, "time,temp\n2026-03-29 02:30,1\n2026-03-29 03:00,2\n", opts).
		expect(t, "probe 2026-03-29T01:00:00Z 2", `2: the time "2026-03-29 02:30" does not exist`)
	readText(t, "time,temp\n2026-10-25 01:00,1\n2026-10-25 02:00,NA\n2026-10-25 02:00,2\n", opts).
		expect(t, "probe 2026-10-24T23:00:00Z 1; probe 2026-10-25T01:00:00Z 2")
	readText(t, "time,temp\n2026-10-25 02:30 CET,1\n2026-10-25 02:30 CEST,2\n2026-07-25 02:30 CET,3\n", opts).
		expect(t, "probe 2026-10-25T01:30:00Z 1; probe 2026-10-25T00:30:00Z 2", "4: the time")
	shuffled := readText(t, "time,temp\n2026-10-25 09:00,1\n2026-10-25 02:30,2\n2026-10-25 07:00,3\n2026-10-24 00:00,4\n2026-10-26 00:00,5\n", opts)
	if len(shuffled.faults) != 1 || !strings.Contains(shuffled.faults[0], "occurs twice") {
		t.Errorf("shuffled rows: bad lines %q", shuffled.faults)
	}
}
