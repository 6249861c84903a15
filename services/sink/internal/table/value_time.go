package table

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/serde"
)

// PostgreSQL reads far more as a time than these forms, but only by guessing: "01/02/03", "today", or 5000000 as seconds.
const clockPattern = `(\d\d:\d\d)(:[0-5]\d)?(?:\.(\d+))? ?([Zz]|UTC|[+-]\d\d(?::?\d\d)?)?`

var (
	timestampForm = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:[Tt ]` + clockPattern + `)?$`)
	timeOfDayForm = regexp.MustCompile(`^` + clockPattern + `$`)
	intervalForm  = regexp.MustCompile(`^P(?:-?\d+[YMWD])*(?:T(?:-?\d+[HM])*(?:-?\d+(?:\.\d+)?S)?)?$|` +
		`^(?i)(?:[+-]?\d+ ?(?:(?:year|month|mon|week|day|hour|minute|min)s?|[ywdhm]) ?)*` +
		`(?:[+-]?\d+(?:\.\d+)? ?(?:seconds?|secs?|s)|[+-]?\d+:\d\d(?::\d\d(?:\.\d+)?)?)?$`)
	fractionForm = regexp.MustCompile(`\.\d+`)

	errRoundedTime = errors.New("has more decimals of a second than the column keeps")
	errNoOffset    = errors.New("has no offset from UTC")
)

const mostSecondDecimals = 6

// checkFraction takes a precision of -1 for the default.
func checkFraction(fraction string, precision int) error {
	if precision < 0 || precision > mostSecondDecimals {
		precision = mostSecondDecimals
	}
	if len(strings.TrimRight(fraction, "0")) > precision {
		return errRoundedTime
	}
	return nil
}

// postgresTimestamp gives a column without a zone the time in UTC, as Kafka Connect does.
func postgresTimestamp(f serde.Field, column columnType) (string, error) {
	// A preset's times are in UTC, and its keys are whole seconds. No summary is held back for the nanoseconds of its last event.
	if f.Kind == serde.Instant && column.base != "date" || f.Text == "infinity" || f.Text == "-infinity" {
		return f.Text, nil
	}
	parts := timestampForm.FindStringSubmatch(f.Text)
	if parts == nil {
		return "", errors.New("is not a date or time in ISO 8601")
	}
	day, minutes, seconds, fraction, zone := parts[1], cmp.Or(parts[2], "00:00"), cmp.Or(parts[3], ":00"), parts[4], parts[5]
	offset := "+0000"
	if strings.ContainsAny(zone, "+-") {
		offset = (strings.ReplaceAll(zone, ":", "") + "00")[:len(offset)]
	}
	at, err := time.Parse("2006-01-02 15:04:05-0700", day+" "+minutes+seconds+"."+cmp.Or(fraction, "0")+offset)
	switch {
	case err != nil || parts[3] == "" && fraction != "":
		return "", errors.New("is not a valid time")
	case column.base == "timestamptz" && zone == "":
		return "", errNoOffset
	case column.base == "date" && (at.UTC().Format(time.RFC3339Nano) != day+"T00:00:00Z"):
		return "", errors.New("has a time of day")
	}
	return at.UTC().Format(time.RFC3339Nano), checkFraction(fraction, column.modifier)
}

func checkTimeOfDay(f serde.Field, column columnType) error {
	parts := timeOfDayForm.FindStringSubmatch(f.Text)
	if parts == nil || parts[2] == "" && parts[3] != "" {
		return errors.New("is not a time of day in ISO 8601")
	}
	switch fraction, zone := parts[3], parts[4]; {
	case column.base == "timetz" && zone == "":
		return errNoOffset
	case column.base == "time" && strings.ContainsAny(zone, "123456789"):
		return errors.New("would lose its offset from UTC")
	default:
		return checkFraction(fraction, column.modifier)
	}
}

func checkInterval(f serde.Field, column columnType) error {
	// The modifier's upper half has a bit for each unit that the column keeps, and its lower half the precision.
	const keepsSeconds, precisionBits = 1 << 28, 0xffff
	switch {
	case f.Text == "" || !intervalForm.MatchString(f.Text):
		return errors.New("is not a duration with units, such as PT5S, 5 seconds or 00:00:05")
	case column.modifier&keepsSeconds == 0:
		return errors.New("could be cut short, as the column keeps no seconds")
	}
	return checkFraction(strings.TrimPrefix(fractionForm.FindString(f.Text), "."), column.modifier&precisionBits)
}
