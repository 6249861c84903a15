package calendar

import (
	"cmp"
	"time"
)

// Unit is the kind of a period.
type Unit string

// The units. A week starts on Monday, as in ISO 8601.
const (
	Day   Unit = "day"
	Week  Unit = "week"
	Month Unit = "month"
)

// Calendar divides time into periods, without gaps or overlaps.
type Calendar struct {
	Unit Unit
	// Length, in whole seconds, serves instead of a Unit. Its periods are counted from 1970 by the zone's clocks.
	Length time.Duration
	Zone   *time.Location
}

// Name is that of one period.
func (c Calendar) Name() string { return cmp.Or(string(c.Unit), "period") }

// Longest bounds a period's length, but for the rare zone that has crossed the date line.
func (c Calendar) Longest() time.Duration {
	days := map[Unit]time.Duration{Day: 1, Week: 7, Month: 31}[c.Unit]
	return c.Length + (24*days+1)*time.Hour
}

// Period is [Start, End), in UTC.
type Period struct{ Start, End time.Time }

// Contains reports whether an instant lies in the period.
func (p Period) Contains(at time.Time) bool { return !at.Before(p.Start) && at.Before(p.End) }

// PeriodAt returns the period that contains an instant.
func (c Calendar) PeriodAt(at time.Time) Period {
	year, month, day := at.In(c.Zone).Date()
	date := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	months, days := 0, 1
	switch c.Unit {
	case "":
		_, offset := at.In(c.Zone).Zone()
		wall, length := at.Unix()+int64(offset), int64(c.Length/time.Second)
		date, days = time.Unix(wall-(wall%length+length)%length, 0).UTC(), 0
	case Day:
	case Week:
		date, days = date.AddDate(0, 0, -int(date.Weekday()+6)%7), 7
	case Month:
		date, months, days = date.AddDate(0, 0, 1-day), 1, 0
	}
	// Clocks that are set back over midnight show a date again after the next has begun.
	p := Period{End: FirstInstant(date, c.Zone)}
	for !at.Before(p.End) {
		date = date.AddDate(0, months, days).Add(c.Length)
		p = Period{Start: p.End, End: FirstInstant(date, c.Zone)}
	}
	return p
}
