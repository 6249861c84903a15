package table

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/importer/readings/heading"
)

// More text than this is no footer.
const maxFooterBytes = 1 << 20

// ErrOtherTable is wrapped by the error that ends the rows at a header whose columns may mean something else.
var ErrOtherTable = errors.New("starts a table with another header")

var errAboveHeader = errors.New("this row stands above the header; move it below")

// Rows is one pass over a table's rows. A JSON row has no cells until it is flattened.
type Rows struct {
	// Skipped counts the lines so far that are no rows: comments, totals, the head once more, and a footer.
	Skipped int64

	table *Table
	next  records
	// held are lines of text. They are the footer unless a row follows, which makes them ready.
	held, ready []Record
	heldBytes   int
	afterBlank  bool
	// otherHeader is the line of a header among them.
	otherHeader int64
}

// Rows starts a pass.
func (t *Table) Rows() (*Rows, error) {
	next, err := t.start()
	return &Rows{table: t, next: next}, err
}

// Next returns io.EOF after the last row.
func (r *Rows) Next() (Record, error) {
	for len(r.ready) == 0 {
		record, err := r.next()
		if errors.Is(err, io.EOF) {
			r.Skipped, r.held = r.Skipped+int64(len(r.held)), nil
		}
		switch {
		case err != nil:
			return Record{}, err
		case !r.admit(&record):
		case r.otherHeader > 0:
			return Record{}, fmt.Errorf("line %d %w; split the file there, and import the rest", r.otherHeader, ErrOtherTable)
		case len(r.held) == 0:
			return record, nil
		default:
			r.ready, r.held, r.heldBytes = slices.Concat(r.held, []Record{record}), nil, 0
		}
	}
	record := r.ready[0]
	r.ready = r.ready[1:]
	return record, nil
}

// admit reports whether a record is a row, valid or not. It counts or holds the others.
func (r *Rows) admit(record *Record) bool {
	t, afterBlank := r.table, r.afterBlank
	r.afterBlank = record.isBlank()
	switch {
	case t.IsJSON, r.afterBlank:
		return !r.afterBlank
	case record.Line <= t.lastHeadLine:
		record.Err = errAboveHeader
		return t.misplaced[record.Line]
	case record.Err != nil:
		return true
	case t.plain:
		return r.admitPlain(record)
	}
	anchored := t.isAnchored(record)
	record.Err = t.checkWidth(record)
	label := record.Cells[slices.IndexFunc(record.Cells, func(cell string) bool { return cell != "" })]
	// A label among numbers, as in "Max, 2026-11-07 08:05, 24.5", makes a row a remark.
	isLabelled := len(t.numeric) > 0 && t.numeric[0] && label == record.Cells[0] && words.MatchString(label)
	if anchored && record.Err == nil && (!isLabelled || !heading.IsSummary(label)) {
		return true
	}
	isHeader, isHead := t.headTexts[record.text()]
	if (isHeader && len(r.held) > 0 && len(t.Preamble) > 0) || (!isHead && t.isHeader(record)) {
		r.otherHeader = record.Line
	}
	switch {
	case isHead, isComment(record.Cells[0]), heading.IsSummary(label) && (!anchored || isLabelled):
		r.Skipped++
	case t.dated && r.heldBytes < maxFooterBytes && r.mayBeFooter(record, label, isLabelled, afterBlank):
		r.held, r.heldBytes = append(r.held, *record), r.heldBytes+record.Size()
	default:
		return true
	}
	return false
}

var (
	words        = regexp.MustCompile(`\pL{3}|\p{Han}`)
	startsAsTime = regexp.MustCompile(`^(\d{6}|\d+[-/.:]\d+[-/.:]|\d{4}-)`)
)

// mayBeFooter tells text from a row whose time is damaged, or that was cut short.
func (r *Rows) mayBeFooter(record *Record, label string, isLabelled, afterBlank bool) bool {
	cell := record.Cell(r.table.anchor)
	switch {
	case strings.HasSuffix(label, ":") && !startsWithDigit(label), isLabelled && record.Err != nil:
		return true
	case IsTime(cell), startsAsTime.MatchString(cell):
		return false
	case len(r.held) > 0:
		return true
	case startsWithDigit(label) && !words.MatchString(label):
		return false
	}
	return afterBlank || record.Err != nil || !record.has(IsNumeric)
}

// widths says how many cells a row of separated text may have. A lost or an
// extra separator must not shift one column's value into another.
type widths struct {
	// usual has the widths that many rows have, and required is the least that any may have.
	usual    map[int]bool
	required int
	// numeric marks the columns that hold numbers, and textual those that hold anything else.
	numeric, textual []bool
}

// measure learns the widths from the first rows.
func (t *Table) measure(rows []Record) {
	isCommon := func(count int) bool { return count == len(rows) || (count > 1 && count*10 >= len(rows)) }
	frequency := map[int]int{}
	for _, row := range rows {
		frequency[len(row.Cells)]++
		for t.Sheet != "" && len(t.Names) < min(len(row.Cells), maxColumns) {
			t.Names = append(t.Names, "")
		}
	}
	t.numeric, t.textual = make([]bool, len(t.Names)), make([]bool, len(t.Names))
	for i := range t.Names {
		var column Record
		for _, row := range rows {
			column.Cells = append(column.Cells, row.Cell(i))
		}
		numbers, filled := column.count(IsNumeric), len(rows)-column.count(IsMissing)
		t.numeric[i], t.textual[i] = numbers*2 > filled, filled > 0 && numbers*2 <= filled
		// Writers leave off a last column of remarks when it is blank.
		if blank := len(rows) - filled; t.numeric[i] || (len(rows) > 0 && !isCommon(blank) && blank*2 < len(rows)) {
			t.required = i + 1
		}
	}
	t.usual = map[int]bool{}
	for width, count := range frequency {
		t.usual[width] = isCommon(count)
	}
}

// checkWidth allows a short row that lacks only what rows often lack, and a long one that has notes beside it.
func (t *Table) checkWidth(record *Record) error {
	width := len(record.Cells)
	switch {
	case t.Separator == 0, width == len(t.Names):
		return nil
	case width < len(t.Names) && (t.usual[width] || (width >= t.required && width > t.anchor && !record.unended)):
		return nil
	case width > len(t.Names) && !t.mayBeShifted(record):
		return nil
	}
	return widthError(width, len(t.Names))
}

func widthError(own, usual int) error {
	return fmt.Errorf("the row has %d fields where the table has %d; look for a lost or an unquoted separator, such as a decimal comma", own, usual)
}

func (t *Table) mayBeShifted(record *Record) bool {
	onlyPadded := record.width() <= len(t.Names)
	if onlyPadded && t.usual[len(record.Cells)] {
		return false
	}
	for i, cell := range record.Cells[:len(t.Names)+1] {
		isNumber, isDecimals := IsNumeric(cell), t.Separator == ',' && isDigits(cell) && isWhole(record.Cell(i-1))
		if isDecimals || (isNumber && (i == len(t.Names) || t.textual[i])) || (!isNumber && !IsMissing(cell) && i < len(t.Names) && t.numeric[i]) {
			return true
		}
	}
	return false
}

func isWhole(cell string) bool {
	return isDigits(cell) || (len(cell) > 1 && cell[0] == '-' && isDigits(cell[1:]))
}
