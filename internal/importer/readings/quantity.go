package readings

import (
	"slices"

	"github.com/rekap/rekap/internal/importer/readings/heading"
	"github.com/rekap/rekap/internal/importer/readings/table"
)

// namesQuantities reports whether a column says what each row measured: by its name, or by labels of both a temperature and something else.
func namesQuantities(name string, kinds []heading.Quantity) bool {
	hasTemperature, hasOther := slices.Contains(kinds, heading.Temperature), slices.Contains(kinds, heading.OtherQuantity)
	return heading.IsQuantity(name) && (len(kinds) > 1 || hasTemperature || hasOther) || hasTemperature && (hasOther || len(kinds) > 1 && heading.IsKind(name))
}

// chooseQuantity is for a table in which one column holds temperatures, humidities and more.
func (p *plan) chooseQuantity() error {
	s, c := p.source, &p.temperature
	if heading.IsTemperature(s.Names[c.index]) && !heading.IsValue(s.Names[c.index]) {
		return nil
	}
	kindsIn := func(i int) []heading.Quantity { return mapped(distinct(p.readings, i), heading.QuantityOf) }
	columns := s.where(func(i int) bool {
		return i != c.index && i != c.unitIndex && !s.isNumeric(i) && !mostly(s.rows, i, table.IsTime) && namesQuantities(s.Names[i], kindsIn(i))
	})
	if len(columns) == 0 {
		return nil
	}
	columns = narrow(columns, p.varies)
	columns = narrow(columns, func(i int) bool { return slices.Contains(kindsIn(i), heading.Temperature) })
	c.quantityIndex = narrow(columns, func(i int) bool { return slices.Contains(kindsIn(i), heading.OtherQuantity) })[0]
	name, kinds := s.Names[c.quantityIndex], kindsIn(c.quantityIndex)
	c.onlyNamed = slices.Contains(kinds, heading.Temperature)
	// A value that names no quantity is surely no temperature only in a column that is there to name them.
	if c.onlyNamed && slices.Contains(kinds, heading.NoQuantity) && !heading.IsQuantity(name) && !heading.IsKind(name) {
		return needf(nil, "column %s mixes several quantities (%s in column %s); keep only the rows of temperatures",
			s.label(c.index), listOf(distinct(p.readings, c.quantityIndex), quote), s.label(c.quantityIndex))
	}
	p.keepReadings()
	if skipped := slices.DeleteFunc(distinct(s.rows, c.quantityIndex), c.isCounted); len(skipped) > 0 {
		p.note("skipped: the rows with %s in column %s", listOf(skipped, quote), s.label(c.quantityIndex))
	}
	return nil
}

// counts reports whether the row measured a temperature.
func (c *temperatureColumn) counts(record *table.Record) bool {
	return c.quantityIndex == noColumn || c.isCounted(record.Cell(c.quantityIndex))
}

func (c *temperatureColumn) isCounted(label string) bool {
	kind := c.labels.get(label, heading.QuantityOf)
	return kind == heading.Temperature || (kind == heading.NoQuantity && !c.onlyNamed)
}
