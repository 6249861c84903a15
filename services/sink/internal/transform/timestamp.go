package transform

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/rekap/rekap/internal/serde"
)

var (
	unixUnits = map[string]time.Duration{
		"milliseconds": time.Millisecond, "seconds": time.Second, "microseconds": time.Microsecond, "nanoseconds": time.Nanosecond,
	}
	targetTypes = map[string]*serde.Type{
		"unix": int64Type, "string": stringType, "Timestamp": timestampType,
		"Date": {Plain: serde.PlainInt32, Name: serde.DateType}, "Time": {Plain: serde.PlainInt32, Name: serde.TimeType},
	}
)

// timestampConverter keeps milliseconds, as Java's does.
type timestampConverter struct {
	target *serde.Type
	unit   time.Duration
	// format is nil if there is none.
	format *dateFormat
}

func readTimestampConverter(o options) partTransform {
	o.needed("target.type")
	c := timestampConverter{
		target: targetTypes[o.choice("target.type", "unix", "string", "Date", "Time", "Timestamp")],
		unit:   unixUnits[o.choice("unix.precision", "milliseconds", "seconds", "microseconds", "nanoseconds")],
	}
	if pattern := o.text("format"); pattern != "" {
		var err error
		c.format, err = compileDateFormat(pattern)
		o.require("format", err == nil, "%w", err)
	} else {
		o.require("format", c.target != stringType, "it is missing, and target.type string needs it")
	}
	if field := o.text("field"); field != "" {
		return onEach([]string{field}, c.convert)
	}
	return func(part *serde.Value, _ *Record) (err error) {
		if *part, err = c.convert(part); err != nil {
			return fmt.Errorf("is %w", err)
		}
		return nil
	}
}

func (c timestampConverter) convert(v *serde.Value) (serde.Value, error) {
	if v.IsNull() {
		return serde.Value{Type: c.target}, nil
	}
	at, err := c.read(v)
	at = time.UnixMilli(at.UnixMilli()).UTC()
	midnight := at.Truncate(24 * time.Hour)
	switch {
	case err != nil:
		return serde.Value{}, err
	case c.target == stringType:
		return stringValue(c.format.format(at)), nil
	case c.target.Name == serde.DateType:
		return serde.IntegerValue(c.target, midnight.Unix()/(24*60*60)), nil
	case c.target.Name == serde.TimeType:
		return serde.IntegerValue(c.target, at.Sub(midnight).Milliseconds()), nil
	case c.target == timestampType:
		return serde.IntegerValue(c.target, at.UnixMilli()), nil
	default:
		return serde.IntegerValue(c.target, rescale(at.UnixMilli(), time.Millisecond, c.unit)), nil
	}
}

func rescale(n int64, from, to time.Duration) int64 {
	if from > to {
		return n * int64(from/to)
	}
	return n / int64(to/from)
}

// read goes by a logical type even where Java's transform knows only the plain one, and needs to be told the unit.
func (c timestampConverter) read(v *serde.Value) (time.Time, error) {
	if at, ok := logicalTime(v); ok {
		return at, nil
	}
	n, notWhole := strconv.ParseInt(v.Text, 10, 64)
	switch {
	case v.Shape == serde.StringShape && c.format == nil:
		return time.Time{}, errors.New("text, which needs the setting format")
	case v.Shape == serde.StringShape:
		return c.format.parse(v.Text)
	case v.Shape != serde.NumberShape || notWhole != nil:
		return time.Time{}, errors.New("what is neither a time, a whole number nor text")
	default:
		return time.UnixMilli(rescale(n, c.unit, time.Millisecond)), nil
	}
}

// logicalTime puts a time of day on the first day of 1970.
func logicalTime(v *serde.Value) (time.Time, bool) {
	field, err := v.Field("")
	switch {
	case err != nil:
		return time.Time{}, false
	case field.Kind == serde.TimeOfDay || field.Kind == serde.ZonedTime:
		field.Kind, field.Text = serde.Timestamp, "1970-01-01T"+field.Text
	case !field.Kind.IsTimestamp() && field.Kind != serde.Date:
		return time.Time{}, false
	}
	reader := serde.NewTimeReader("", "", time.UTC)
	at, _, err := reader.Read(field)
	return at, err == nil
}
