package stamp

import (
	"testing"
	"time"
)

// spellings has the wall time, day first, with the offset if the text gives one.
var spellings = map[string]string{
	"2026-11-07T08:05:00Z":                        "2026-11-07 08:05:00 0s",
	"2026-11-07 08:05:00,25+0530":                 "2026-11-07 08:05:00.25 5h30m0s",
	"2026-11-07 08:05:00-03":                      "2026-11-07 08:05:00 -3h0m0s",
	"2026-11-07 08:05:00 +0700 WIB":               "2026-11-07 08:05:00 7h0m0s",
	"2026-11-07T08:05+01:00[Europe/Berlin]":       "2026-11-07 08:05:00 1h0m0s",
	"Sat Nov 07 2026 08:05:00 GMT-0500 (Eastern)": "2026-11-07 08:05:00 -5h0m0s",
	"Sat Nov  7 08:05:00 UTC 2026":                "2026-11-07 08:05:00 0s",
	"07/Nov/2026:08:05:00 +0000":                  "2026-11-07 08:05:00 0s",
	"7 Desember 2026 08.05 WITA":                  "2026-12-07 08:05:00 8h0m0s",
	"7th March 2026 at 12:05\u202fa.m.":           "2026-03-07 00:05:00",
	"07-NOV-26 12:05:01 PM":                       "2026-11-07 12:05:01",
	"8:05 pm 07-11-2026":                          "2026-11-07 20:05:00",
	"2026/11/7 8:05":                              "2026-11-07 08:05:00",
	"2026:11:07 08:05:00":                         "2026-11-07 08:05:00",
	"2026-11-07_08-05-09":                         "2026-11-07 08:05:09",
	"2026年11月7日 08:05":                            "2026-11-07 08:05:00",
	"2026-11-07 24:00":                            "2026-11-08 00:00:00",
	"2016-12-31 23:59:60":                         "2016-12-31 23:59:59",
	"20261107T080500Z":                            "2026-11-07 08:05:00 0s",
	"2026110708":                                  "2026-11-07 08:00:00",
	"1794038700.5":                                "2026-11-07 08:05:00.5 0s",
	"1794038700250":                               "2026-11-07 08:05:00.25 0s",
	"1794038700000000001":                         "2026-11-07 08:05:00.000000001 0s",
	"46333 8:05 PM":                               "2026-11-07 20:05:00",
	"46333.33333":                                 "2026-11-07 08:00:00",
	"46333.336817130":                             "2026-11-07 08:05:01",
}

func TestSpellings(t *testing.T) {
	for text, want := range spellings {
		s, ok := Parse(text)
		wall, err := s.Wall(DayFirst)
		got := wall.Format("2006-01-02 15:04:05.999999999")
		if s.HasOffset {
			got += " " + s.Offset.String()
		}
		if !ok || err != nil || got != want {
			t.Errorf("%q gives %s (%t), want %s", text, got, ok, want)
		}
	}
}

func TestNotTimes(t *testing.T) {
	for _, text := range []string{
		"", "24.5", "1200", "123456789", "2026-02-29", "2026-11-07 25:00", "2026-11-07 08:61", "2026-11-07 14:00 AM",
		"2026-11-07 8.5", "2026-11-07 08:05+25:00", "2026-11-07 08:05 later", "32/32/2026", "Nov 2026", "10.0.0.1", "1.7E+09", "-20261107",
	} {
		if s, ok := Parse(text); ok {
			t.Errorf("%q was read as %+v", text, s)
		}
	}
}

func TestTheZoneInAHeading(t *testing.T) {
	for heading, want := range map[string]string{
		"Date Time, GMT-04:00": "-4h0m0s", "Time (UTC+5:30)": "5h30m0s", "time_utc": "0s", "dateUTC": "0s", "Waktu (WIB)": "7h0m0s",
		"Time +07:00": "7h0m0s", "Time (UTC+5.5)": "", "Time..GMT.04.00": "", "Time (local)": "", "Switch time": "",
	} {
		got := ""
		if zone, _ := ZoneIn(heading); zone.IsExact() {
			_, seconds := time.Unix(0, 0).In(zone.Location).Zone()
			got = (time.Duration(seconds) * time.Second).String()
		}
		if got != want {
			t.Errorf("%q gives %q, want %q", heading, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range spellings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, ok := Parse(text)
		if want, err := time.Parse(time.RFC3339Nano, text); ok && err == nil {
			if wall, _ := s.Wall(AnyOrder); !wall.Add(-s.Offset).Equal(want) {
				t.Errorf("%q gives %v less %v, want %v", text, wall, s.Offset, want)
			}
		}
	})
}
