package table

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/importer/readings/heading"
	"github.com/rekap/rekap/internal/importer/readings/stamp"
)

const (
	maxUnitRows = 3
	// RowsInARun is how many rows of values must follow each other to be the table, and not details above it.
	RowsInARun = 3
	// A row of words that is as wide as the table has this score, and a known name adds to it.
	wideEnough = 3
)

// layout tells a table's rows from the lines around them.
type layout struct {
	// Each row has a time in the anchor column or, unless the table is dated, a number.
	anchor int
	dated  bool
	hint   func(name string) int
	plain  bool

	lastHeadLine int64
	// headTexts has the lines above the rows, which joined files repeat. The header's is true.
	headTexts map[string]bool
	// misplaced has the lines above the header that look like rows.
	misplaced map[int64]bool
	widths
}

func (l *layout) isAnchored(record *Record) bool {
	cell := record.Cell(l.anchor)
	return record.Err == nil && len(record.Cells) > 1 && (l.dated && IsTime(cell) || !l.dated && IsNumeric(cell))
}

func (t *Table) findLayout(opts Options) error {
	next, err := t.start()
	if err != nil {
		return err
	}
	sample, err := first(next)
	if err != nil {
		return err
	}
	if len(sample) == 0 {
		return ErrEmpty
	}
	if opts.Plain {
		return t.findPlainHeader(sample)
	}
	t.layout = layout{hint: opts.Hint, headTexts: map[string]bool{}, misplaced: map[int64]bool{}}
	t.anchor, t.dated = findAnchor(sample)
	start, header, score := t.findHeader(sample)
	body := 0
	if opts.Earlier != nil && score <= wideEnough {
		t.Head = *opts.Earlier
	} else {
		body = t.readHead(sample, header, start)
	}
	if len(t.Names) > maxColumns {
		return fmt.Errorf("the table has over %d columns; write one reading a row", maxColumns)
	}
	rows := slices.DeleteFunc(sample[body:], func(r Record) bool { return !t.isAnchored(&r) })
	t.nameRowNames(rows)
	t.measure(rows)
	return nil
}

// findAnchor returns the column with the most times, above all those beside a number, or else the most numbers.
func findAnchor(sample []Record) (anchor int, dated bool) {
	var times, numbers [maxColumns]int
	for _, record := range sample {
		if len(record.Cells) < 2 || record.Err != nil {
			continue
		}
		numeric := record.count(IsNumeric)
		for i, cell := range record.Cells[:min(len(record.Cells), maxColumns)] {
			weight := 1
			if numeric > 1 || (numeric == 1 && !IsNumeric(cell)) {
				weight = 8
			}
			switch {
			case isWrittenDate(cell):
				times[i] += 2 * weight
			case IsTime(cell):
				times[i] += weight
			case IsNumeric(cell):
				numbers[i]++
			}
		}
	}
	if most := slices.Max(times[:]); most > 0 && most >= slices.Max(numbers[:]) {
		return slices.Index(times[:], most), true
	}
	return slices.Index(numbers[:], slices.Max(numbers[:])), false
}

// findHeader returns a row that is surely in the table, and the row above it that reads most like column names, or -1.
func (t *Table) findHeader(sample []Record) (start, header, score int) {
	run, hasValues := 0, false
	for i := 0; i < len(sample) && run < RowsInARun; i++ {
		record := &sample[i]
		if !t.isAnchored(record) {
			run = 0
			continue
		}
		start = i
		// Details such as "Start, 2026-11-07" have one value, and rows have more.
		if record.count(IsNumeric) > 1 || (record.has(IsNumeric) && !IsNumeric(record.Cell(t.anchor))) {
			run, hasValues = run+1, true
		}
	}
	if last := len(sample) - 1; !hasValues && t.isHeader(&sample[last]) {
		return len(sample), last, wideEnough + 1 // no row has been written yet
	}
	if !t.isAnchored(&sample[start]) { // a table of words
		start = min(1, len(sample)-1)
	}
	header = -1
	for i := range sample[:start] {
		own := t.headerScore(&sample[i], &sample[start])
		// Of two rows of names, the upper one names groups.
		isLower := own == score && i == header+1 && !sample[i].has(heading.IsAnyUnit)
		if own > score || (isLower && own > 0) {
			header, score = i, own
		}
	}
	return start, header, score
}

// isHeader reports whether a row names a time and something else that the caller looks for.
func (l *layout) isHeader(record *Record) bool {
	return record.isText() && record.has(heading.IsTime) && l.bestHint(record) > 1
}

func (l *layout) bestHint(record *Record) (best int) {
	for _, cell := range record.Cells {
		best = max(best, l.hint(cell))
	}
	return best
}

func (t *Table) headerScore(record, row *Record) int {
	name := record.Cell(t.anchor)
	// A detail such as "Start time, 2026-11-07" is no header, but one may stand beside the header.
	hasDate := slices.ContainsFunc(record.Cells[:min(len(record.Cells), max(2, row.width()-1))], isWrittenDate)
	if record.Err != nil || record.width() < 2 || IsTime(name) || IsNumeric(name) || hasDate {
		return 0
	}
	score := t.bestHint(record)
	if record.width() >= row.width() && !record.has(isPlainNumber) && !record.has(isWrittenDate) {
		score += wideEnough
	}
	// R's row names shift the rows by one.
	if heading.IsTime(name) || (len(row.Cells) == len(record.Cells)+1 && heading.IsTime(record.Cell(t.anchor-1))) {
		score += 3
	}
	if score > 0 && isComment(record.Cells[0]) && len(record.Cells[0]) > 1 {
		return max(1, score-4) // annotations such as "#datatype" stand above the names
	}
	return score
}

func isPlainNumber(cell string) bool {
	return IsNumeric(cell) && strings.Trim(cell, "0123456789+-.,") == ""
}

// readHead fills in the head, and returns the index of the first row below it.
func (t *Table) readHead(sample []Record, header, start int) (body int) {
	above := header
	if header < 0 {
		// Titles are skipped; a line with a value may be a broken row, and is reported.
		for body < start && !sample[body].has(IsNumeric) && !sample[body].has(IsTime) && sample[body].Err == nil {
			body++
		}
		above, t.Names = body, make([]string, len(sample[start].Cells))
	} else {
		t.HeaderLine, t.Names, t.Units = sample[header].Line, slices.Clone(sample[header].Cells), make([]string, len(sample[header].Cells))
		for body = header + 1; body < start && body <= header+maxUnitRows && t.isUnitRow(&sample[body]); body++ {
			for i := range t.Units {
				t.Units[i] = trim(t.Units[i] + " " + sample[body].Cell(i))
			}
		}
	}
	for i, record := range sample[:body] {
		t.lastHeadLine = record.Line
		if i < above && start < len(sample) && t.isAnchored(&record) && sameKinds(&record, &sample[start]) {
			t.misplaced[record.Line] = true
			continue
		}
		t.headTexts[record.text()] = i == header
		if i < above {
			t.Preamble = append(t.Preamble, record.Cells)
		}
	}
	return body
}

func sameKinds(a, b *Record) bool {
	return a.count(IsTime)+a.count(IsNumeric) > 1 &&
		slices.EqualFunc(a.Cells, b.Cells, func(x, y string) bool { return IsNumeric(x) == IsNumeric(y) && (x == "") == (y == "") })
}

func (t *Table) isUnitRow(record *Record) bool {
	if record.Err != nil || len(record.Cells) < 2 || record.has(IsTime) {
		return false
	}
	below := strings.Trim(record.Cell(t.anchor), "-=: ")
	_, isZone := stamp.ZoneIn(below)
	below = strings.ToLower(below)
	return record.count(heading.IsAnyUnit) > record.count(IsNumeric) || record.isText() &&
		(below == "" || isZone || strings.Contains(below, "yy") || strings.Contains(below, "hh") || heading.IsTime(below) || t.bestHint(record) > 1)
}

// nameRowNames is for R, which starts each row with its name and leaves that column out of the header.
func (t *Table) nameRowNames(rows []Record) {
	named := slices.IndexFunc(t.Names, heading.IsTime)
	if t.Separator == 0 || named < 0 || len(rows) == 0 || IsTime(rows[0].Cell(named)) || !IsTime(rows[0].Cell(named+1)) {
		return
	}
	if !slices.ContainsFunc(rows[:len(rows)/2+1], func(row Record) bool { return len(row.Cells) != len(t.Names)+1 }) {
		t.Names, t.Units = append([]string{""}, t.Names...), append([]string{""}, t.Units...)
	}
}
