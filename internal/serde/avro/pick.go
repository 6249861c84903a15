package avro

import (
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/rekap/rekap/internal/serde"
)

// Pick implements serde.DirectSchema.
func (s *Schema) Pick(payload string, selected *serde.Selection, fields []serde.Field) bool {
	if s.root.encoding != recordEncoding {
		return false
	}
	d := decoder{rest: payload, values: 1}
	for i, n := range s.root.parts {
		member := selected.Member(s.root.as.Members[i].Name)
		if !d.pickPlain(n, member, fields) && !d.pickAny(n, member, fields) {
			return false
		}
	}
	return d.err == nil && d.rest == "" && d.values <= serde.MaxValues
}

// pickPlain is a short way for most fields. It reports false, and reads nothing, for the others. The member is nil if it is to be skipped.
func (d *decoder) pickPlain(n *node, member *serde.Selection, fields []serde.Field) (done bool) {
	var field *serde.Field
	if member != nil {
		field = member.Plain(fields)
	}
	if n.encoding != stringEncoding && n.encoding != longEncoding || member != nil && field == nil {
		return false
	}
	before, text := d.rest, ""
	number := d.long()
	if n.encoding == stringEncoding {
		text = d.take(number)
	}
	switch {
	case member == nil:
		done = true
	case n.as.Name == serde.AvroPrefix+"timestamp-millis" && n.encoding == longEncoding:
		done = member.SetInstant(field, number, time.Millisecond)
	case n.as.Name == serde.AvroPrefix+"timestamp-micros" && n.encoding == longEncoding:
		done = member.SetInstant(field, number, time.Microsecond)
	case n.as.Name != "":
	case n.encoding == longEncoding:
		field.Kind, field.Text, field.Null, done = n.as.Kind(), strconv.FormatInt(number, 10), false, true
	default:
		field.Kind, field.Text, field.Null, done = serde.Text, text, false, utf8.ValidString(text)
	}
	if done {
		d.values++
	} else {
		d.rest = before
	}
	return done
}

func (d *decoder) pickAny(n *node, member *serde.Selection, fields []serde.Field) bool {
	if member == nil {
		d.read(n, nil, nil, 1)
		return true
	}
	var value serde.Value
	d.read(n, &value, member, 1)
	return d.err == nil && member.Fill(&value, fields)
}
