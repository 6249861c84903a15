package table

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
)

// findPlainSeparator returns the separator that gives the most rows of one width.
func findPlainSeparator(lines []Record) byte {
	best, bestRows := byte(','), 0
	for _, separator := range []byte(separators) {
		rest := lines
		rows, _ := first((&separated{separator: separator, plain: true, lines: func() (line Record, err error) { // these lines cannot fail
			if len(rest) == 0 {
				return line, io.EOF
			}
			line, rest = rest[0], rest[1:]
			return line, nil
		}}).next)
		rows = slices.DeleteFunc(rows, func(r Record) bool { return r.Err != nil || len(r.Cells) == 1 })
		if _, count := usualWidth(rows); count > bestRows {
			best, bestRows = separator, count
		}
	}
	return best
}

// usualWidth returns the number of cells that most rows have, and how many have it. A tie goes to the wider, as titles are narrow.
func usualWidth(rows []Record) (width, count int) {
	counts := map[int]int{}
	for _, row := range rows {
		own := len(row.Cells)
		if counts[own]++; counts[own] > count || counts[own] == count && own > width {
			width, count = own, counts[own]
		}
	}
	return width, count
}

var yearName = regexp.MustCompile(`^(19|20)\d\d$`)

// findPlainHeader takes the first row that is as wide as the table. It may lack one name, as for the index that pandas writes.
func (t *Table) findPlainHeader(sample []Record) error {
	usual, _ := usualWidth(slices.DeleteFunc(slices.Clone(sample), func(r Record) bool { return len(r.Cells) == 1 && t.Separator != ',' }))
	width := 0
	for _, row := range sample {
		if len(row.Cells) == usual || t.Separator == 0 {
			width = max(width, row.width())
		}
	}
	at := slices.IndexFunc(sample, func(r Record) bool {
		return r.Err == nil && r.width() >= width && r.count(func(cell string) bool { return cell != "" }) >= width-1
	})
	if at < 0 || sample[at].has(func(cell string) bool {
		return isWrittenDate(cell) || isPlainNumber(cell) && !yearName.MatchString(cell)
	}) {
		return fmt.Errorf("no row names all %d columns; put a header above the rows, and quote any value that has a separator", width)
	}
	header := sample[at]
	if header.width() > maxColumns {
		return fmt.Errorf("the table has over %d columns", maxColumns)
	}
	t.HeaderLine, t.Names = header.Line, slices.Clone(header.Cells[:header.width()])
	t.layout = layout{plain: true, lastHeadLine: header.Line, headTexts: map[string]bool{header.text(): true}}
	for _, row := range sample[:at] {
		t.Preamble = append(t.Preamble, row.Cells)
	}
	if at == len(sample)-1 {
		return ErrEmpty
	}
	return nil
}

var totalLabel = regexp.MustCompile(`(?i)^((grand |sub)?totals?|sum|jumlah):?$`)

var errTotal = errors.New("the row looks like a total, which would count the others twice; delete it, or change its label")

// admitPlain allows a long row only if its further cells are blank, and a short one only in a sheet.
func (r *Rows) admitPlain(record *Record) bool {
	t := r.table
	switch width := len(record.Cells); {
	case t.headTexts[record.text()], width == 1 && len(t.Names) > 1 && isComment(record.Cells[0]):
		r.Skipped++
		return false
	case record.width() > len(t.Names), width < len(t.Names) && t.Separator != 0:
		record.Err = widthError(width, len(t.Names))
	case totalLabel.MatchString(record.Cells[0]) && (len(t.Names) == 2 || slices.Contains(record.Cells, "") || width < len(t.Names)):
		record.Err = errTotal
	}
	return true
}
