package readings

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/importer/readings/stamp"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/event"
)

var realExports = []struct {
	name    string
	opts    Options
	skipped int64
	shuffle bool
}{
	{name: "example.jsonl"},
	{
		name: "nycflights13_weather.csv", skipped: 1, shuffle: true,
		opts: Options{DeviceColumn: "origin", TimeColumn: "time_hour", TempColumn: "temp", Unit: "f"},
	},
	{name: "nab_machine_temperature.csv", opts: Options{TimeColumn: "timestamp", TempColumn: "value", Zone: time.UTC, Unit: "c", DeviceFromName: true}, shuffle: true},
	{name: "hoboware.csv", opts: Options{Device: "hoboware"}, skipped: 6},
	{name: "ibutton.csv", opts: Options{Zone: time.UTC, Device: "ibutton", Order: stamp.DayFirst}},
	{name: "govee.csv", opts: Options{Zone: time.UTC, Device: "govee"}},
	{name: "thingspeak.csv", opts: Options{TempColumn: "field1", Unit: "c", Device: "thingspeak"}},
	{name: "sensor_community.csv", opts: celsius},
	{name: "rtl_433.jsonl", opts: Options{DeviceColumn: "id", Zone: time.UTC}, skipped: 2},
}

func TestRealExportsGiveTheirSummaries(t *testing.T) {
	testenv.SkipIfShort(t)
	for _, export := range realExports {
		t.Run(export.name, func(t *testing.T) {
			path := testenv.Shared(t, "data/"+export.name)
			want := contentOf(t, testenv.Shared(t, "data/expected/"+Stem(path)+".csv"))
			paths := []string{path}
			if export.shuffle {
				lines := strings.Split(strings.TrimSpace(contentOf(t, path)), "\n")
				rows := lines[1:]
				rand.New(rand.NewPCG(1, 2)).Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
				paths = append(paths, writeFile(t, filepath.Base(path), strings.Join(lines, "\n")))
			}
			for _, path := range paths {
				got := readAll(t, path, nil, export.opts)
				if got.err != nil || len(got.faults) > 0 || got.skipped != export.skipped {
					t.Fatalf("%s: error %v, bad lines %q, %d skipped", path, got.err, got.faults, got.skipped)
				}
				if summarize(got.rows) != want {
					t.Errorf("%s: the summaries differ from the expected file; notes: %q", path, got.notes)
				}
			}
		})
	}
}

func TestRealExportsAskForTheFlagsTheyNeed(t *testing.T) {
	testenv.SkipIfShort(t)
	for _, c := range []struct {
		name string
		opts Options
		flag string
	}{
		{"thingspeak.csv", Options{}, "--temp-column"},
		{"govee.csv", Options{}, "--tz"},
		{"ibutton.csv", Options{}, "--day-first or --year-first"},
		{"rtl_433.jsonl", inUTC, "--device-column"},
		// The second station begins on line 8,705.
		{"nycflights13_weather.csv", Options{}, "--device-column"},
	} {
		_, err := Open(testenv.Shared(t, "data/"+c.name), nil, c.opts)
		if err == nil || !strings.Contains(err.Error(), c.flag) {
			t.Errorf("%s: got %v, want a request for %s", c.name, err, c.flag)
		}
	}
}

func contentOf(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// summarize prints hourly summaries as CSV, counting each id once.
func summarize(rows []Row) string {
	type window struct{ start, device string }
	values := map[window]map[string]event.Temperature{}
	for _, row := range rows {
		w := window{row.Event.OccurredAt.Truncate(time.Hour).Format(time.RFC3339), row.Event.Device}
		if values[w] == nil {
			values[w] = map[string]event.Temperature{}
		}
		if _, seen := values[w][row.Event.ID]; !seen {
			values[w][row.Event.ID] = row.Event.Temperature
		}
	}
	var out strings.Builder
	out.WriteString("id_perangkat,jam_window,jumlah,suhu_rata,suhu_min,suhu_max\n")
	for _, w := range slices.SortedFunc(maps.Keys(values), func(a, b window) int {
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.device, b.device))
	}) {
		all := slices.Collect(maps.Values(values[w]))
		var sum event.Temperature
		for _, value := range all {
			sum += value
		}
		// Cutting toward zero at a millionth cannot carry a value across a half of a hundredth.
		mean := sum / event.Temperature(len(all))
		fmt.Fprintf(&out, "%s,%s,%d,%s,%s,%s\n", w.device, w.start, len(all), mean.Fixed(), slices.Min(all).Fixed(), slices.Max(all).Fixed())
	}
	return out.String()
}
