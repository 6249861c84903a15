package calendar

import (
	"testing"
	"time"
	_ "time/tzdata"
)

func mustZone(t *testing.T, name string) *time.Location {
	t.Helper()
	zone, err := ParseZone(name)
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

func TestPeriodsFollowTheZone(t *testing.T) {
	for _, c := range []struct {
		why, zone         string
		unit              Unit
		at, start, length string
	}{
		{"a plain day", "Asia/Jakarta", Day, "2026-11-07T17:00:00Z", "2026-11-07T17:00:00Z", "24h"},
		{"its last instant", "Asia/Jakarta", Day, "2026-11-07T16:59:59.9Z", "2026-11-06T17:00:00Z", "24h"},
		{"an offset", "-03:30", Day, "2026-11-07T00:00:00Z", "2026-11-06T03:30:00Z", "24h"},
		{"spring", "America/New_York", Day, "2013-03-10T12:00:00Z", "2013-03-10T05:00:00Z", "23h"},
		{"autumn", "America/New_York", Day, "2013-11-04T04:30:00Z", "2013-11-03T04:00:00Z", "25h"},
		{"a skipped midnight in the west", "America/Sao_Paulo", Day, "2018-11-04T03:00:00Z", "2018-11-04T03:00:00Z", "23h"},
		{"the hour before it", "America/Sao_Paulo", Day, "2018-11-04T02:00:00Z", "2018-11-03T03:00:00Z", "24h"},
		{"a skipped midnight in the east", "Asia/Beirut", Day, "2021-03-28T12:00:00Z", "2021-03-27T22:00:00Z", "23h"},
		{"two midnights in the west", "America/Havana", Day, "2021-11-07T12:00:00Z", "2021-11-07T04:00:00Z", "25h"},
		{"two midnights in the east", "Asia/Amman", Day, "2020-10-30T12:00:00Z", "2020-10-29T21:00:00Z", "25h"},
		{"clocks set back over midnight", "America/St_Johns", Day, "2010-11-07T03:00:00Z", "2010-11-07T02:30:00Z", "25h"},
		{"after a skipped day", "Pacific/Apia", Day, "2011-12-30T10:00:00Z", "2011-12-30T10:00:00Z", "24h"},
		{"half an hour of summer time", "Australia/Lord_Howe", Day, "2021-10-03T00:00:00Z", "2021-10-02T13:30:00Z", "23h30m"},
		{"the end of a leap year", "Europe/Berlin", Day, "2041-01-01T12:00:00Z", "2040-12-31T23:00:00Z", "24h"},
		{"a Sunday in the last year's week", "UTC", Week, "2027-01-03T23:00:00Z", "2026-12-28T00:00:00Z", "168h"},
		{"a Monday", "utc", Week, "2027-01-04T00:00:00Z", "2027-01-04T00:00:00Z", "168h"},
		{"a leap month", "+7", Month, "2024-02-29T16:00:00Z", "2024-01-31T17:00:00Z", "696h"},
		{"a long month", "Europe/Berlin", Month, "2026-10-31T22:00:00Z", "2026-09-30T22:00:00Z", "745h"},
		{"before the epoch", "Z", Month, "1969-12-31T23:00:00Z", "1969-12-01T00:00:00Z", "744h"},
	} {
		at, _ := time.Parse(time.RFC3339, c.at)
		length, _ := time.ParseDuration(c.length)
		p := Calendar{Unit: c.unit, Zone: mustZone(t, c.zone)}.PeriodAt(at)
		if p.Start.Format(time.RFC3339) != c.start || p.End.Sub(p.Start) != length {
			t.Errorf("%s: got %v, want %s for %s", c.why, p, c.start, c.length)
		}
	}
}

func TestPeriodsLeaveNoGapsAndBeginWithTheirDates(t *testing.T) {
	for _, name := range []string{"America/Sao_Paulo", "America/St_Johns", "Asia/Amman", "Pacific/Apia", "Africa/Casablanca", "Europe/Dublin"} {
		for _, unit := range []Unit{Day, Week, Month} {
			c := Calendar{Unit: unit, Zone: mustZone(t, name)}
			for p := c.PeriodAt(time.Unix(0, 0)); p.End.Year() < 2050; p = c.PeriodAt(p.End) {
				before := p.Start.Add(-time.Second)
				if c.PeriodAt(p.Start) != p || c.PeriodAt(p.End.Add(-time.Second)) != p || c.PeriodAt(p.End).Start != p.End ||
					before.In(c.Zone).Day() == p.Start.In(c.Zone).Day() {
					t.Fatalf("%s in %s: %v does not fit its neighbours", unit, name, p)
				}
			}
		}
	}
}

func TestPeriodsOfALengthFollowTheZonesClocks(t *testing.T) {
	for _, c := range []struct{ zone, every, at, start, length string }{
		{"UTC", "5h", "1969-12-31T23:00:00Z", "1969-12-31T19:00:00Z", "5h"},
		{"Asia/Jakarta", "6h", "2026-11-07T04:59:59Z", "2026-11-06T23:00:00Z", "6h"},
		{"Asia/Jakarta", "48h", "1970-01-02T00:00:00Z", "1969-12-31T17:00:00Z", "48h"},
		{"America/New_York", "6h", "2013-03-10T09:30:00Z", "2013-03-10T05:00:00Z", "5h"},
		{"America/New_York", "6h", "2013-11-03T10:30:00Z", "2013-11-03T04:00:00Z", "7h"},
		{"America/New_York", "30m", "2013-11-03T06:10:00Z", "2013-11-03T05:30:00Z", "90m"},
	} {
		at, _ := time.Parse(time.RFC3339, c.at)
		every, _ := time.ParseDuration(c.every)
		length, _ := time.ParseDuration(c.length)
		if p := (Calendar{Length: every, Zone: mustZone(t, c.zone)}).PeriodAt(at); p.Start.Format(time.RFC3339) != c.start || p.End.Sub(p.Start) != length {
			t.Errorf("%v: got %v", c, p)
		}
	}
}

func TestWhatIsNoZoneIsRefused(t *testing.T) {
	for _, name := range []string{"", "Mars/Olympus", "+15:00", "+07:60", "Asia"} {
		if zone, err := ParseZone(name); err == nil {
			t.Errorf("%q was read as %v", name, zone)
		}
	}
}
