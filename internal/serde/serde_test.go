package serde

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/tidwall/gjson"

	"github.com/rekap/rekap/internal/serde/calendar"
)

func keyOf(raw string) ([]byte, error) {
	var fields [1]Field
	if err := NewPicker(nil, []FieldPath{{"k"}}).Pick(`{"k":`+raw+`}`, fields[:]); err != nil {
		return nil, err
	}
	return Key(fields[0])
}

func TestKeys(t *testing.T) {
	for raw, want := range map[string]string{
		`12`: "12", `12.0`: "12", `1.2e1`: "12", `120E-1`: "12", `"12"`: "12", `"12.0"`: "12.0", `"007"`: "007", `""`: "",
		`-0`: "0", `-0.0`: "0", `0e99999999999999999999`: "0", `1e3`: "1000", `100`: "100", `-0.0500`: "-0.05", `1e-3`: "0.001",
		`18000000000000000001.0`: "18000000000000000001", `0.10000000000000000001`: "0.10000000000000000001",
		`"\ufffd"`: "\ufffd", `"\ud83d\ude00"`: "😀", "\"caf\xe9\"": `has "caf\xe9", which is not valid Unicode`,
		`"\ud83d"`: `has "\"\\ud83d\"", which is not valid Unicode`,
		`1e5000`:   "is 1e5000, which has more than 4096 digits when it is written out",
		`true`:     "must be a string or a number, not true",
	} {
		key, err := keyOf(raw)
		if got := string(key); err == nil && (got != want || key == nil) || err != nil && err.Error() != want {
			t.Errorf("%s: got %q, %v; want %q", raw, got, err, want)
		}
	}
}

func TestANumbersKeyIsItsExactValue(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		number := fmt.Sprintf("%d.%0*de%d", random.Int64N(2000)-1000, 1+random.IntN(6), random.IntN(50)*10, random.IntN(40)-20)
		exact, _ := new(big.Rat).SetString(number)
		decimals, _ := exact.FloatPrec()
		if key, err := keyOf(number); err != nil || string(key) != exact.FloatString(decimals) {
			t.Fatalf("%s: got %q, %v; want %s", number, key, err, exact.FloatString(decimals))
		}
	}
}

func TestTimes(t *testing.T) {
	const instant = "2026-11-07T08:05:00Z"
	for _, c := range []struct{ format, zone, raw, want string }{
		{"", "", `"2026-11-07T08:05:00Z"`, instant},
		{"", "", `"2026-11-07 15:05:00+07"`, instant},
		{"", "Europe/Berlin", `"2026-11-07T15:05+07:00"`, instant},
		{"", "", `1794038700`, instant},
		{"", "", `1794038700.25`, "2026-11-07T08:05:00.25Z"},
		{"", "", `"1794038700000"`, instant},
		{"", "", `1794038700000999`, instant},
		{"", "", `1794038700000999999`, instant},
		{"", "", `631152000`, "1990-01-01T00:00:00Z"},
		{"", "", `4102444799999`, "2099-12-31T23:59:59.999Z"},
		{"", "", `631151999`, "not between 1990 and 2099"},
		{"", "", `4102444800000`, "not between 1990 and 2099"},
		{"", "", `0`, "left.time_format"},
		{"", "", `1e999`, "left.time_format"},
		{"", "", `20261107`, "left.time_format"},
		{"", "UTC", `"202611070805"`, "left.time_format"},
		{"", "", `20261107080500`, "left.time_format"},
		{"", "", `20261107080500123`, "left.time_format"},
		{"", "", `"07/11/2026"`, "left.time_format"},
		{"", "", `true`, "left.time_format"},
		{"", "", `""`, "left.time_format"},
		{"", "", `null`, "is missing"},
		{"", "", `"2026-11-07T08:05:00"`, "left.time_zone"},
		{"", "Asia/Jakarta", `"2026-11-07 15:05"`, instant},
		{"", "-03:30", `"2026-11-07T04:35:00.000"`, instant},

		{"", "Europe/Berlin", `"2026-03-29T01:59:59"`, "2026-03-29T00:59:59Z"},
		{"", "Europe/Berlin", `"2026-03-29T02:00:00"`, "the clocks skip"},
		{"", "Europe/Berlin", `"2026-03-29T03:00:00"`, "2026-03-29T01:00:00Z"},
		{"", "Europe/Berlin", `"2026-10-25T01:59:59"`, "2026-10-24T23:59:59Z"},
		{"", "Europe/Berlin", `"2026-10-25T02:00:00"`, "occurs twice"},
		{"", "Europe/Berlin", `"2026-10-25T03:00:00"`, "2026-10-25T02:00:00Z"},
		{"", "Australia/Lord_Howe", `"2026-04-05T01:45:00"`, "occurs twice"},

		{"%Y%m%d%H%M", "UTC", `"202611070805"`, instant},
		{"%Y%m%d%H%M", "Asia/Jakarta", `202611071505`, instant},
		{"%Y%m%d%H%M", "", `202611071505`, "left.time_zone"},
		{"%Y%m%d%H%M", "UTC", `"2026-11-07T08:05:00Z"`, "not a time of the form"},
		{"%d/%m/%Y %I:%M %p", "UTC", `"7/11/2026 8:05 AM"`, instant},
		{"%d/%m/%Y", "UTC", `"31/02/2026"`, "not a time of the form"},
		{"%d/%b/%Y:%T %z", "", `"07/Nov/2026:15:05:00 +0700"`, instant},
		{"%F %T.%f%z", "Europe/Berlin", `"2026-11-07 15:05:00.25+07:00"`, "2026-11-07T08:05:00.25Z"},
		{"%s", "", `-86400.5`, "1969-12-30T23:59:59.5Z"},
		{"%s", "", `1794038700000`, "in a smaller unit"},
		{"%Q", "", `"1500"`, "1970-01-01T00:00:01.5Z"},
	} {
		zone, _ := calendar.ParseZone(c.zone) // nil for none
		reader := NewTimeReader("left", c.format, zone)
		at, _, err := reader.Read(JSONField(gjson.Parse(c.raw)))
		if got := at.Truncate(time.Millisecond).Format(time.RFC3339Nano); err == nil && got != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}

func TestFormatsThatWouldLeaveAGuessAreRefused(t *testing.T) {
	for format, want := range map[string]string{
		"%H:%M": "the year, the month and the day", "%d %b %T": "the year", "yyyy-MM-dd": "the year", "": "the year",
		"%F %I:%M": "%I without %p", "%F %T %Z": "abbreviation", "%G-%V": "cannot be used", "%s.%f": "cannot be used",
	} {
		if _, err := CheckTimeFormat(format); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", format, err, want)
		}
	}
}
