// Package event reads, writes and validates the two JSON envelopes on rekap's
// topics: a sensor's reading and an hourly summary.
package event

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Limits on one event.
const (
	// MaxBytes is the size of the largest envelope.
	MaxBytes = 512 << 10
	// MaxIDBytes is the length of the longest event id or device id.
	MaxIDBytes = 256
)

// The fields of an event, as an InvalidError names them.
const (
	FieldID          = "event_id"
	FieldOccurredAt  = "occurred_at"
	FieldDevice      = "data.id_perangkat"
	FieldTemperature = "data.suhu_c"
)

// Event is one reading of one device.
type Event struct {
	ID          string
	OccurredAt  time.Time
	Device      string
	Temperature Temperature
}

// InvalidError says why an event cannot be counted.
type InvalidError struct {
	// Field is empty when the envelope as a whole is invalid.
	Field  string
	Reason string
}

func (e *InvalidError) Error() string {
	if e.Field == "" {
		return "the event " + e.Reason
	}
	return e.Field + " " + e.Reason
}

func invalid(field, format string, args ...any) error {
	return &InvalidError{Field: field, Reason: fmt.Sprintf(format, args...)}
}

// Range holds the lowest and the highest valid temperature.
type Range struct {
	Min, Max Temperature
}

// DefaultRange is from absolute zero to 10,000 °C.
func DefaultRange() Range { return Range{Min: -273_150_000, Max: 10_000 * Degree} }

// UnmarshalText reads "MIN..MAX" in degrees Celsius. A colon or comma may stand for the dots.
func (r *Range) UnmarshalText(text []byte) error {
	const widest = 1_000_000 * Degree
	for _, separator := range []string{"..", ":", ","} {
		low, high, found := strings.Cut(string(text), separator)
		if !found {
			continue
		}
		lowest, lowErr := ParseTemperature(strings.TrimSpace(low), Celsius)
		highest, highErr := ParseTemperature(strings.TrimSpace(high), Celsius)
		if lowErr == nil && highErr == nil && -widest <= lowest && lowest <= highest && highest <= widest {
			*r = Range{Min: lowest, Max: highest}
			return nil
		}
	}
	return fmt.Errorf("%q is not a range: write MIN..MAX in °C, such as -40..85, within a million degrees of zero", text)
}

func (r Range) String() string { return r.Min.String() + ".." + r.Max.String() }

const (
	// Ten years with three leap days, the most that they can have.
	maxSecondsAhead = (10*365 + 3) * 24 * 3600
	// 1650-01-01. No record of a thermometer is older.
	firstReadingSecond = -10098172800
	// A Unix clock starts at 1970-01-01 in any zone. A 32-bit count of milliseconds runs for 50 days from there.
	unixClockFrom, unixClockUntil = -24 * 3600, (31 + 28) * 24 * 3600
)

// IsUnsetClock reports whether a time is one that a clock shows before it is set: from 31 December 1969
// to the end of February 1970, or before 1650, where the clocks of Go, .NET and Windows start.
func IsUnsetClock(at time.Time) bool {
	seconds := at.Unix()
	return seconds < unixClockUntil && (seconds >= unixClockFrom || seconds < firstReadingSecond)
}

// Validate returns an *InvalidError if the event must not be counted.
func (e *Event) Validate(valid Range, now time.Time) error {
	if err := validateID(FieldID, e.ID); err != nil {
		return err
	}
	if err := ValidateDevice(e.Device); err != nil {
		return err
	}
	switch {
	case IsUnsetClock(e.OccurredAt):
		return invalid(FieldOccurredAt, "is %s, so the device's clock was not set; set it, and check the unit of its times",
			e.OccurredAt.UTC().Format(time.RFC3339))
	case e.OccurredAt.Unix()-now.Unix() > maxSecondsAhead:
		return invalid(FieldOccurredAt, "is over ten years ahead (%s); check the device's clock",
			e.OccurredAt.UTC().Format(time.RFC3339))
	}
	if e.Temperature < valid.Min || e.Temperature > valid.Max {
		return invalid(FieldTemperature, "is %s, outside the valid range of %s to %s °C; check the unit, or widen --valid-range",
			e.Temperature, valid.Min, valid.Max)
	}
	return nil
}

// ValidateDevice returns an *InvalidError if no device can have this id.
func ValidateDevice(id string) error { return validateID(FieldDevice, id) }

func validateID(field, id string) error {
	switch {
	case id == "":
		return invalid(field, "is missing or empty")
	case len(id) > MaxIDBytes:
		return invalid(field, "has %d bytes; the limit is %d", len(id), MaxIDBytes)
	case isPrintableASCII(id):
		return nil
	case !utf8.ValidString(id):
		return invalid(field, "is not valid UTF-8")
	case strings.ContainsFunc(id, unicode.IsControl):
		return invalid(field, "contains a control character: %q", id)
	}
	return nil
}

func isPrintableASCII(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] > '~' {
			return false
		}
	}
	return true
}

// AppendJSON appends the event's envelope to buf.
func (e *Event) AppendJSON(buf []byte) []byte {
	buf = appendString(append(buf, `{"event_id":`...), e.ID)
	buf = appendTime(append(buf, `,"occurred_at":`...), e.OccurredAt)
	buf = appendString(append(buf, `,"data":{"id_perangkat":`...), e.Device)
	buf = e.Temperature.appendExact(append(buf, `,"suhu_c":`...))
	return append(buf, "}}"...)
}

// DistinctID is an id for an event whose own was used before, with another time or temperature.
// It is derived from all the fields, so the event counts once however often it is sent under it.
func (e *Event) DistinctID() string {
	id := contentID(e.AppendJSON(nil))
	return "conflict-" + string(id[:])
}
