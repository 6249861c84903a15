package measure

import (
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/serde/decimal"
	"github.com/rekap/rekap/internal/serde/expression"
	"github.com/rekap/rekap/internal/settings/summary"
)

// Figures are those of one window, by argument.
type Figures []accumulator

// accumulator has taken count values that were not null. Its pointers are nil until the first.
type accumulator struct {
	parts        parts
	count        int64
	sum, squares decimal.Fixed
	min, max     decimal.Fixed
	ends         *ends
	quantiles    *quantiles
	distinct     *distinct
}

// Add takes the values of one event.
func (f Figures) Add(values []Value, at time.Time) {
	for i := range f {
		if values[i].typ != expression.Null {
			f[i].add(&values[i], at)
		}
	}
}

func (a *accumulator) start() {
	if a.parts&keepsEnds != 0 {
		a.ends = new(ends)
	}
	if a.parts&keepsQuantiles != 0 {
		a.quantiles = newQuantiles()
	}
	if a.parts&keepsDistinct != 0 {
		a.distinct = new(distinct)
	}
}

func (a *accumulator) add(v *Value, at time.Time) {
	if a.count++; a.count == 1 {
		a.start()
		a.min, a.max = v.number, v.number
	}
	if a.parts&keepsSum != 0 {
		a.sum.Add(&v.number)
	}
	if a.parts&keepsSquares != 0 {
		a.squares.AddSquare(&v.number)
	}
	if a.parts&keepsRange != 0 {
		a.widen(&v.number, &v.number)
	}
	if a.ends != nil {
		a.ends.offer(&timedValue{at, *v})
	}
	if a.quantiles != nil {
		a.quantiles.add(v.number.Float())
	}
	if a.distinct != nil {
		a.distinct.add(v.hash())
	}
}

func (a *accumulator) widen(low, high *decimal.Fixed) {
	if low.Less(&a.min) {
		a.min = *low
	}
	if a.max.Less(high) {
		a.max = *high
	}
}

// Merge adds the events of other, which must not be used afterwards.
func (f Figures) Merge(other Figures) {
	for i := range f {
		if f[i].count == 0 {
			f[i] = other[i]
		} else if other[i].count > 0 {
			f[i].merge(&other[i])
		}
	}
}

func (a *accumulator) merge(other *accumulator) {
	a.count += other.count
	a.sum.Add(&other.sum)
	a.squares.Add(&other.squares)
	a.widen(&other.min, &other.max)
	if a.ends != nil {
		a.ends.offer(&other.ends.first)
		a.ends.offer(&other.ends.last)
	}
	if a.quantiles != nil {
		a.quantiles.merge(other.quantiles)
	}
	if a.distinct != nil {
		a.distinct.merge(other.distinct)
	}
}

func (a *accumulator) result(m *summary.Measure) serde.Field {
	switch {
	case m.Function == summary.Count, m.Function == summary.Distinct && a.count == 0:
		return integer(a.count)
	case a.count == 0, m.Function == summary.Deviation && a.count == 1:
		return serde.Field{Null: true}
	}
	var text string
	switch m.Function {
	case summary.Distinct:
		return integer(min(a.distinct.estimate(), a.count))
	case summary.First:
		return a.ends.first.field()
	case summary.Last:
		return a.ends.last.field()
	case summary.Sum:
		text = a.sum.String()
	case summary.Min:
		text = a.min.String()
	case summary.Max:
		text = a.max.String()
	case summary.Mean:
		text = decimal.Mean(&a.sum, a.count)
	case summary.Deviation:
		text = decimal.Deviation(&a.sum, &a.squares, a.count)
	default:
		text = a.percentile(m.Quantile)
	}
	return serde.Field{Kind: serde.Number, Text: text}
}

// fixedParts are those of its numbers that the accumulator keeps.
func (a *accumulator) fixedParts(yield func(*decimal.Fixed) bool) {
	_ = (a.parts&keepsSum == 0 || yield(&a.sum)) && (a.parts&keepsSquares == 0 || yield(&a.squares)) &&
		(a.parts&keepsRange == 0 || yield(&a.min) && yield(&a.max))
}

// Pack says which parts it has, so Unpack needs no Plan.
func (f Figures) Pack(buf []byte) []byte {
	buf = stream.PackInts(buf, int64(len(f)))
	for i := range f {
		a := &f[i]
		buf = stream.PackInts(buf, int64(a.parts), a.count)
		for number := range a.fixedParts {
			buf = number.Pack(buf)
		}
		if a.ends != nil {
			buf = a.ends.last.pack(a.ends.first.pack(buf))
		}
		if a.quantiles != nil {
			buf = a.quantiles.pack(buf)
		}
		if a.distinct != nil {
			buf = a.distinct.pack(buf)
		}
	}
	return buf
}

// Unpack is the inverse of Pack.
func Unpack(u *stream.Unpacker) Figures {
	f := make(Figures, u.Count())
	for i := range f {
		a := &f[i]
		if a.parts, a.count = parts(u.Int()), u.Int(); a.count > 0 {
			a.start()
		}
		for number := range a.fixedParts {
			number.Unpack(u)
		}
		if a.ends != nil {
			a.ends.first, a.ends.last = unpackTimedValue(u), unpackTimedValue(u)
		}
		if a.quantiles != nil {
			u.Check(a.quantiles.unpack(u.Bytes()))
		}
		if a.distinct != nil {
			u.Check(a.distinct.unpack(u.Int() == 1, u.Bytes()))
		}
	}
	return f
}

// Size estimates the bytes of the encoding and the bytes held in memory.
func (f Figures) Size() (encoded, memory int) {
	for i := range f {
		a := &f[i]
		encoded, memory = encoded+32, memory+176
		if a.ends != nil {
			texts := len(a.ends.first.text) + len(a.ends.last.text)
			encoded, memory = encoded+40+texts, memory+160+texts
		}
		if a.quantiles != nil {
			bins := int(min(a.count, usualBins))
			encoded, memory = encoded+2*bins, memory+320+8*bins
		}
		if a.distinct != nil {
			encoded, memory = encoded+a.distinct.size(), memory+32+a.distinct.size()
		}
	}
	return encoded, memory
}
