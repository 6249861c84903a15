package readings

import (
	"fmt"
	"slices"

	"github.com/rekap/rekap/internal/importer/readings/heading"
	"github.com/rekap/rekap/internal/importer/readings/table"
	"github.com/rekap/rekap/pkg/event"
)

// temperatureColumn says where a row has its temperature.
type temperatureColumn struct {
	index, unitIndex int
	// quantityIndex is the column that says what each row measured, if the rows measure several things.
	quantityIndex int
	// onlyNamed says that a row counts only if its quantity is named as a temperature.
	onlyNamed bool

	decimalCommas bool
	// scale is for the values that state none of their own. With flagIsUsed, there are such values and --unit was given.
	scale      scale
	flagIsUsed bool

	labels             memo[heading.Quantity]
	units, labelScales memo[scale]
	converted          [event.Kelvin + 1]memo[event.Temperature]
}

func (p *plan) chooseTemperature() (err error) {
	s, c := p.source, &p.temperature
	*c = temperatureColumn{unitIndex: noColumn, quantityIndex: noColumn}
	if c.index, err = p.findTemperature(); err != nil {
		return err
	}
	if unitColumns := s.where(s.isUnitColumn); slices.Contains(unitColumns, c.index+1) {
		c.unitIndex = c.index + 1
	} else if len(unitColumns) == 1 && len(heading.Units(s.Title(c.index))) == 0 {
		c.unitIndex = unitColumns[0]
	}
	p.keepReadings()
	if err := p.chooseQuantity(); err != nil {
		return err
	}
	c.decimalCommas = s.usesDecimalCommas(c.index)
	return p.settleUnit()
}

func (p *plan) keepReadings() {
	p.readings = narrow(p.source.rows, func(row table.Record) bool {
		return table.IsNumeric(row.Cell(p.temperature.index)) && p.temperature.counts(&row) && !heading.IsOtherUnit(row.Cell(p.temperature.unitIndex))
	})
}

func (p *plan) findTemperature() (int, error) {
	s := p.source
	if p.options.TempColumn != "" {
		return s.find("--temp-column", p.options.TempColumn)
	}
	candidates := s.temperatureCandidates()
	if len(candidates) == 1 {
		return candidates[0], nil
	}
	reason := "several columns could be the temperature: " + s.list(candidates)
	if len(candidates) == 0 {
		// The example is the first column of numbers that does not number the rows.
		candidates = s.where(func(i int) bool { return s.isNumeric(i) && !mostly(s.rows, i, table.IsTime) })
		candidates = narrow(candidates, func(i int) bool { return !heading.IsIndex(s.Names[i]) && !heading.MayBeDevice(s.Names[i]) })
		reason = "no column is named as a temperature; " + s.listAll()
	}
	if len(candidates) == 0 {
		return noColumn, needf(nil, "%s; choose one with --temp-column", reason)
	}
	return noColumn, needf(func(o *Options) { o.TempColumn = s.asFlag(candidates[0]) }, "%s; choose one with --temp-column", reason)
}

func (s *source) isNumeric(i int) bool { return mostly(s.rows, i, table.IsNumeric) }

// temperatureCandidates returns the columns that are named as a temperature, or else those whose values are shown to be one.
func (s *source) temperatureCandidates() []int {
	hasUnits := func(i int) bool {
		return mostly(s.rows, i, func(cell string) bool { _, own := splitUnit(cell); return own.hasUnit && table.IsNumeric(cell) })
	}
	candidates := s.where(func(i int) bool {
		return heading.IsTemperature(s.Names[i]) || (heading.IsTemperature(s.Title(i)) && s.isNumeric(i)) || (s.Names[i] == "" && hasUnits(i))
	})
	if len(candidates) == 0 {
		unitColumns := s.where(s.isUnitColumn)
		isExplained := len(unitColumns) > 0 || len(s.where(func(i int) bool {
			return (heading.IsQuantity(s.Names[i]) || heading.IsKind(s.Names[i])) && slices.ContainsFunc(distinct(s.rows, i), heading.IsTemperature)
		})) > 0
		candidates = s.where(func(i int) bool {
			isValue := (heading.IsValue(s.Names[i]) && isExplained) || slices.Contains(unitColumns, i+1)
			return hasUnits(i) || (isValue && s.isNumeric(i) && !heading.IsTime(s.Names[i]))
		})
	}
	return narrow(candidates, s.isNumeric)
}

// readTemperature returns errNoReading for a blank, an NA, an ignored value, or a value of something else.
func (p *plan) readTemperature(record *table.Record, codes *faultCodes) (event.Temperature, error) {
	c := &p.temperature
	cell := record.Cell(c.index)
	if table.IsMissing(cell) {
		return 0, errNoReading
	}
	digits, own := c.split(record)
	if !own.hasUnit && heading.IsOtherUnit(record.Cell(c.unitIndex)) {
		return 0, errNoReading
	}
	digits, err := plainNumber(digits, c.decimalCommas)
	var written event.Temperature
	if err == nil {
		written, err = event.ParseTemperature(digits, event.Celsius)
	}
	if err != nil {
		return 0, fmt.Errorf("the temperature %s %w", quote(cell), err)
	}
	if slices.Contains(p.ignored, written) {
		return 0, errNoReading
	}
	scale, err := p.scaleOf(record, own)
	if err != nil {
		return 0, err
	}
	if scale.places > 0 && written%event.Degree != 0 {
		return 0, needf(nil, "the file says that column %s is in whole %s, but line %d has %s; correct its unit there", p.source.label(c.index), scale, record.Line, quote(cell))
	}
	if p.options.IgnoreValues == "" && scale.mayBeFaultCode(written) {
		codes.add(written.String(), record.Line)
		return 0, errNoReading
	}
	if scale.places > 0 {
		digits = fmt.Sprintf("%se-%d", written, scale.places)
	} else if scale.unit == event.Celsius {
		return written, nil
	}
	return c.converted[scale.unit].get(digits, func(digits string) event.Temperature {
		t, err := event.ParseTemperature(digits, scale.unit)
		if err != nil {
			return written // only a value far outside any valid range fails here, and perekam refuses it
		}
		return t
	}), nil
}
