package measure

import (
	"cmp"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/serde/decimal"
	"github.com/rekap/rekap/internal/serde/expression"
)

// ends are the first and the last value, by event time and then by value.
type ends struct{ first, last timedValue }

type timedValue struct {
	at time.Time
	Value
}

func (e *ends) offer(v *timedValue) {
	isEmpty := e.first.typ == expression.Null
	if isEmpty || v.compare(&e.first) < 0 {
		e.first = v.clone()
	}
	if isEmpty || v.compare(&e.last) > 0 {
		e.last = v.clone()
	}
}

// clone lets go of the record.
func (v *timedValue) clone() timedValue {
	return timedValue{v.at, Value{v.typ, v.number, strings.Clone(v.text)}}
}

// compare puts text that is a number among the numbers, and all other text after them.
func (v *timedValue) compare(other *timedValue) int {
	if order := v.at.Compare(other.at); order != 0 {
		return order
	}
	x, isNumber := decimal.Parse(v.text)
	y, otherIsNumber := decimal.Parse(other.text)
	switch {
	case v.number.Less(&other.number), isNumber && !otherIsNumber:
		return -1
	case other.number.Less(&v.number), otherIsNumber && !isNumber:
		return +1
	default:
		return cmp.Or(x.Cmp(y), strings.Compare(v.text, other.text), cmp.Compare(v.typ, other.typ))
	}
}

func (v *timedValue) field() serde.Field {
	switch {
	case v.typ == expression.Number && v.text == "":
		return serde.Field{Kind: serde.Number, Text: v.number.String()}
	case v.typ == expression.Number && serde.IsJSONNumber(v.text): // a schema's float may be NaN
		return serde.Field{Kind: serde.Number, Text: v.text}
	case v.typ == expression.Boolean:
		return serde.Field{Kind: serde.Boolean, Text: v.text}
	default:
		return serde.Field{Kind: serde.Text, Text: v.text}
	}
}

func (v *timedValue) pack(buf []byte) []byte { return v.Pack(stream.PackTime(buf, v.at)) }

func unpackTimedValue(u *stream.Unpacker) (v timedValue) {
	v.at = u.Time()
	v.Unpack(u)
	return v
}
