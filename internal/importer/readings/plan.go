package readings

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/importer/readings/stamp"
	"github.com/rekap/rekap/internal/importer/readings/table"
	"github.com/rekap/rekap/pkg/event"
)

// plan says how each row of a table becomes a reading.
type plan struct {
	source  *source
	options Options
	// notes are short lines that tell the user what was concluded.
	notes []string
	// readings are the sample's rows that have one.
	readings []table.Record
	ignored  []event.Temperature

	temperature temperatureColumn
	instant     instantColumns
	device      deviceColumns
	id          int
}

// history is what one pass remembers of the rows above.
type history struct {
	folds   stamp.Folds
	repeats repeats
	codes   faultCodes
}

func (p *plan) newHistory() *history {
	return &history{folds: stamp.Folds{Direction: p.instant.direction}}
}

func (p *plan) note(format string, args ...any) {
	p.notes = append(p.notes, fmt.Sprintf(format, args...))
}

func newPlan(s *source, opts *Options, fileName string) (*plan, error) {
	if err := s.explainNoReadings(); err != nil {
		return nil, err
	}
	p := &plan{source: s, options: *opts, id: slices.IndexFunc(s.Names, func(name string) bool { return strings.EqualFold(name, event.FieldID) })}
	p.ignored, _ = parseValues(opts.IgnoreValues) // Validate has checked them
	switch {
	case s.envelopes:
		return p, p.planEnvelopes()
	case s.IsJSON:
		p.note("format: flat JSON")
	case s.HeaderLine > 0:
		p.note("format: %s; header on line %d", s.Format, s.HeaderLine)
	case cmp.Or(s.Names...) != "":
		p.note("format: %s; the header of the file before", s.Format)
	default:
		p.note("format: %s; no header", s.Format)
	}
	for _, step := range []func() error{p.chooseTemperature, p.chooseTime, func() error { return p.chooseDevice(fileName) }, p.settleOrder, p.settleZone} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	if p.id != noColumn {
		p.note("ids: column %s", s.label(p.id))
	}
	return p, nil
}

// read returns errNoReading, a *need, or the error of the line.
func (p *plan) read(record *table.Record, past *history) (row Row, err error) {
	row.Line = record.Line
	switch {
	case record.Err != nil:
		return row, record.Err
	case p.source.envelopes:
		return p.readEnvelope(record, past)
	case !p.temperature.counts(record):
		return row, errNoReading
	}
	e := &row.Event
	var temperatureErr, deviceErr, timeErr error
	e.Temperature, temperatureErr = p.readTemperature(record, &past.codes)
	e.Device, deviceErr = p.readDevice(record)
	// Even a row without a reading has its place in the order that settles a repeated hour.
	e.OccurredAt, timeErr = p.readInstant(record, e.Device, &past.folds)
	if errors.Is(temperatureErr, errNoReading) {
		return row, errNoReading
	}
	e.ID = record.Cell(p.id)
	if err := cmp.Or(timeErr, temperatureErr, deviceErr, p.options.undecoded(row.Line, e.ID)); err != nil {
		return row, err
	}
	if table.IsMissing(e.ID) {
		err = p.identify(&row, past)
	}
	return row, err
}
