package readings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/importer/readings/heading"
	"github.com/rekap/rekap/internal/importer/readings/table"
	"github.com/rekap/rekap/pkg/event"
)

// scale is the unit of a value, whose decimal point may be left out: 4500 with 3 places is 4.5.
type scale struct {
	unit    event.Unit
	hasUnit bool
	places  int
}

func (s scale) String() string {
	return [...]string{"", "tenths of ", "hundredths of ", "thousandths of "}[s.places] + [...]string{event.Celsius: "°C", event.Fahrenheit: "°F", event.Kelvin: "K"}[s.unit]
}

// or fills in what s leaves open.
func (s scale) or(other scale) scale {
	if !s.hasUnit {
		s.unit, s.hasUnit = other.unit, other.hasUnit
	}
	s.places = cmp.Or(s.places, other.places)
	return s
}

// mayBeFaultCode skips a code that its scale makes an everyday value, as -200 tenths are.
func (s scale) mayBeFaultCode(written event.Temperature) bool {
	scaled := written
	for range s.places {
		scaled /= 10
	}
	return max(scaled, -scaled) >= 99*event.Degree && (slices.Contains(knownFaultCodes, written) || slices.Contains(knownFaultCodes, scaled))
}

// scaleIn reads a column's name or a row's label, such as temp_f.
func scaleIn(name string) scale {
	places, rest := heading.CutScale(name)
	if units := heading.Units(rest); len(units) == 1 {
		return scale{units[0], true, places}
	}
	return scale{places: places}
}

// scaleAlone reads a cell that holds a unit and nothing else.
func scaleAlone(cell string) scale {
	places, rest := heading.CutScale(cell)
	unit, ok := heading.Unit(rest)
	return scale{unit, ok, places}
}

// isUnitColumn wants more than a C or an F among the values: those may be labels.
func (s *source) isUnitColumn(i int) bool {
	if s.isNumeric(i) && !heading.MentionsUnit(s.Names[i]) || heading.IsDevice(s.Names[i]) {
		return false
	}
	var scales memo[scale]
	isScale := func(cell string) bool { return len(cell) <= 30 && scales.get(cell, scaleAlone).hasUnit }
	found, _ := tally(s.rows, i, isScale)
	if found == 0 {
		return false
	}
	units, filled := tally(s.rows, i, func(cell string) bool { return isScale(cell) || heading.IsOtherUnit(cell) })
	signed, _ := tally(s.rows, i, func(cell string) bool { return len(cell) > 1 && isScale(cell) })
	return heading.MentionsUnit(s.Names[i]) || (units*3 >= filled*2 && filled*2 > len(s.rows) && (s.Names[i] == "" || signed > 0))
}

// scaleAbove finds what the lines above the header say of the values. An alarm limit of 85 °C says nothing of them.
func (s *source) scaleAbove() (found scale) {
	for _, cells := range s.Preamble {
		line := strings.TrimSpace(strings.Join(cells, " "))
		places, rest := heading.CutScale(line)
		units := heading.UnitsAbove(rest)
		if len(units) > 1 || (len(units) == 1 && found.hasUnit && found.unit != units[0]) {
			return scale{places: found.places}
		}
		if len(units) == 1 {
			found = found.or(scale{units[0], true, places})
		} else if words := heading.Words(rest); places > 0 && (len(words) == 0 || heading.MentionsUnit(line) && len(words) <= 2) {
			found.places = places
		}
	}
	return found
}

func (p *plan) settleUnit() error {
	s, c := p.source, &p.temperature
	named, above := scaleIn(s.Title(c.index)), s.scaleAbove()
	c.scale = named.or(above)
	origin := "from the lines above the header"
	if named.hasUnit {
		origin = "from the header"
	}
	if flag, hasFlag := heading.Unit(p.options.Unit); hasFlag {
		if c.scale.hasUnit && c.scale.unit != flag {
			return needf(func(o *Options) { o.Unit = "" }, "--unit says %s, but column %s is in %s, %s; drop --unit, or correct the file", scale{unit: flag}, s.label(c.index), c.scale, origin)
		}
		if !c.scale.hasUnit {
			c.scale, origin = c.scale.or(scale{unit: flag, hasUnit: true}), "from --unit"
		}
		c.flagIsUsed = slices.ContainsFunc(p.readings, func(row table.Record) bool { _, own := c.split(&row); return !own.hasUnit })
	}
	origin = c.scale.String() + " " + origin
	if !c.scale.hasUnit {
		origin = "in the unit that each row gives"
	}
	if c.decimalCommas {
		origin += ", with a decimal comma"
	}
	p.note("temperature: column %s, %s", s.label(c.index), origin)
	return nil
}

// split returns a row's number, and the scale that the row states itself: behind its value, in a column of units, or in its quantity's name.
func (c *temperatureColumn) split(record *table.Record) (digits string, own scale) {
	digits, own = splitUnit(record.Cell(c.index))
	if c.unitIndex != noColumn {
		own = own.or(c.units.get(record.Cell(c.unitIndex), scaleAlone))
	}
	if c.quantityIndex != noColumn {
		own = own.or(c.labelScales.get(record.Cell(c.quantityIndex), scaleIn))
	}
	return digits, own
}

func (p *plan) scaleOf(record *table.Record, own scale) (scale, error) {
	c := &p.temperature
	stated := own.or(c.scale)
	switch cell := record.Cell(c.unitIndex); {
	case !own.hasUnit && !table.IsMissing(cell):
		return own, fmt.Errorf("the unit %s is not °C, °F or K", quote(cell))
	case !stated.hasUnit:
		return own, needf(func(o *Options) { o.Unit = "c" }, "the file does not say whether %s on line %d, in column %s, is in °C, °F or K; pass --unit c, f or k",
			quote(record.Cell(c.index)), record.Line, p.source.label(c.index))
	case p.options.Unit == "" || stated.unit == c.scale.unit:
		return stated, nil
	case c.flagIsUsed: // the other rows need the flag, so this one is the odd one
		return own, fmt.Errorf("the temperature is in %s here, but --unit says %s; write a unit behind every value, and drop --unit", own, c.scale)
	}
	return own, needf(func(o *Options) { o.Unit = "" }, "--unit says %s, but line %d is in %s; drop --unit", c.scale, record.Line, own)
}
