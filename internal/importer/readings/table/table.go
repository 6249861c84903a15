// Package table turns a file into rows of cells under named columns. It reads separated
// text, JSON objects and xlsx workbooks, and knows nothing of what the columns mean.
package table

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding"

	"github.com/rekap/rekap/internal/importer/readings/input"
)

// A table's layout is settled from its first rows.
const (
	SampleRows  = 1000
	SampleBytes = 16 << 20
	maxColumns  = 2048
)

// ErrNoRows is wrapped by the errors for a file that holds no table.
var ErrNoRows = errors.New("no readings found")

// ErrEmpty is the ErrNoRows of a file that has at most a header, so that nothing in it is skipped.
var ErrEmpty = fmt.Errorf("%w: the file is empty, or has a header and no rows", ErrNoRows)

// Options says how to read a file.
type Options struct {
	// Encoding is for text without a byte order mark.
	Encoding encoding.Encoding
	// Hint scores a cell, from 0 to 4, by how much it suggests that its row is the header.
	Hint func(name string) int
	// Earlier is the head of the file that this one continues. It is used if this one has none.
	Earlier *Head
	// Plain is for a table of anything. It has one row of names, and need have neither times nor numbers.
	Plain bool
}

// Head is what stands above a table's rows.
type Head struct {
	// Names are blank where the file has none. Those of JSON grow as its rows are read.
	Names []string `json:"names"`
	// Units has the text below each name.
	Units []string `json:"units,omitempty"`
	// Preamble has the rows above the header.
	Preamble [][]string `json:"preamble,omitempty"`
}

// Title is a column's name with the text below it.
func (h *Head) Title(i int) string {
	if i >= len(h.Units) {
		return h.Names[i]
	}
	return strings.TrimSpace(h.Names[i] + " " + h.Units[i])
}

// Table is a file's text, or one sheet of a workbook.
type Table struct {
	Head
	// Format describes the table to the user.
	Format string
	// Separator is 0 unless the table is separated text.
	Separator byte
	// IsDocument is set for JSON whose objects are not one a line.
	IsJSON, IsDocument bool
	// Sheet is empty unless the table is in a workbook, which may count its days since 1904.
	Sheet     string
	Since1904 bool
	// HeaderLine is 0 if the file has no header of its own.
	HeaderLine int64

	layout
	start func() (records, error)
	// fields finds a JSON member's column.
	fields map[string]int
}

// Open returns the table of a text file, or one for each sheet of a workbook that has cells.
func Open(file *input.File, opts Options) ([]*Table, error) {
	text, err := file.Text(opts.Encoding)
	if errors.Is(err, input.ErrZip) {
		return openSheets(file, opts)
	} else if err != nil {
		return nil, err
	}
	lines, err := first(rawLines(text.Lines()))
	if err != nil {
		return nil, err
	}
	t := new(Table)
	t.sniff(lines, opts.Plain)
	t.start = func() (records, error) {
		text, err := file.Text(opts.Encoding)
		switch {
		case err != nil:
			return nil, err
		case t.IsDocument:
			return objectLines(rawLines(text.Objects())), nil
		case t.IsJSON:
			return objectLines(rawLines(text.Lines())), nil
		}
		return (&separated{lines: rawLines(text.Lines()), separator: t.Separator, plain: opts.Plain}).next, nil
	}
	if t.IsJSON {
		return []*Table{t}, nil
	}
	if len(lines) > 0 && strings.Count(lines[0].Cell(0), "\x00")*3 > len(lines[0].Cell(0)) {
		return nil, errors.New("the text is full of NUL bytes, as UTF-16 is; pass --encoding utf-16le or utf-16be")
	}
	return []*Table{t}, t.findLayout(opts)
}

func openSheets(file *input.File, opts Options) ([]*Table, error) {
	sheets, err := readWorkbook(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read this as an xlsx workbook: %.200q; unpack it, or save it again as xlsx or CSV", err.Error())
	}
	sheets = slices.DeleteFunc(sheets, func(t *Table) bool { return t.findLayout(opts) != nil })
	if len(sheets) == 0 {
		return nil, fmt.Errorf("%w: no sheet holds a table of up to %d columns", ErrNoRows, maxColumns)
	}
	return sheets, nil
}

// rawLines gives each line as a record of one cell.
func rawLines(lines input.Source) records {
	return func() (Record, error) {
		line, err := lines()
		return Record{Line: line.Number, Cells: []string{strings.ToValidUTF8(line.Text, "\ufffd")}, Err: line.Err, unended: line.Unended}, err
	}
}

var (
	startsDocument = regexp.MustCompile(`^(\[\s*(\{|\]$|$)|\{$)`)
	startsObject   = regexp.MustCompile(`^\{\s*["}]`)
)

// sniff relies on the first line that is clearly JSON or clearly a row, so that a title or a
// broken first line decides nothing.
func (t *Table) sniff(lines []Record, isPlain bool) {
	for _, line := range lines {
		text := strings.TrimSpace(line.Cell(0))
		if isDocument := startsDocument.MatchString(text); isDocument || startsObject.MatchString(text) {
			t.IsJSON, t.IsDocument, t.Format, t.fields = true, isDocument, "JSON", map[string]int{}
			return
		}
		if !strings.HasSuffix(text, "}") && slices.ContainsFunc([]byte(separators), func(separator byte) bool { return holdsTime(text, separator) }) {
			break
		}
	}
	if isPlain {
		t.Separator = findPlainSeparator(lines)
	} else {
		t.Separator = findSeparator(lines)
	}
	t.Format = "text separated by " + separatorNames[t.Separator]
}
