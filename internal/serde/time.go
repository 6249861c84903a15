package serde

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/rekap/rekap/internal/serde/calendar"
)

// A number since 1970 is believed from the start of 1990 to the end of 2099. Within that, its size tells its unit.
const firstSecond, endSecond = 631_152_000, 4_102_444_800

// LooksLikeSeconds reports whether a number that should count milliseconds would be a believable time in seconds.
func LooksLikeSeconds(timeMs int64) bool { return firstSecond <= timeMs && timeMs < endSecond }

// TimeReader reads one side's time field.
type TimeReader struct {
	side, format string
	absolute     bool
	zone         *time.Location
}

// NewTimeReader takes a format that CheckTimeFormat has accepted, or none. Without a zone, local times are refused.
// The side is named in advice.
func NewTimeReader(side, format string, zone *time.Location) TimeReader {
	r := TimeReader{side: side, format: format, zone: zone}
	if format != "" {
		r.absolute, _ = CheckTimeFormat(format)
	}
	return r
}

// Read returns the instant, and whether it depends on the reader's zone.
func (r *TimeReader) Read(field Field) (at time.Time, local bool, err error) {
	switch {
	case field.Null:
		return at, false, errMissing
	case field.UnixMicro != 0:
		return time.UnixMicro(field.UnixMicro).UTC(), false, nil
	case field.Kind == LocalTimestamp && r.zone != nil:
		at, local, err = r.parseISO(strings.TrimSuffix(field.Text, "Z"))
	case field.Kind.IsTimestamp() || field.Kind == Date: // its schema has said what it is
		at, local, err = r.parseISO(field.Text)
	default:
		at, local, err = r.parse(field.Text)
	}
	if err == nil && local {
		at, err = r.inZone(at)
	}
	if err != nil && field.Kind == Text {
		return at, false, fmt.Errorf("is %.40s, %w", strconv.Quote(field.Text), err)
	} else if err != nil {
		return at, false, fmt.Errorf("is %.40s, %w", field.Text, err)
	}
	return at.UTC(), local, nil
}

// parse returns a local time as if it were UTC.
func (r *TimeReader) parse(text string) (at time.Time, local bool, err error) {
	number, isNumber := AsNumber(text)
	switch r.format {
	case "":
		if isNumber {
			at, err = r.sinceEpoch(number)
			return at, false, err
		}
		return r.parseISO(text)
	case secondsFormat, millisecondsFormat:
		ms := number.Num
		if r.format == secondsFormat {
			ms = math.Round(ms * 1000)
		}
		const endOfYear9999Ms = 253_402_300_800_000
		if isNumber && math.Abs(ms) < endOfYear9999Ms {
			return time.UnixMilli(int64(ms)), false, nil
		}
		if _, err := r.sinceEpoch(number); isNumber && err == nil {
			return at, false, fmt.Errorf("which is in a smaller unit than %s.time_format: %q says; without that setting, the unit is found", r.side, r.format)
		}
	default:
		if at, err = parseFormatted(r.format, text); err == nil {
			return at, !r.absolute, nil
		}
	}
	return at, false, fmt.Errorf("which is not a time of the form %s.time_format: %q", r.side, r.format)
}

// AsNumber takes the text of a string too, because protobuf's JSON writes large numbers as strings.
func AsNumber(text string) (gjson.Result, bool) {
	if !IsJSONNumber(text) {
		return gjson.Result{}, false
	}
	return gjson.Parse(text), true
}

func (r *TimeReader) sinceEpoch(number gjson.Result) (time.Time, error) {
	if firstSecond <= number.Num && number.Num < endSecond {
		return time.UnixMicro(int64(math.Round(number.Num * 1e6))), nil
	}
	for _, inSecond := range []int64{1e3, 1e6, 1e9} {
		if seconds := number.Num / float64(inSecond); firstSecond <= seconds && seconds < endSecond {
			return time.Unix(0, number.Int()*(1e9/inSecond)), nil
		}
	}
	return time.Time{}, fmt.Errorf("which is not between 1990 and 2099 in any unit since 1970; "+
		`say what it is with %s.time_format, such as "%%Y%%m%%d%%H%%M", or "%%s" for seconds`, r.side)
}

var isoLayouts = []struct {
	layout string
	local  bool
}{
	{time.RFC3339, false}, {"2006-01-02T15:04:05", true}, {"2006-01-02T15:04:05Z0700", false},
	{"2006-01-02T15:04:05Z07", false}, {"2006-01-02T15:04Z07:00", false}, {"2006-01-02T15:04", true}, {time.DateOnly, true},
}

func (r *TimeReader) parseISO(text string) (at time.Time, local bool, err error) {
	if at, err = time.Parse(time.RFC3339, text); err == nil {
		return at, false, nil
	}
	text = strings.Replace(text, " ", "T", 1)
	for _, iso := range isoLayouts {
		if at, err = time.Parse(iso.layout, text); err == nil {
			return at, iso.local, nil
		}
	}
	return at, false, fmt.Errorf("which is neither a time such as 2026-11-07T08:05:00Z nor a number since 1970; describe it with %s.time_format", r.side)
}

// inZone returns the one instant at which the zone's clocks show a time.
func (r *TimeReader) inZone(wall time.Time) (time.Time, error) {
	if r.zone == nil {
		return wall, fmt.Errorf("which has no zone; name it with %s.time_zone, such as Asia/Jakarta or UTC", r.side)
	}
	shows := func(at time.Time) bool {
		_, offset := at.In(r.zone).Zone()
		return at.Add(time.Duration(offset) * time.Second).Equal(wall)
	}
	first := calendar.FirstInstant(wall, r.zone)
	if !shows(first) {
		return wall, fmt.Errorf("which the clocks skip in %s; if the producer ignores daylight saving, give %s.time_zone its fixed offset", r.zone, r.side)
	}
	_, laterOffset := first.Add(24 * time.Hour).In(r.zone).Zone()
	if second := wall.Add(-time.Duration(laterOffset) * time.Second); !second.Equal(first) && shows(second) {
		return wall, fmt.Errorf("which occurs twice in %s, as the clocks go back; write the time with its offset", r.zone)
	}
	return first, nil
}
