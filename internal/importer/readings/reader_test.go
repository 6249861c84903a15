package readings

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/importer/readings/stamp"
	"github.com/rekap/rekap/pkg/event"
)

// outcome is all that a Reader said about a file.
type outcome struct {
	rows    []Row
	faults  []string // "line: cause"
	notes   []string
	skipped int64
	err     error // from Open, or the final one
}

func readAll(t testing.TB, path string, stdin io.Reader, opts Options) outcome {
	t.Helper()
	r, err := Open(path, stdin, opts)
	if err != nil {
		return outcome{err: err}
	}
	defer func() {
		if err := r.Close(); err != nil {
			t.Error(err)
		}
	}()
	o := outcome{notes: r.Notes()}
	for {
		row, err := r.Next()
		if row.Err != nil {
			o.faults = append(o.faults, fmt.Sprintf("%d: %v", row.Line, row.Err))
			continue
		}
		if err != nil {
			if o.skipped = r.Skipped(); !errors.Is(err, io.EOF) {
				o.err = err
			}
			return o
		}
		o.rows = append(o.rows, row)
	}
}

func writeFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// readText reads content as a file named probe.csv: the extension decides nothing.
func readText(t testing.TB, content string, opts Options) outcome {
	t.Helper()
	return readAll(t, writeFile(t, "probe.csv", content), nil, opts)
}

// readings prints the rows as "device time value", with a semicolon between them.
func (o outcome) readings() string {
	var printed []string
	for _, row := range o.rows {
		at := row.Event.OccurredAt.Format("2006-01-02T15:04:05.999999999Z07:00")
		printed = append(printed, fmt.Sprintf("%s %s %s", row.Event.Device, at, row.Event.Temperature))
	}
	return strings.Join(printed, "; ")
}

// expect wants these readings, and one bad line for each of faults, which gives its start.
func (o outcome) expect(t *testing.T, readings string, faults ...string) {
	t.Helper()
	if o.err != nil {
		t.Fatalf("refused: %v", o.err)
	}
	if got := o.readings(); got != readings {
		t.Errorf("got  %s\nwant %s\nnotes: %q", got, readings, o.notes)
	}
	if !slices.EqualFunc(o.faults, faults, strings.HasPrefix) {
		t.Errorf("bad lines: %q, want %q", o.faults, faults)
	}
}

func zone(t testing.TB, name string) *time.Location {
	t.Helper()
	location, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return location
}

var (
	inUTC = Options{Zone: time.UTC}
	// celsius is for a file that states only its device, and ofProbe for one that states nothing.
	celsius = Options{Zone: time.UTC, Unit: "c"}
	ofProbe = Options{Zone: time.UTC, Unit: "c", Device: "probe"}
)

func TestDerivedIDNeverChanges(t *testing.T) {
	e := event.Event{Device: "sensor-01", OccurredAt: time.Date(2026, 11, 7, 8, 5, 0, 250_000_000, time.UTC), Temperature: -24_500_000}
	if got, want := deriveID(&e), "c5d2b8ed499648f107c1463e6e46776b"; got != want {
		t.Errorf("id %s, want %s: files that were imported before would be counted again", got, want)
	}
}

func TestOneReadingHasOneIDInEveryFormat(t *testing.T) {
	want := deriveID(&event.Event{Device: "a", OccurredAt: time.Date(2026, 11, 17, 8, 5, 0, 0, time.UTC), Temperature: 25 * event.Degree})
	for _, content := range []string{
		"device,time,temp_c\na,2026-11-17T08:05:00Z,25\n",
		"id;Sensor;Zeit;Temp °F\n17;a;17.11.2026 15:05 +07:00;77,0\n",
		"event_id,device,time,temp_c\n,a,1794902700,25.000\n",
		`{"id":9,"device":"a","ts":1794902700000,"temp_k":298.15}`,
		`{"occurred_at":"2026-11-17T08:05:00Z","data":{"id_perangkat":"a","suhu_c":2.5e1}}`,
	} {
		if o := readText(t, content, Options{}); len(o.rows) != 1 || o.rows[0].Event.ID != want {
			t.Errorf("%q: got %+v, want id %s", content, o, want)
		}
	}
}

func TestOwnIDIsKept(t *testing.T) {
	o := readText(t, "event_id,time,temp\nev-1,2026-11-17T08:05:00Z,25\n", ofProbe)
	if len(o.rows) != 1 || o.rows[0].Event.ID != "ev-1" || o.rows[0].Envelope != "" {
		t.Errorf("got %+v", o)
	}
}

func TestEnvelopeKeepsUnknownFieldsAndGainsAnID(t *testing.T) {
	const rest = `"occurred_at":"2026-11-17T08:05:00Z","data":{"id_perangkat":"a","suhu_c":25,"battery":3}}`
	for _, content := range []string{"{" + rest, `{"event_id":null,` + rest, "[\n  {\n    " + rest + "\n]"} {
		o := readText(t, content, Options{})
		o.expect(t, "a 2026-11-17T08:05:00Z 25")
		if want := `{"event_id":"` + deriveID(&o.rows[0].Event) + `",` + rest; o.rows[0].Envelope != want {
			t.Errorf("envelope %s, want %s", o.rows[0].Envelope, want)
		}
	}
}

func TestNotesSayWhatWasConcluded(t *testing.T) {
	o := readText(t, "Fridge\nDate;Time;Temp (°F)\n17/11/2026;08:05;41,0\n", Options{Zone: time.UTC, DeviceFromName: true})
	want := []string{
		"format: text separated by semicolons; header on line 2",
		`temperature: column "Temp (°F)", °F from the header, with a decimal comma`,
		`device: "probe" from --device-from-name`,
		`time: column "Date" + "Time", day first, so "17/11/2026 08:05" is 17 November 2026 08:05`,
		"zone: UTC from --tz",
	}
	if !slices.Equal(o.notes, want) {
		t.Errorf("got %q, %v", o.notes, o.err)
	}
}

func TestFlagsThatHaveNoEffectAreNamed(t *testing.T) {
	for _, content := range []string{"device,time,temp_c\na,2026-11-17T08:05:00Z,25\n", envelopeA} {
		notes := strings.Join(readText(t, content, Options{Zone: zone(t, "Asia/Jakarta"), Order: stamp.DayFirst}).notes, "\n")
		if !strings.Contains(notes, "--tz") || !strings.Contains(notes, "--day-first") {
			t.Errorf("%q: the notes are %q", content, notes)
		}
	}
}

func TestProgressReachesTheSize(t *testing.T) {
	content := "time,temp\n" + strings.Repeat("2026-11-17T08:05:00Z,25\n", 10_000)
	r, err := Open(writeFile(t, "probe.csv", content), nil, ofProbe)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	if read, total := r.Progress(); read >= total || total != int64(len(content)) {
		t.Errorf("at the start: %d of %d", read, total)
	}
	for err == nil {
		_, err = r.Next()
	}
	if read, total := r.Progress(); read != total || !errors.Is(err, io.EOF) {
		t.Errorf("at the end: %d of %d, %v", read, total, err)
	}
}
