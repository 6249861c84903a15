package cli

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/rivo/uniseg"
	"golang.org/x/term"
)

type formatFlag struct {
	Format string `default:"table" enum:"table,csv,json" help:"table, csv, or json with one object a line."`
}

type column struct {
	name string
	// Any other column may hold users' text.
	numeric bool
	// nullable columns take nullCell. A measure's is a number in the rows in which it reads as one.
	nullable, measure bool
}

// nullCell is not UTF-8, so no row's value is that.
const nullCell = "\xff"

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?$`)

func (c column) holdsNumber(cell string) bool {
	return c.numeric || c.measure && jsonNumber.MatchString(cell)
}

func numericColumns(names ...string) (columns []column) {
	for _, name := range names {
		columns = append(columns, column{name: name, numeric: true})
	}
	return columns
}

// rowWriter prints rows as they come, in any number of calls.
type rowWriter struct {
	out     *bufio.Writer
	format  string
	columns []column
	widths  []int
	started bool
	// onTerminal means that a person reads the rows, not a program.
	onTerminal bool
}

func newRowWriter(out io.Writer, format string, columns ...column) *rowWriter {
	return &rowWriter{out: bufio.NewWriter(out), format: format, columns: columns, widths: make([]int, len(columns)), onTerminal: isTerminal(out)}
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// write prints the header with its first call, even for no rows.
func (w *rowWriter) write(rows [][]string) error {
	if !w.started && w.format != "json" {
		header := make([]string, len(w.columns))
		for i, c := range w.columns {
			header[i] = c.name
		}
		rows = slices.Insert(rows, 0, header)
	}
	w.started = true
	for _, row := range rows {
		for i, c := range w.columns {
			if c.nullable && row[i] == nullCell && w.format != "json" {
				row[i] = map[string]string{"table": "null"}[w.format]
			}
		}
	}
	switch w.format {
	case "json":
		w.writeJSON(rows)
	case "csv":
		if err := w.writeCSV(rows); err != nil {
			return err
		}
	default:
		w.writeTable(rows)
	}
	return w.out.Flush() // a bufio.Writer keeps its first error for this
}

func (w *rowWriter) writeJSON(rows [][]string) {
	for _, row := range rows {
		line := []byte{'{'}
		for i, c := range w.columns {
			line, _ = jsontext.AppendQuote(line, c.name) // a job's file is UTF-8
			switch line = append(line, ':'); {
			case c.nullable && row[i] == nullCell:
				line = append(line, "null"...)
			case c.holdsNumber(row[i]):
				line = append(line, cmp.Or(row[i], "null")...)
			default:
				line, _ = jsontext.AppendQuote(line, row[i]) // invalid UTF-8 becomes U+FFFD
			}
			line = append(line, ',')
		}
		_, _ = w.out.WriteString(printableJSON(string(line[:len(line)-1])) + "}\n")
	}
}

// writeCSV changes no more of a name than it must, since a program may look it up.
func (w *rowWriter) writeCSV(rows [][]string) error {
	harmful := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }
	if w.onTerminal {
		harmful = steers
	}
	for _, row := range rows {
		for i, c := range w.columns {
			if !c.holdsNumber(row[i]) {
				row[i] = withoutFormulas(spellOut(row[i], harmful, goEscape))
			}
		}
	}
	return csv.NewWriter(w.out).WriteAll(rows)
}

// withoutFormulas puts a quote before what a spreadsheet would run. Where decimals
// have a comma, as in Indonesia, a spreadsheet starts a new cell at each semicolon.
func withoutFormulas(text string) string {
	cells := strings.Split(text, ";")
	for i, cell := range cells {
		if first, _ := utf8.DecodeRuneInString(strings.TrimLeft(cell, " \n")); strings.ContainsRune("=+-@＝＋－＠\t", first) {
			cells[i] = "'" + cell
		}
	}
	return strings.Join(cells, ";")
}

// writeTable widens a column when later rows need it, since it cannot wait for the last.
func (w *rowWriter) writeTable(rows [][]string) {
	for _, row := range rows {
		for i := range row {
			row[i] = printable(row[i])
			w.widths[i] = max(w.widths[i], uniseg.StringWidth(row[i]))
		}
	}
	for _, row := range rows {
		for i, c := range w.columns {
			if padding := strings.Repeat(" ", w.widths[i]-uniseg.StringWidth(row[i])); c.numeric || c.measure {
				row[i] = padding + row[i]
			} else {
				row[i] += padding
			}
		}
		_, _ = w.out.WriteString(strings.TrimRight(strings.Join(row, "  "), " ") + "\n")
	}
}

// steers reports whether a character could steer a terminal or reorder a line.
func steers(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// printable spells those characters out.
func printable(text string) string { return spellOut(text, steers, goEscape) }

// printableJSON does so in one line of compact JSON, whose value stays the same.
func printableJSON(line string) string {
	return spellOut(line, steers, func(r rune) string { return fmt.Sprintf(`\u%04x`, r) })
}

func goEscape(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") }

// spellOut also replaces invalid UTF-8, since a stray byte can be a terminal's control code.
func spellOut(text string, harmful func(rune) bool, escape func(rune) string) string {
	if !strings.ContainsFunc(text, harmful) && utf8.ValidString(text) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if harmful(r) {
			out.WriteString(escape(r))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
