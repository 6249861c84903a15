package readings

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/importer/readings/input"
	"github.com/rekap/rekap/internal/importer/readings/stamp"
	"github.com/rekap/rekap/internal/importer/readings/table"
)

var refusals = map[string]struct {
	content string
	opts    Options
	want    string
}{
	"no zone":               {plainCSV, Options{}, "--tz"},
	"zone by letters":       {"time,temp\n2026-11-17 08:05 CST,1\n", Options{}, "--tz"},
	"dates both ways":       {"time,temp\n01/02/2026 08:05,1\n02/02/2026 08:05,1\n", inUTC, "--day-first or --month-first"},
	"dates disagree":        {"time,temp\n13/02/2026,1\n02/13/2026,1\n01/02/2026,1\n", inUTC, "disagree"},
	"order contradicted":    {"time,temp\n01/02/2026,1\n13/02/2026,1\n", Options{Order: stamp.MonthFirst}, "pass --day-first"},
	"two temperatures":      {"time,temp_in,Probe 2 (°C)\n2026-11-17,1,2\n", inUTC, `"temp_in", "Probe 2 (°C)"; choose one with --temp-column`},
	"no temperature":        {"time,value\n2026-11-17,1\n", inUTC, "--temp-column"},
	"two times":             {"start,end,temp\n2026-11-17 08:00,2026-11-17 09:00,1\n", inUTC, "--time-column"},
	"one cell, open quote":  {"8 3.25\n\"", inUTC, "columns separated by"},
	"only a clock":          {"time,temp\n08:05,1\n", inUTC, "--time-column"},
	"unreadable clock":      {"date,time,temp\n2026-11-17,morning,1\n", inUTC, "time of day"},
	"seconds since start":   {"time,temp\n0,1\n60,2\n", inUTC, "no column holds dates"},
	"two devices":           {"device,sensor_id,time,temp\na,1,2026-11-17,1\n", inUTC, "--device-column"},
	"perhaps devices":       {"room,time,temp\na,2026-11-17,1\nb,2026-11-18,1\n", inUTC, "--device-column"},
	"devices, unknown name": {"x,time,temp\na,2026-11-17,1\nb,2026-11-17,1\n", inUTC, "--device-column"},
	"devices further down": {
		"site,time,temp\n" + strings.Repeat("a,2026-11-17,1\n", 2*table.SampleRows) + "b,2026-11-17,1\n", inUTC, "--device-column",
	},
	"devices merged":        {plainCSV, Options{Device: "x"}, "would merge"},
	"unit of a neighbour":   {"time,temp,Dew point (°F)\n2026-11-17,70,50\n", inUTC, "--unit"},
	"perhaps kelvin":        {"time,temp\n2026-11-17,271.2\n", inUTC, "--unit c, f or k"},
	"zone in the header":    {"Time (CEST),temp\n2026-07-17 08:05,1\n", Options{}, "--tz"},
	"offset without a sign": {"Date.Time..GMT.04.00,temp\n2026-07-17 08:05,1\n", Options{}, "--tz"},
	"ids at one time":       {"id,time,temp\n1,2026-11-17,1\n2,2026-11-17,1\n", inUTC, "--device-column"},
	"two exact times":       {"start,end,temp\n2026-11-17T08:00Z,2026-11-17T09:00Z,1\n", inUTC, "--time-column"},
	"list in an object":     {`{"feeds":[` + flatA + `]}`, inUTC, `a list in "feeds"`},
	"two units":             {"time,Temp °C/°F\n2026-11-17,70\n", inUTC, "--unit"},
	"mixed quantities":      {"time,metric,value,unit\n2026-11-17,temp,9,C\n2026-11-17,soil temp,2,C\n", inUTC, "several quantities"},
	"unquoted comma":        {"time,temp\n2026-11-17,24,5\n2026-11-18,3,5\n", inUTC, "decimal comma"},
	"unknown column":        {plainCSV, Options{TempColumn: "t2"}, `the columns are "device", "time", "temp"`},
	"device for envelopes":  {envelopeA, Options{Device: "x"}, "drop --device"},
	"unit for envelopes":    {envelopeA, Options{Unit: "f"}, "drop --unit"},
	"no unit":               {plainCSV, inUTC, "--unit"},
	"no device":             {"time,temp\n2026-11-17,1\n", celsius, "--device-from-name"},
	"the year may be first": {"time,temp\n26/11/17,1\n26/11/18,1\n", ofProbe, "--day-first or --year-first"},
	"seconds cut off":       {"time,temp\n2026-11-17 08:05,1\n2026-11-17 08:05,1\n2026-11-17 08:05,2\n", ofProbe, "--repeats"},
	"a fault code far down": {"time,temp\n" + strings.Repeat("2026-11-17,1\n", 2*table.SampleRows) + "2026-11-18,-127.00\n", ofProbe, "--ignore-values=-127"},
	"a device in Latin-1":   {"device,time,temp\nK\xfchl,2026-11-17,1\n", celsius, "--encoding"},
	"unit contradicted":     {"time,temp_f\n2026-11-17,70\n", ofProbe, "drop --unit"},
	"zone contradicted":     {"Time (GMT+07:00),temp\n2026-11-17 08:05,1\n", ofProbe, "drop --tz"},
	"channels of a device":  {"sensor,channel,time,temp\n9,1,2026-11-17,4\n9,2,2026-11-17,-18\n", celsius, `--device-column "sensor,channel"`},
	"summaries":             {"id_perangkat,jam_window,jumlah,suhu_rata\na,2026-11-17T08:00:00Z,2,4.00\n", celsius, "own summaries"},
	"summary envelopes": {
		`{"event_id":"1","occurred_at":"2026-11-17T08:05:00Z","data":{"id_perangkat":"a","jam_window":"2026-11-17T08:00:00Z","jumlah":2,"suhu_rata":4}}`,
		Options{}, "own summaries",
	},
	"bad unit":         {plainCSV, Options{Unit: "r"}, "c, f or k"},
	"empty":            {"\n", inUTC, "empty"},
	"header only":      {"time,temp\n", inUTC, "no rows"},
	"old workbook":     {"\xd0\xcf\x11\xe0\xa1\xb1", inUTC, "save it as .xlsx"},
	"damaged workbook": {"PK\x03\x04 cut short", inUTC, "xlsx"},
	"damaged gzip":     {"\x1f\x8b\x08\x00\x00", inUTC, "gzip"},
}

func TestOpenRefusesWhatItWouldHaveToGuess(t *testing.T) {
	for name, c := range refusals {
		t.Run(name, func(t *testing.T) {
			r, err := Open(writeFile(t, "probe.csv", c.content), nil, c.opts)
			if err == nil {
				t.Fatalf("accepted, with notes %q", r.Notes())
			}
			if !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %q, want %q in it", err, c.want)
			}
		})
	}
}

func TestABrokenLineTakesNoOtherWithIt(t *testing.T) {
	const csvHead, csvA, csvB = "device,time,temp,note\n", "a,2026-11-17 08:05,24.5,x\n", "b,2026-11-18 20:00,-3.25,\"y\"\n"
	long := strings.Repeat("x", input.MaxLineBytes+1)
	for _, c := range []struct{ head, a, b, broken, cause string }{
		{csvHead, csvA, csvB, "garbage", "the row has 1 fields"},
		{csvHead, csvA, csvB, "some,other,words,here", `the time "other"`},
		{csvHead, csvA, csvB, `c,2026-11-17 09:00,1,"open`, "a quote is opened"},
		{csvHead, csvA, csvB, `"c`, "a quote is opened"},
		{csvHead, csvA, csvB, `"c"d,2026-11-17 09:00,1,x`, "text follows a closing quote"},
		{csvHead, csvA, csvB, "c,2026-11-17 09:00,2", "the row has 3 fields"},
		{csvHead, csvA, csvB, "c,2026-11-17 09:00,24,5,x", "the row has 5 fields"},
		{csvHead, csvA, csvB, "c,2026-11-17 09:00,24,5,", "the row has 5 fields"},
		{csvHead, csvA, csvB, "c,2026-02-30 09:00,1,x", "the time"},
		{csvHead, csvA, csvB, "c,,1,x", "the row has no time"},
		{csvHead, csvA, csvB, "c,2026-11-17 09:00,warm,x", `the temperature "warm"`},
		{csvHead, csvA, csvB, `c,2026-11-17 09:00,"1,234",x`, `the temperature "1,234" could have`},
		{csvHead, csvA, csvB, ",2026-11-17 09:00,1,x", "the device is missing"},
		{csvHead, csvA, csvB, long, "the line is longer"},
		{"", envelopeA + "\n", envelopeB + "\n", envelopeA[:50], "the event is not valid JSON"},
		{"", envelopeA + "\n", envelopeB + "\n", envelopeA[30:], "the event is not a JSON object"},
		{"", envelopeA + "\n", envelopeB + "\n", `{"event_id":"3"}`, "occurred_at is missing"},
		{"", envelopeA + "\n", envelopeB + "\n", "{", "the "},
		{"", envelopeA + "\n", envelopeB + "\n", long, "the line is longer"},
		{"", flatA + "\n", flatB + "\n", flatA[:30], "the line is not valid JSON"},
		{"", flatA + "\n", flatB + "\n", flatA + flatA, "the line has text after"},
		{"[\n", envelopeA + ",\n", envelopeB + ",\n", envelopeA[:70], "the JSON object that starts here"},
	} {
		for place, content := range []string{c.broken + "\n" + c.a + c.b, c.a + c.broken + "\n" + c.b, c.a + c.b + c.broken} {
			line := strconv.Itoa(strings.Count(c.head, "\n") + place + 1)
			t.Run(fmt.Sprintf("%.30s on line %s", c.broken, line), func(t *testing.T) {
				o := readText(t, c.head+content, celsius)
				if isFooter := place == 2 && !strings.ContainsAny(c.broken, `0123456789"{x`); !isFooter {
					o.expect(t, twoReadings, line+": "+c.cause)
				} else if o.expect(t, twoReadings); o.skipped != 1 {
					t.Errorf("%d lines are counted as skipped, want the footer", o.skipped)
				}
			})
		}
	}
}

func TestARowAboveTheHeaderIsReported(t *testing.T) {
	readText(t, "c,2026-11-16 08:05,1\n"+plainCSV, celsius).expect(t, twoReadings, "1: this row stands above")
}

func TestAnotherHeaderEndsTheFile(t *testing.T) {
	o := readText(t, plainCSV+"c,2026-11-19 08:00,1\ndevice,time,temp_f\nc,2026-11-19 09:00,70\n", celsius)
	if len(o.rows) != 3 || o.err == nil || !strings.Contains(o.err.Error(), "line 5 starts a table") {
		t.Errorf("got %s, %v", o.readings(), o.err)
	}
}

func TestATemperatureFieldThatAppearsLateIsAskedAbout(t *testing.T) {
	content := strings.Repeat(flatA+"\n", table.SampleRows) + strings.Replace(flatA, "temp", "temp_f", 1)
	if o := readText(t, content, celsius); len(o.rows) > 0 || o.err == nil || !strings.Contains(o.err.Error(), `"temp_f"`) {
		t.Errorf("%d rows, %v", len(o.rows), o.err)
	}
}

func TestOneRefusalNamesEveryFlagAndItsExampleWorks(t *testing.T) {
	const content = "time,value\n01/02/26 08:05,4\n01/02/26 08:05,4\n01/02/26 08:05,5\n01/02/26 08:06,9999\n"
	refusal, _ := errors.AsType[*Refusal](readText(t, content, Options{}).err)
	if refusal == nil || refusal.Example == nil {
		t.Fatalf("got %v", refusal)
	}
	for _, flag := range []string{"--temp-column", "--device", "--year-first", "--tz", "--unit", "--repeats", "--ignore-values"} {
		if !strings.Contains(refusal.Error(), flag) {
			t.Errorf("%s is not named in %q", flag, refusal.Reasons)
		}
	}
	if o := readText(t, content, *refusal.Example); o.err != nil || len(o.rows) != 3 {
		t.Errorf("with %+v: %q, %v", refusal.Example, o.readings(), o.err)
	}
}

func TestGzipThatIsCutShortIsAnError(t *testing.T) {
	packed := gzipped(t, plainCSV+strings.Repeat("a,2026-11-17 08:05:00,24.5\n", 50*table.SampleRows))
	if o := readText(t, packed[:len(packed)-20], celsius); o.err == nil || !strings.Contains(o.err.Error(), "cut short") {
		t.Errorf("got %v after %d rows", o.err, len(o.rows))
	}
}

var hostileText = []string{
	"time,\x1b[2Jtemp\n2026-11-17,\x1b]0;x\a\n\x9b1m,1\n2026-11-17,1\n",
	"\x1b[2J,\u202eb\n2026-11-17,1\n",
	envelopeA + "\n" + strings.Replace(envelopeA, "24.5", "\"\u009b2J\"", 1) + "\n" + strings.Replace(envelopeA, `"1"`, "[\t1]", 1),
	flatA + "\n{\"\\u001b[2J\":1,\"\\u001b[2J\":2}\n{\"\u009b\":x}",
}
