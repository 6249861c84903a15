package serde

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"
)

// Shape is how a value is written, whatever it means.
type Shape uint8

// The shapes are JSON's, and bytes.
const (
	NullShape Shape = iota
	BooleanShape
	NumberShape
	StringShape
	BytesShape
	ArrayShape
	ObjectShape
)

// The limits of a value that is decoded whole.
const (
	MaxDepth  = 100
	MaxValues = 250_000
)

// ErrTooDeep and ErrTooMany mean that a value is past those limits.
var (
	ErrTooDeep = fmt.Errorf("is nested over %d deep", MaxDepth)
	ErrTooMany = fmt.Errorf("has over %d members and items", MaxValues)
)

// Value is a decoded key or value, or a part of one, as it is written. Field gives what it means.
type Value struct {
	// Type is nil without a schema.
	Type *Type
	// Name is that of an object's member.
	Name string
	// Text is a scalar's digits, word, characters or bytes. A container has it while it is the JSON that came without a schema.
	Text string
	// Items are an object's members or an array's items. An array with Text has none.
	Items []Value
	Shape Shape
}

// IntegerValue returns a number of that type.
func IntegerValue(t *Type, n int64) Value {
	return Value{Type: t, Shape: NumberShape, Text: strconv.FormatInt(n, 10)}
}

// FloatValue has the fewest digits that give back a number of that many bits.
func FloatValue(t *Type, f float64, bits int) Value {
	v := Value{Type: t, Shape: NumberShape}
	switch size := math.Abs(f); {
	case math.IsInf(f, 1):
		v.Text = "Infinity"
	case math.IsInf(f, -1):
		v.Text = "-Infinity"
	case size != 0 && size < 1e-6 || size >= 1e21:
		v.Text = strconv.FormatFloat(f, 'e', -1, bits)
	default:
		v.Text = strconv.FormatFloat(f, 'f', -1, bits)
	}
	return v
}

// IsNull is also true of a member that is absent.
func (v *Value) IsNull() bool { return v.Shape == NullShape }

// Index returns the place of an object's member, or -1.
func (v *Value) Index(name string) int {
	if v.Shape != ObjectShape {
		return -1
	}
	for i := range v.Items {
		if v.Items[i].Name == name {
			return i
		}
	}
	return -1
}

// Member returns a null for one that is absent, which has the type that the schema gives it.
func (v *Value) Member(name string) Value {
	if i := v.Index(name); i >= 0 {
		return v.Items[i]
	}
	return Value{Name: name, Type: v.Type.Member(name)}
}

// WithItems returns the container with other members.
func (v *Value) WithItems(items []Value) Value {
	return Value{Type: v.Type, Name: v.Name, Shape: v.Shape, Items: items}
}

// WithDefaults puts the schema's default in the place of each null that has one: Kafka Connect's replace.null.with.default.
func (v *Value) WithDefaults() Value {
	switch {
	case v.Type == nil:
		return *v
	case v.IsNull() && v.Type.Default != nil:
		return v.orDefault()
	}
	items := slices.Clone(v.Items)
	for i := range items {
		items[i] = items[i].WithDefaults()
	}
	with := *v
	with.Items = items
	return with
}

func (v *Value) orDefault() Value {
	if v.Type == nil || v.Type.Default == nil {
		return *v
	}
	value := *v.Type.Default
	value.Type, value.Name = v.Type, v.Name
	return value
}

var shapeKinds = [...]Kind{BooleanShape: Boolean, NumberShape: Number, StringShape: Text, BytesShape: Bytes, ArrayShape: JSON, ObjectShape: JSON}

// Field returns what the value means. The name is also for errors.
func (v *Value) Field(name string) (field Field, err error) {
	field = Field{Name: name, Kind: shapeKinds[v.Shape], Text: v.Text, Null: v.IsNull()}
	t, ok := v.Type, true
	var logical logicalType
	if t != nil {
		logical = t.meaning()
		field.Kind = logical.kind
	}
	switch {
	case t != nil && t.plainKind() == Unknown:
		return field, fmt.Errorf("gives %.100q the unknown type %.100q", name, t.Plain)
	case field.Null:
	case field.Kind == Unknown:
		return field, fmt.Errorf("gives the field %.100q the logical type %.100q, which rekap does not know, and its %s could be misread; "+
			"have the source write a plain type, or give a connector the transform Cast", name, t.Name, t.Plain)
	case logical.decode != nil:
		field.Text, ok = logical.decode(v)
	case field.Kind == JSON:
		if ok = v.Shape >= ArrayShape; ok { // writing anything else as JSON would come back here
			err = v.describeContainer(&field)
		}
	case field.Kind == Bytes:
		field.Text, ok = hex.EncodeToString([]byte(v.Text)), v.Shape == BytesShape
	case field.Kind == Text && !utf8.ValidString(v.Text):
		return field, fmt.Errorf("has in %.100q the text %.40q, which is not valid Unicode", name, v.Text)
	case t != nil:
		ok = v.isPlain(field.Kind)
	}
	if !ok {
		return field, fmt.Errorf("has in %.100q what is not the %.100s of its schema", name, cmp.Or(t.Name, t.Plain))
	}
	return field, err
}

func (v *Value) describeContainer(field *Field) error {
	if v.Text != "" {
		return nil
	}
	if v.Type != nil && v.Type.Plain == PlainArray {
		field.Items = v.Type.Items.Kind()
	}
	text, err := v.AppendJSON(nil, field.Name)
	field.Text = string(text)
	return err
}

func (v *Value) isPlain(kind Kind) bool {
	switch kind {
	case Int32, Integer:
		_, isWhole := v.whole()
		return isWhole
	case Float32, Float64:
		_, err := strconv.ParseFloat(v.Text, 64)
		return err == nil
	case Boolean:
		return v.Shape == BooleanShape
	default:
		return v.Shape < ArrayShape
	}
}

// whole takes a string too, if it is spelled as the number would be.
func (v *Value) whole() (int64, bool) {
	n, err := strconv.ParseInt(v.Text, 10, 64)
	return n, err == nil && (v.Shape == NumberShape || v.Shape == StringShape && v.Text == strconv.FormatInt(n, 10))
}
