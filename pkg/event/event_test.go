package event

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"
)

const compact = `{"event_id":"ev-001","occurred_at":"2026-11-07T08:05:00Z","data":{"id_perangkat":"sensor-01","suhu_c":24.5}}`

var sample = Event{
	ID: "ev-001", OccurredAt: time.Date(2026, 11, 7, 8, 5, 0, 0, time.UTC), Device: "sensor-01", Temperature: 24_500_000,
}

func edited(from, to string) string { return strings.Replace(compact, from, to, 1) }

var sameEvent = []string{
	compact,
	"\ufeff" + compact + "\r\n",
	`{ "data": {"suhu_c": 2.45e1, "x": [{}], "id_perangkat": "sensor\u002d01"}, "v": null,
	   "occurred_at": "2026-11-07T15:05:00.000+07:00", "event_id": "ev-001", "data.suhu_c": 1 }`,
	edited("T08:05:00Z", " 08:05:00z"),
	edited("08:05:00Z", "08:05Z"),
	edited("08:05:00Z", "15:05:00+0700"),
	// As Kafka Connect's JsonConverter writes it.
	strconv.Quote(compact),
	`{"schema":{"type":"string","optional":false},"payload":` + strconv.Quote(compact) + `}`,
	`{"schema":{"type":"struct"},"payload":` + compact + `}`,
	edited(`"data"`, `"schema":1,"payload":"x","data"`),
}

func TestSpellingsOfOneEvent(t *testing.T) {
	for _, text := range sameEvent {
		if got, err := Parse(text); err != nil || got != sample {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
	if got := string(sample.AppendJSON(nil)); got != compact {
		t.Errorf("written as %s", got)
	}
}

var refusals = []struct{ text, field, reason string }{
	{"", "", "not a JSON object"},
	{"[1]", "", "not a JSON object"},
	{strconv.Quote(strconv.Quote(compact)), "", "not a JSON object"},
	{`{"schema":null,"payload":` + strconv.Quote(edited("24.5", "null")) + `}`, FieldTemperature, "missing"},
	{`{"id":1,"payload":` + compact + `}`, FieldID, "missing"},
	{compact[:50], "", "not valid JSON"},
	{compact + compact, "", "one event at a time"},
	{edited("24.5", "024.5"), "", "not valid JSON"},
	{edited("24.5", "24."), "", "not valid JSON"},
	{edited("24.5", `24.5,"suhu_c":1`), "", "duplicate"},
	{edited("sensor-01", "sensor-\xff"), "", "UTF-8"},
	{edited("24.5", `24.5,"x":`+strings.Repeat("[", 20000)), "", "nested more than 10000 levels deep"},
	{edited("24.5", `24.5,"x":"`+strings.Repeat("x", MaxBytes)+`"`), "", "the limit is 524288"},
	{edited(`"event_id"`, `"id"`), FieldID, "missing"},
	{edited(`"ev-001"`, `""`), FieldID, "empty"},
	{edited(`"ev-001"`, `1`), FieldID, "JSON string"},
	{edited("ev-001", strings.Repeat("é", 129)), FieldID, "258 bytes"},
	{edited("sensor-01", `a\u001b[2J`), FieldDevice, "control character"},
	{edited("sensor-01", "a\u009b"), FieldDevice, "control character"},
	{edited("00Z", "00"), FieldOccurredAt, "zone"},
	{edited("2026", "2037"), FieldOccurredAt, "ten years ahead"},
	{edited("24.5", "null"), FieldTemperature, "missing"},
	{edited("24.5", `"24.5"`), FieldTemperature, "JSON number"},
	{edited("24.5", "true"), FieldTemperature, "not a decimal number"},
	{edited("24.5", "-273.150001"), FieldTemperature, "outside the valid range"},
	{edited("24.5", "10000.000001"), FieldTemperature, "outside the valid range"},
}

func TestInvalidEventsNameFieldAndReason(t *testing.T) {
	for _, c := range refusals {
		e, err := Parse(c.text)
		if err == nil {
			err = e.Validate(DefaultRange(), sample.OccurredAt)
		}
		got, ok := errors.AsType[*InvalidError](err)
		if !ok || got.Field != c.field || !strings.Contains(got.Reason, c.reason) {
			t.Errorf("%.120s: got %.200v; want field %q and %q", c.text, err, c.field, c.reason)
		}
	}
}

func TestAnInvalidEventNamesItsDevice(t *testing.T) {
	for _, text := range []string{
		edited("24.5", "null"), edited("24.5", `"24.5"`), edited("24.5", "NaN"), edited("00Z", "00"), edited(`"ev-001"`, "1"),
		compact[:len(compact)-5], compact + compact, strconv.Quote(edited("24.5", "nan")),
		`{"schema":null,"payload":` + edited("24.5", "null") + `}`,
		edited("24.5", `24.5,"x":"`+strings.Repeat("x", MaxBytes)+`"`),
	} {
		if e, err := Parse(text); err == nil || e.Device != sample.Device {
			t.Errorf("%.120s: got %+v, %v", text, e, err)
		}
	}
	want := sample
	want.Temperature = 0
	if got, _ := Parse(edited("24.5", "true")); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	for _, text := range []string{compact[:85], edited(`"sensor-01"`, "1"), edited(`"data"`, `"other"`)} {
		if e, err := Parse(text); err == nil || e.Device != "" {
			t.Errorf("%s: got %+v, %v", text, e, err)
		}
	}
}

func TestAnUnsetClockIsInvalidAndHistoryIsNot(t *testing.T) {
	for at, unset := range map[string]bool{
		"1970-01-01T00:00:00Z": true, "1970-01-01T00:00:00+14:00": true, "1969-12-31T23:59:59Z": true,
		"1970-01-21T18:20:38Z": true, // seconds that were taken for milliseconds
		"1970-02-19T17:02:47Z": true, // the end of a 32-bit count of milliseconds
		"0001-01-01T00:00:00Z": true, "0001-01-01T00:00:00+07:00": true, "0001-11-07T08:05:00Z": true, "1601-01-01T00:00:09Z": true,

		"1659-01-01T00:00:00Z": false, "1900-01-01T00:00:00Z": false, "1969-12-30T23:59:59Z": false,
		"1970-03-01T00:00:00Z": false, "1971-01-01T00:00:00Z": false, "2000-01-01T00:00:00Z": false,
	} {
		e, err := Parse(edited("2026-11-07T08:05:00Z", at))
		if err != nil {
			t.Fatal(err)
		}
		err = e.Validate(DefaultRange(), sample.OccurredAt)
		got, refused := errors.AsType[*InvalidError](err)
		if refused != unset || refused && (got.Field != FieldOccurredAt || !strings.Contains(got.Reason, "clock was not set")) {
			t.Errorf("%s: got %v", at, err)
		}
	}
}

func TestLimitsThemselvesAreValid(t *testing.T) {
	for _, text := range []string{
		edited("24.5", "-273.15"), edited("24.5", "10000"), edited("2026", "2036"),
		edited("ev-001", strings.Repeat("é", 128)),
	} {
		e, err := Parse(text)
		if err = errors.Join(err, e.Validate(DefaultRange(), sample.OccurredAt)); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestRangeText(t *testing.T) {
	for _, text := range []string{"-40..85.5", "-40:85.5", "-40, 85.5"} {
		var r Range
		if err := r.UnmarshalText([]byte(text)); err != nil || r.String() != "-40..85.5" {
			t.Errorf("%q: got %v, %v", text, r, err)
		}
	}
	for _, text := range []string{"", "5", "9..1", "a..b", "0..1e7"} {
		if err := new(Range).UnmarshalText([]byte(text)); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestSummaryFormats(t *testing.T) {
	s := Summary{
		Device: `a"b`, WindowStart: sample.OccurredAt.Truncate(time.Hour), Count: 2,
		Mean: 24_600_000, Min: -500_000, Max: 24_700_000, LastEventAt: sample.OccurredAt,
	}
	const flat = `{"id_perangkat":"a\"b","jam_window":"2026-11-07T08:00:00Z","jumlah":2,"suhu_rata":24.60,"suhu_min":-0.50,"suhu_max":24.70}`
	envelope := `{"event_id":"` + s.ID() + `","occurred_at":"2026-11-07T08:05:00Z","data":` + flat + `}`
	if got := string(s.AppendJSON([]byte("x"))); got != "x"+envelope {
		t.Errorf("written as %s", got)
	}
	if got, err := ParseSummary(envelope); err != nil || got != s {
		t.Errorf("envelope: got %+v, %v", got, err)
	}
	s.LastEventAt = time.Time{}
	if got, err := ParseSummary(flat); err != nil || got != s {
		t.Errorf("flat: got %+v, %v", got, err)
	}
	other := s
	if other.Count++; other.ID() == s.ID() {
		t.Error("different summaries share an id")
	}
	if _, err := ParseSummary(compact); err == nil {
		t.Error("an event was read as a summary")
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range sameEvent {
		f.Add(text)
	}
	for _, c := range refusals {
		f.Add(c.text[:min(len(c.text), 500)])
	}
	f.Fuzz(func(t *testing.T, text string) {
		general, err := parseAny(text)
		if quick, ok := parseCompact(text); ok && (err != nil || quick != general) {
			t.Fatalf("the quick path gives %+v, the general one %+v, %v", quick, general, err)
		}
		if err != nil || general.Validate(DefaultRange(), sample.OccurredAt) != nil {
			return
		}
		if again, err := Parse(string(general.AppendJSON(nil))); err != nil || again != general {
			t.Fatalf("%+v came back as %+v, %v", general, again, err)
		}
	})
}
