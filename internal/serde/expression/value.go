package expression

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/serde/decimal"
)

// Type is that of a value, or of all the values of an expression.
type Type uint8

// The types. Null and Any are one, as a null fits every type.
const (
	Null Type = iota
	Boolean
	Number
	Text
	// Nested is an object or an array.
	Nested

	Any = Null
)

func (t Type) String() string {
	return [...]string{"null", "true or false", "a number", "text", "an object or an array"}[t]
}

// Value is null if it is zero. At four words, Go keeps it in registers.
type Value struct {
	Type Type
	// text is empty for a number that was computed.
	text   string
	number *decimal.Number
}

func text(s string) Value           { return Value{Type: Text, text: s} }
func number(n decimal.Number) Value { return Value{Type: Number, number: &n} }
func truth(holds bool) Value        { return Value{Type: Boolean, text: strconv.FormatBool(holds)} }

// TextValue returns a value of the type Text.
func TextValue(s string) Value { return text(s) }

// FieldValue returns what an expression takes a field for.
func FieldValue(f *serde.Field) Value {
	switch {
	case f.Null:
		return Value{}
	case f.Kind == serde.Text:
		return text(f.Text)
	case f.Kind.IsNumber():
		return Value{Type: Number, text: f.Text}
	case f.Kind == serde.Boolean:
		return Value{Type: Boolean, text: f.Text}
	case f.Kind == serde.Duration:
		if seconds, ok := serde.Seconds(f.Text); ok {
			return Value{Type: Number, text: seconds}
		}
		return text(f.Text)
	case f.Kind == serde.JSON:
		return Value{Type: Nested, text: f.Text}
	default:
		return text(f.Text)
	}
}

// asNumber takes text that is a number too.
func (v Value) asNumber() (decimal.Number, bool) {
	if v.number != nil {
		return *v.number, true
	}
	return decimal.Parse(v.text)
}

// String gives a number in its shortest form, so that 7, 7.0 and "7" have the same.
func (v Value) String() string {
	if v.Type != Number || v.text != "" && v.text != "-0" && !strings.ContainsAny(v.text, ".eE") {
		return v.text
	}
	if n, ok := v.asNumber(); ok {
		return n.String()
	}
	return v.text
}

// Quoted is for messages.
func (v Value) Quoted() string {
	switch v.Type {
	case Null:
		return "null"
	case Text:
		return fmt.Sprintf("%.40q", v.text)
	default:
		return fmt.Sprintf("%.40s", v)
	}
}

// Env is one record.
type Env struct {
	// Fields are by the Schema's slots.
	Fields []serde.Field
	Key    Value
	// TakesNA makes the text NA a null where a number is needed, as in the files that people import.
	TakesNA bool
	// Err is the first failure. The expression that failed gives null.
	Err error
}

// NA is how statistics programs write a missing value.
const NA = "NA"

func (env *Env) isNA(v Value) bool { return env.TakesNA && v.Type == Text && v.text == NA }

func (env *Env) refuse(o *operand, v Value, want string) {
	if env.Err == nil {
		env.Err = fmt.Errorf("%s is %s, where %s is needed", o.text, v.Quoted(), want)
	}
}

// toNumber reports false for null.
func (env *Env) toNumber(o *operand, v Value) (decimal.Number, bool) {
	if v.Type == Null {
		return decimal.Number{}, false
	}
	n, ok := v.asNumber()
	if !ok && !env.isNA(v) {
		env.refuse(o, v, "a number")
	}
	return n, ok
}

// toTruth takes the text of a cell too, such as TRUE.
func (env *Env) toTruth(o *operand, v Value) (holds, known bool) {
	if v.Type == Boolean || v.Type == Null {
		return v.text == "true", v.Type == Boolean
	}
	if holds, known = v.asTruth(); !known {
		env.refuse(o, v, "true or false")
	}
	return holds, known
}

func (v Value) asTruth() (holds, known bool) {
	holds = strings.EqualFold(v.text, "true")
	return holds, holds || strings.EqualFold(v.text, "false")
}

func (env *Env) scalar(o *operand) Value {
	v := o.eval(env)
	if v.Type == Nested {
		env.refuse(o, v, "a single value")
		return Value{}
	}
	return v
}

// Eval returns a value of any type.
func (e *Expression) Eval(env *Env) Value { return e.eval(env) }

// Scalar fails for an object or an array.
func (e *Expression) Scalar(env *Env) Value { return env.scalar(&e.operand) }

// Number reports false for null, and fails for a value that is no number.
func (e *Expression) Number(env *Env) (decimal.Number, bool) {
	return env.toNumber(&e.operand, e.eval(env))
}

// Holds is false for null.
func (e *Expression) Holds(env *Env) bool {
	holds, _ := env.toTruth(&e.operand, e.eval(env))
	return holds
}
