package readings

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/importer/readings/heading"
	"github.com/rekap/rekap/internal/importer/readings/stamp"
	"github.com/rekap/rekap/internal/importer/readings/table"
)

const (
	// A column with more values than this is no label, so a new one is no news.
	maxValuesWatched = 16
	// Later envelopes are strays in a file of another kind.
	linesBeforeEnvelope = 100
)

// source is a table with a sample of its rows: the first ones, and each later one that shows something new.
// So what holds for the sample holds for the file, however far down a second device or a day over 12 comes.
type source struct {
	*table.Table
	rows      []table.Record
	envelopes bool

	size    int
	watched []watchedColumn
	// firstErr is the reason to give if no row is valid.
	firstErr error
}

type watchedColumn struct {
	values map[string]bool
	// orders has a bit for each set of orders in which one of the column's dates reads.
	orders uint
}

// sample opens the file. Of a workbook it takes the one sheet that has readings, as exports often add a summary on another.
func (r *Reader) sample(opts *Options) (*source, error) {
	encoding, _ := opts.Charset() // Validate has checked it
	settings := table.Options{Encoding: encoding, Hint: opts.hint}
	if r.head != nil {
		settings.Earlier = r.head.Earlier
	}
	tables, err := table.Open(r.file, settings)
	if err != nil {
		return nil, err
	}
	sources := mapped(tables, func(t *table.Table) *source { return &source{Table: t} })
	if err := errors.Join(mapped(sources, (*source).fill)...); err != nil {
		return nil, err
	}
	holdsReadings := func(s *source) bool { return s.hasTimes() && s.hasTemperatures(opts) }
	filled := matching(sources, holdsReadings)
	if len(filled) > 1 {
		return nil, fmt.Errorf("several sheets hold readings: %s; save each as a file of its own", listOf(filled, func(s *source) string { return quote(s.Sheet) }))
	}
	s := slices.MaxFunc(narrow(sources, holdsReadings), func(a, b *source) int { return cmp.Compare(len(a.rows), len(b.rows)) })
	if r.head != nil && s.HeaderLine > 0 && (s.hasTimes() || s.hasTemperatures(opts)) {
		err = r.head.Keep(s.Head, len(s.rows) > 0)
	}
	return s, err
}

// hint helps to find the header: by a name that the user gave, or else by one that suggests readings.
func (o *Options) hint(name string) int {
	key := heading.Key(name)
	given := strings.Split(o.TimeColumn+","+o.TempColumn+","+o.DeviceColumn, ",")
	switch {
	case key != "" && !table.IsNumeric(key) && slices.ContainsFunc(given, func(flag string) bool { return heading.Key(flag) == key }):
		return 4
	case heading.IsTemperature(name) && !heading.IsAnyUnit(name):
		return 2
	case heading.IsDevice(name):
		return 1
	}
	return 0
}

func (s *source) fill() error {
	return s.scan(func(record *table.Record) error {
		s.envelopes = s.envelopes || (len(s.rows) < linesBeforeEnvelope && isEnvelope(record.JSON))
		s.add(record)
		if s.envelopes && len(s.rows) >= linesBeforeEnvelope {
			return io.EOF // envelopes have no columns to settle
		}
		return nil
	})
}

// scan visits the rows of a file, or those that have arrived of a pipe.
func (s *source) scan(visit func(*table.Record) error) error {
	rows, err := s.Rows()
	for err == nil {
		var record table.Record
		if record, err = s.next(rows); err == nil {
			err = visit(&record)
		}
	}
	if table.IsEnd(err) || errors.Is(err, table.ErrOtherTable) {
		return nil
	}
	return err
}

func (s *source) scanSample(visit func(*table.Record) error) (err error) {
	for i := 0; i < len(s.rows) && err == nil; i++ {
		err = visit(&s.rows[i])
	}
	return err
}

func (s *source) next(rows *table.Rows) (table.Record, error) {
	record, err := rows.Next()
	if err == nil && s.IsJSON && !s.envelopes {
		s.Flatten(&record)
	}
	return record, err
}

// add offers a row to the sample, and reports whether it was taken for showing something new.
func (s *source) add(record *table.Record) (isNews bool) {
	if record.Err != nil && s.firstErr == nil {
		s.firstErr = fmt.Errorf("line %d: %w", record.Line, record.Err)
	}
	if record.Err != nil || s.size > 2*table.SampleBytes {
		return false
	}
	for len(s.watched) < len(s.Names) {
		s.watched = append(s.watched, watchedColumn{values: map[string]bool{"": true}})
	}
	for i := range s.watched {
		isNews = s.watched[i].add(record.Cell(i)) || isNews
	}
	isFirst := len(s.rows) < table.SampleRows && s.size < table.SampleBytes
	if isNews || isFirst {
		s.rows, s.size = append(s.rows, *record), s.size+record.Size()
	}
	return isNews && !s.envelopes
}

func (w *watchedColumn) add(cell string) (isNews bool) {
	isWatched := len(w.values) <= maxValuesWatched
	if isWatched && !w.values[cell] {
		w.values[strings.Clone(cell)], isNews = true, true
	}
	if !isNews && w.orders == 0 {
		return false
	}
	if parsed, ok := stamp.Parse(cell); ok && parsed.Form == stamp.Unordered && w.orders&(1<<parsed.Orders()) == 0 {
		w.orders, isNews = w.orders|1<<parsed.Orders(), true
	}
	return isNews
}

func (s *source) hasTimes() bool {
	return slices.ContainsFunc(s.rows, func(row table.Record) bool { return slices.ContainsFunc(row.Cells, table.IsTime) }) ||
		(len(s.rows) > 0 && slices.ContainsFunc(s.Names, heading.IsPart[heading.Year]))
}

func (s *source) hasTemperatures(opts *Options) bool {
	_, err := s.find("--temp-column", opts.TempColumn)
	return opts.TempColumn != "" && err == nil || opts.TempColumn == "" && len(s.temperatureCandidates()) > 0
}

// mayYetShow reports whether a pipe that cannot be read so far should be given more rows: a later
// JSON object may bring the field that is missing, and details above a table may look like one.
func (s *source) mayYetShow(opts *Options) bool {
	const rowsBeforeAsking = 10
	if s == nil || s.envelopes || s.hasTemperatures(opts) {
		return false
	}
	if s.IsJSON {
		return len(s.rows) < rowsBeforeAsking || (opts.TempColumn != "" && len(s.rows) < table.SampleRows)
	}
	return s.HeaderLine == 0 && len(s.rows) < table.RowsInARun || !slices.ContainsFunc(s.rows, func(row table.Record) bool {
		at := slices.IndexFunc(row.Cells, table.IsTime)
		return at >= 0 && slices.ContainsFunc(slices.Concat(row.Cells[:at], row.Cells[at+1:]), table.IsNumeric)
	})
}

// explainNoReadings returns nil if the table may hold readings.
func (s *source) explainNoReadings() error {
	named := func(name string) bool {
		return slices.ContainsFunc(s.Names, func(own string) bool { return strings.TrimPrefix(heading.Key(own), "data") == heading.Key(name) })
	}
	lists := s.where(func(i int) bool { return len(s.rows) == 1 && listOfObjects.MatchString(s.rows[0].Cell(i)) })
	switch {
	case named("jam_window") && (named("jumlah") || named("suhu_rata")):
		return errors.New("these are rekap's own summaries, which are no readings; import the files that they were made from")
	case len(s.rows) == 0 && s.firstErr != nil:
		return fmt.Errorf("%w: %w", table.ErrNoRows, s.firstErr)
	case len(s.rows) == 0:
		return table.ErrEmpty
	case len(lists) > 0 && len(s.temperatureCandidates()) == 0:
		return fmt.Errorf("the file is one object with a list in %s; save that list as a file of its own", s.list(lists))
	case s.envelopes, s.hasTimes() && len(s.Names) > 0: // a broken row may have been taken for the first
		return nil
	case len(s.Names) < 2:
		return fmt.Errorf("%w: line %d is %.80q; expected JSON, or columns separated by commas, semicolons, tabs or bars", table.ErrNoRows, s.rows[0].Line, s.rows[0].Cell(0))
	}
	return fmt.Errorf("%w: no column holds dates; line %d is %.80q; write times such as 2026-11-07 08:05:00, or as epoch seconds",
		table.ErrNoRows, s.rows[0].Line, strings.Join(s.rows[0].Cells, " "))
}

var listOfObjects = regexp.MustCompile(`^\[\s*\{`)
