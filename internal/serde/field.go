// Package serde turns a record's bytes into typed fields: JSON with or without Kafka Connect's schema,
// Schema Registry's formats, paths, keys and times.
// Its errors complete a sentence about the value or the field, such as "is missing".
package serde

import (
	"strings"

	"github.com/tidwall/gjson"
)

// Kind is the type of a value.
type Kind uint8

// The kinds. A Field holds a value of any of them as text.
const (
	// Unknown is the kind of a null without a schema.
	Unknown Kind = iota
	Text
	// Integer has 64 bits.
	Integer
	Int32
	Decimal
	// Number is any JSON number, as the next value of a field may have the fraction that the first lacked.
	Number
	Float32
	Float64
	// Boolean is "true" or "false".
	Boolean
	// Bytes is hexadecimal.
	Bytes
	JSON
	// Instant is a time of rekap's own making, in UTC.
	Instant
	// Timestamp is in UTC, and stored without a zone, as Kafka Connect does.
	Timestamp
	Date
	TimeOfDay
	// ZonedTimestamp has its offset, and so has ZonedTime.
	ZonedTimestamp
	ZonedTime
	// LocalTimestamp is what a clock showed in some zone. It ends in Z if its writer takes that zone for UTC unless told otherwise.
	LocalTimestamp
	// Duration is as in ISO 8601.
	Duration
	UUID
	// Bits are the digits 0 and 1.
	Bits
	// Point is (x,y).
	Point
)

// IsNumber reports whether the kind is an integer, a decimal or a float.
func (k Kind) IsNumber() bool {
	return k == Integer || k == Int32 || k == Decimal || k == Number || k == Float32 || k == Float64
}

// IsTimestamp reports whether the kind is a date with a time of day.
func (k Kind) IsTimestamp() bool {
	return k == Instant || k == Timestamp || k == ZonedTimestamp || k == LocalTimestamp
}

// Field is one named value of a record.
type Field struct {
	Name, Text string
	Kind       Kind
	// Items is the kind of an array's items, if a schema gives it.
	Items Kind
	Null  bool
	// UnixMicro stands in for the text of an instant that is picked only for a TimeReader.
	UnixMicro int64
}

var jsonKinds = map[gjson.Type]Kind{gjson.String: Text, gjson.Number: Number, gjson.True: Boolean, gjson.False: Boolean, gjson.JSON: JSON}

// JSONField is a value that has no schema. A number keeps its digits as they are written.
func JSONField(value gjson.Result) Field {
	field := Field{Kind: jsonKinds[value.Type], Text: strings.TrimSpace(value.Raw), Null: value.Type == gjson.Null}
	if value.Type == gjson.String {
		field.Text = value.Str
	}
	return field
}
