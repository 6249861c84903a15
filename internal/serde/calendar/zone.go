// Package calendar reads time zones, and finds their days, weeks and months.
package calendar

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

var offsetPattern = regexp.MustCompile(`^(?i:UTC|GMT)?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?$`)

// ParseZone reads an IANA name or a fixed offset. It can read the result's String again.
func ParseZone(name string) (*time.Location, error) {
	if parts := offsetPattern.FindStringSubmatch(name); parts != nil {
		offset, _ := time.ParseDuration(parts[1] + parts[2] + "h0" + parts[3] + "m")
		return time.FixedZone(name, int(offset.Seconds())), nil
	}
	if strings.EqualFold(name, "utc") || name == "Z" {
		return time.UTC, nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" {
		return nil, fmt.Errorf("%.100q is not a time zone; write a name such as Asia/Jakarta or UTC, or an offset such as +07:00", name)
	}
	return zone, nil
}

// FirstInstant returns when the zone's clocks first show a time, given as if it were UTC, or jump
// past it. time.Date may choose either side of a change of clocks, and so may miss a day's start.
func FirstInstant(wall time.Time, zone *time.Location) time.Time {
	const beyondAnyOffset = 26 * time.Hour
	for at := wall.Add(-beyondAnyOffset).In(zone); ; {
		_, offset := at.Zone()
		shown := wall.Add(-time.Duration(offset) * time.Second)
		if shown.Before(at) {
			return at.UTC()
		}
		// The end is zero if there is none, and on the last day of a leap year it can lie in the past.
		_, end := at.ZoneBounds()
		if end.IsZero() || !end.After(at) || shown.Before(end) {
			return shown
		}
		at = end
	}
}
