package serde

import (
	"errors"
	"strings"
	"time"

	"github.com/ncruces/go-strftime"
)

// These formats say the unit of a number since 1970.
const (
	secondsFormat      = "%s"
	millisecondsFormat = "%Q"
)

// Go reads a fraction of any length after the seconds. With its own specifier, it would insist on one length.
var withoutFraction = strings.NewReplacer(".%f", "", ".%L", "", ".%N", "", ",%f", "", ",%L", "", ",%N", "")

// CheckTimeFormat refuses a strftime format that cannot be parsed, or that leaves part of a time to be guessed.
// It reports whether the format's times are instants as they stand, without a zone.
func CheckTimeFormat(format string) (absolute bool, err error) {
	if format == secondsFormat || format == millisecondsFormat {
		return true, nil
	}
	const abbreviation, offset = "XYZ", 7 * 60 * 60
	sample := time.Date(2026, 11, 17, 20, 5, 9, 0, time.FixedZone(abbreviation, offset))
	text := strftime.Format(format, sample)
	if strings.Contains(text, abbreviation) {
		return false, errors.New("has %Z, but several zones share an abbreviation; use %z, or write the letters out and add time_zone")
	}
	parsed, err := parseFormatted(format, text)
	switch {
	case err != nil:
		return false, errors.New("cannot be used to read times: " + err.Error())
	case parsed.Format(time.DateOnly) != sample.Format(time.DateOnly):
		return false, errors.New("must give the year, the month and the day, as %Y-%m-%d %H:%M:%S does")
	case parsed.Hour() == sample.Hour()-12:
		return false, errors.New("has %I without %p, so it cannot tell morning from evening")
	}
	_, parsedOffset := parsed.Zone()
	return parsedOffset == offset, nil
}

// parseFormatted returns a time without an offset as if it were UTC. As in Python, %z also takes +07:00.
func parseFormatted(format, text string) (time.Time, error) {
	format = withoutFraction.Replace(format)
	at, err := strftime.Parse(format, text)
	if err != nil && strings.Contains(format, "%z") {
		return strftime.Parse(strings.ReplaceAll(format, "%z", "%:z"), text)
	}
	return at, err
}
