// Package timespan reads and writes durations as people do, with days.
package timespan

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Day is 24 hours, whatever the calendar says.
const Day = 24 * time.Hour

// Parse reads a Go duration, or a whole number of days such as 7d. It refuses negative ones.
func Parse(text string) (time.Duration, error) {
	compact := strings.ReplaceAll(text, " ", "")
	value, err := time.ParseDuration(compact)
	if number, ok := strings.CutSuffix(compact, "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		value = time.Duration(days) * Day
	}
	if err != nil || value < 0 {
		return 0, fmt.Errorf("%q is not a duration; write one such as 500ms, 5m, 1h or 7d", text)
	}
	return value, nil
}

// Format writes what Parse reads, in the largest unit of which there are at least two: 60s, 15m, 24h, 7d.
func Format(d time.Duration) string {
	for _, unit := range units {
		if d >= 2*unit.size && d%unit.size == 0 {
			return strconv.FormatInt(int64(d/unit.size), 10) + unit.name
		}
	}
	return d.String()
}

// RoundUp gives a duration that Format writes with one unit, and that is less than a twentieth longer.
func RoundUp(d time.Duration) time.Duration {
	for _, unit := range units {
		if d >= 20*unit.size {
			return (d + unit.size - 1) / unit.size * unit.size
		}
	}
	return d
}

var units = []struct {
	size time.Duration
	name string
}{{Day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}}
