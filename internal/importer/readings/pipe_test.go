package readings

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/rekap/rekap/internal/importer/readings/table"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// livePipe gives one line a read, and fails the test if it is read before the line is due.
type livePipe struct {
	t         *testing.T
	lines     []string
	sent, due int
}

func (p *livePipe) Read(buf []byte) (int, error) {
	if p.sent == p.due {
		p.t.Errorf("waited for line %d", p.sent+1)
		return 0, io.EOF
	}
	p.sent++
	return copy(buf, p.lines[p.sent-1]+"\r\n"), nil
}

func TestALivePipeYieldsRowsAsTheyArrive(t *testing.T) {
	for _, lines := range [][]string{
		{envelopeA, envelopeB},
		{"garbage", envelopeA, envelopeB},
		{flatA, flatB},
		{"device,time,temp", "a,17/11/2026 08:05,24.5", "b,18/11/2026 20:00,-3.25"},
	} {
		pipe := &livePipe{t: t, lines: lines, due: len(lines) - 1}
		r, err := Open("-", pipe, celsius)
		if err != nil {
			t.Fatal(err)
		}
		if lines[0] == "garbage" {
			if row, err := r.Next(); err != nil || row.Err == nil {
				t.Error("the broken line was accepted")
			}
		}
		for _, device := range []string{"a", "b"} {
			if row, err := r.Next(); err != nil || row.Event.Device != device {
				t.Errorf("%q: got %+v, %v", lines, row, err)
			}
			pipe.due++
		}
		if _, total := r.Progress(); total != -1 || r.Close() != nil {
			t.Errorf("a pipe has the size %d, or cannot be closed", total)
		}
	}
}

func TestAPipeMayBreakAnywhere(t *testing.T) {
	for _, name := range []string{"CRLF", "details above", "note on two lines", "flat, indented", "envelopes, an array"} {
		readAll(t, "-", iotest.OneByteReader(strings.NewReader(spellings[name])), celsius).expect(t, twoReadings)
	}
}

func TestAPipeStopsAtTheFirstRowThatNeedsAFlag(t *testing.T) {
	const head, sound = "sensor,time,temp\n", "a,2026-11-17 08:05Z,24.5 °C\n"
	for row, flag := range map[string]string{
		"a,2026-11-17 08:06,24 °C":    "--tz",
		"a,2026-11-17 08:06Z,24":      "--unit",
		"a,01/02/2026 08:06Z,24 °C":   "--day-first or --month-first",
		"a,2026-11-17 08:06Z,-127 °C": "--ignore-values",
		"\xc4,2026-11-17 08:06Z,4 °C": "--encoding",
	} {
		content := head + sound + row + "\n" + sound
		for _, pipe := range []io.Reader{strings.NewReader(content), iotest.OneByteReader(strings.NewReader(content))} {
			o := readAll(t, "-", pipe, Options{})
			if refusal, _ := errors.AsType[*Refusal](o.err); len(o.rows) != 1 || refusal == nil || !strings.Contains(refusal.Error(), flag) {
				t.Errorf("%q: got %q and %v, want one reading and a request for %s", row, o.readings(), o.err, flag)
			}
		}
	}
}

func TestAnArrayOnOneLongLineComesThroughAPipe(t *testing.T) {
	const count = 50_000
	o := readAll(t, "-", strings.NewReader("["+strings.Repeat(envelopeA+",", count-1)+envelopeB+"]"), Options{})
	if len(o.rows) != count || o.err != nil || len(o.faults) > 0 {
		t.Errorf("%d rows, bad lines %q, %v", len(o.rows), o.faults, o.err)
	}
}

func TestAFollowedLineWithoutItsEndIsNoReading(t *testing.T) {
	r, err := Follow("log.csv", strings.NewReader("time,temp\n2026-11-17 08:05,21.5\n2026-11-17 08:06,2"), ofProbe, CarriedHead{Keep: func(table.Head, bool) error { return nil }})
	testenv.Must(t, err)
	whole, _ := r.Next()
	cut, _ := r.Next()
	if whole.Event.Temperature.String() != "21.5" || cut.Line != 3 || cut.Err == nil {
		t.Errorf("got %+v and %+v", whole, cut)
	}
}

func TestAPipeHasNoNameForItsDevice(t *testing.T) {
	_, err := Open("-", strings.NewReader("time,temp\n2026-11-17,1\n"), inUTC)
	if err == nil || !strings.Contains(err.Error(), "--device") {
		t.Errorf("got %v", err)
	}
}
