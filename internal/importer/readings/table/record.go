package table

import (
	"errors"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/rekap/rekap/internal/importer/readings/input"
	"github.com/rekap/rekap/internal/importer/readings/stamp"
)

// Record is one row. Its cells are trimmed. Bytes that did not decode are U+FFFD.
type Record struct {
	Line  int64
	Cells []string
	// JSON is the line's text, in a file of JSON objects.
	JSON string
	// Err says why the cells cannot be trusted.
	Err error

	unended bool
}

// Cell is blank beyond the ends of the row.
func (r *Record) Cell(i int) string {
	if i < 0 || i >= len(r.Cells) {
		return ""
	}
	return r.Cells[i]
}

// Size is about the memory that the record takes.
func (r *Record) Size() int {
	size := len(r.JSON)
	for _, cell := range r.Cells {
		size += 16 + len(cell)
	}
	return size
}

// width is the number of cells up to the last that is not blank.
func (r *Record) width() int {
	width := len(r.Cells)
	for width > 0 && r.Cells[width-1] == "" {
		width--
	}
	return width
}

func (r *Record) isBlank() bool { return r.Err == nil && r.JSON == "" && r.width() == 0 }

// isText reports whether the row has several cells, and neither a number nor a time in them.
func (r *Record) isText() bool { return r.width() > 1 && !r.has(IsNumeric) && !r.has(IsTime) }

func (r *Record) has(matches func(string) bool) bool { return slices.ContainsFunc(r.Cells, matches) }

func (r *Record) count(matches func(string) bool) (count int) {
	for _, cell := range r.Cells {
		if matches(cell) {
			count++
		}
	}
	return count
}

func (r *Record) text() string { return strings.Join(r.Cells[:r.width()], " ") }

// records yields every row of a file or a sheet, and io.EOF after the last.
type records func() (Record, error)

// first returns the first records that are not blank.
func first(next records) (sample []Record, err error) {
	for size := 0; len(sample) < SampleRows && size < SampleBytes; {
		record, err := next()
		if IsEnd(err) {
			break
		} else if err != nil {
			return nil, err
		}
		if !record.isBlank() {
			sample, size = append(sample, record), size+record.Size()
		}
	}
	return sample, nil
}

// IsEnd reports whether an error only ends a pass: over a file, or over what has arrived of a pipe.
func IsEnd(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, input.ErrPending) }

func trim(cell string) string {
	if cell == "" || (cell[0]-'!' < '~'-' ' && cell[len(cell)-1]-'!' < '~'-' ') {
		return cell
	}
	return strings.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || r == 0 || r == '\ufeff' || r == '\u200b' })
}

// IsMissing reports whether the cell is one of the ways to say that there is no value.
func IsMissing(cell string) bool {
	if cell != "" && isDigits(cell[len(cell)-1:]) {
		return false
	}
	switch strings.ToLower(cell) {
	case "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "-nan", "null", `\n`, "none", "nil", "missing", "unknown", "unavailable", "no data":
		return true
	}
	return strings.Trim(cell, "-–—.") == ""
}

// IsNumeric reports whether the cell starts as a number does and is not a written date or time.
func IsNumeric(cell string) bool {
	if !startsWithDigit(strings.TrimLeft(cell, "+-−.,")) {
		return false
	}
	s, ok := stamp.Parse(cell)
	return !ok || s.Form.IsNumber()
}

// IsTime reports whether the cell is a date, a time of day, or a number that could be a time.
func IsTime(cell string) bool {
	_, ok := stamp.Parse(cell)
	return ok
}

func isWrittenDate(cell string) bool {
	s, ok := stamp.Parse(cell)
	return ok && !s.Form.IsNumber() && s.Form != stamp.ClockOnly
}

func startsWithDigit(text string) bool { return text != "" && text[0]-'0' <= 9 }

func isDigits(text string) bool {
	return startsWithDigit(text) && strings.TrimLeft(text, "0123456789") == ""
}

func isComment(text string) bool {
	return strings.HasPrefix(text, "#") || strings.HasPrefix(text, "//") || strings.HasPrefix(text, "```")
}
