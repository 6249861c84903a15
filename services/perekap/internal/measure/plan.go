// Package measure computes the measures of a summary. Adding and merging commute, so order cannot change a result.
package measure

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/serde/decimal"
	"github.com/rekap/rekap/internal/serde/expression"
	"github.com/rekap/rekap/internal/settings/summary"
)

// Plan has one argument for all the measures that share it. It is safe for concurrent use.
type Plan struct {
	measures []summary.Measure
	// arguments are sorted by their text, so the order of the measures in the file does not shape the state.
	arguments []argument
	// argumentOf is by measure, and -1 for count().
	argumentOf []int
}

type argument struct {
	*expression.Expression
	numeric bool
	parts   parts
}

// parts are what an accumulator keeps beside its count. The values are stored.
type parts uint8

const (
	keepsSum parts = 1 << iota
	keepsSquares
	keepsRange
	keepsEnds
	keepsQuantiles
	keepsDistinct
)

var partsOf = map[summary.Function]parts{
	summary.Sum: keepsSum, summary.Mean: keepsSum, summary.Deviation: keepsSum | keepsSquares,
	summary.Min: keepsRange, summary.Max: keepsRange, summary.First: keepsEnds, summary.Last: keepsEnds,
	summary.Percentile: keepsQuantiles | keepsRange, summary.Distinct: keepsDistinct,
}

// NewPlan returns that of a job's measures.
func NewPlan(measures []summary.Measure) *Plan {
	byText := map[string]argument{}
	for _, m := range measures {
		if m.Argument != nil {
			byText[m.Argument.String()] = argument{m.Argument, m.Numeric, byText[m.Argument.String()].parts | partsOf[m.Function]}
		}
	}
	p, texts := &Plan{measures: measures}, slices.Sorted(maps.Keys(byText))
	for _, text := range texts {
		p.arguments = append(p.arguments, byText[text])
	}
	for _, m := range measures {
		p.argumentOf = append(p.argumentOf, slices.IndexFunc(texts, func(text string) bool { return m.Argument != nil && text == m.Argument.String() }))
	}
	return p
}

// Values is how many each event has.
func (p *Plan) Values() int { return len(p.arguments) }

// Value is an argument's in one event. It is null if it is zero.
type Value struct {
	typ expression.Type
	// A numeric argument has a number, and any other has text.
	number decimal.Fixed
	text   string
}

func (v *Value) hash() uint64 {
	if v.text == "" && v.typ == expression.Number {
		return Mix(v.number.Hash())
	}
	return xxh3.HashString(v.text)
}

// Mix is the finalizer of SplitMix64.
func Mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// Read sets the values of an event, or env.Err. They share the memory of its fields.
func (p *Plan) Read(env *expression.Env, values []Value) {
	for i := range p.arguments {
		var err error
		if values[i], err = p.arguments[i].read(env); err != nil && env.Err == nil {
			env.Err = err
		}
	}
}

func (a *argument) read(env *expression.Env) (Value, error) {
	if a.numeric {
		n, isKnown := a.Number(env)
		fixed, fits := n.Fixed()
		switch {
		case !isKnown:
			return Value{}, nil
		case !fits:
			return Value{}, fmt.Errorf("%s is %.40s, which has over %d digits before the point", a, n, decimal.WholeDigits)
		}
		return Value{typ: expression.Number, number: fixed}, nil
	}
	if a.parts == 0 { // count takes a value of any type
		v := a.Eval(env)
		return Value{typ: v.Type, text: v.String()}, nil
	}
	v := a.Scalar(env)
	text := v.String()
	if a.parts&keepsEnds != 0 && (len(text) > summary.MaxTextBytes || strings.Contains(text, "\x00")) {
		return Value{}, fmt.Errorf("%s is %s, and first and last keep up to %d bytes, without the character U+0000", a, v.Quoted(), summary.MaxTextBytes)
	}
	return Value{typ: v.Type, text: text}, nil
}

// Pack appends the value.
func (v *Value) Pack(buf []byte) []byte {
	return stream.PackString(v.number.Pack(stream.PackInts(buf, int64(v.typ))), v.text)
}

// Unpack is the inverse of Pack, on a value that is zero.
func (v *Value) Unpack(u *stream.Unpacker) {
	v.typ = expression.Type(u.Int())
	v.number.Unpack(u)
	v.text = string(u.Bytes())
}

// Fingerprint is the same for two events whose measured values are.
func Fingerprint(values []Value) (hash uint64) {
	for i := range values {
		if hash = Mix(hash + 1); values[i].typ != expression.Null {
			hash += values[i].hash() | 1
		}
	}
	return Mix(hash)
}

// New returns the figures of no events.
func (p *Plan) New() Figures {
	figures := make(Figures, len(p.arguments))
	for i := range figures {
		figures[i].parts = p.arguments[i].parts
	}
	return figures
}

// Results returns a value for each measure.
func (p *Plan) Results(figures Figures, events int64) []serde.Field {
	results := make([]serde.Field, len(p.measures))
	for i := range p.measures {
		if results[i] = integer(events); p.argumentOf[i] >= 0 {
			results[i] = figures[p.argumentOf[i]].result(&p.measures[i])
		}
		results[i].Name = p.measures[i].Name
	}
	return results
}

func integer(n int64) serde.Field {
	return serde.Field{Kind: serde.Integer, Text: strconv.FormatInt(n, 10)}
}
