package readings

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/rekap/rekap/internal/importer/readings/heading"
	"github.com/rekap/rekap/internal/importer/readings/table"
)

var (
	typography = strings.NewReplacer("−", "-", "–", "-", "º", "°", "˚", "°", "’", "'")
	// The mark in 1,234 may separate thousands. That in 21,375 may not, because no temperature is so high.
	mayBeThousands = regexp.MustCompile(`^[+-]?[1-9][.,]\d{3}$`)
	decimalComma   = regexp.MustCompile(`^[+-]?\d+,(\d\d?|\d{4,})$`)
	grouped        = regexp.MustCompile(`^[+-]?\d{1,3}(?:[., ']\d{3})+(?:[.,]\d+)?$`)
	withoutGroups  = strings.NewReplacer(",", "", ".", "", " ", "", "'", "")
)

// splitUnit takes the unit off the end of a number.
func splitUnit(cell string) (digits string, own scale) {
	if strings.Trim(cell, "0123456789+-.,eE") == "" {
		return cell, own
	}
	cell = norm.NFKC.String(typography.Replace(cell))
	end := strings.LastIndexFunc(cell, unicode.IsDigit) + 1
	suffix := strings.TrimSpace(cell[end:])
	own.unit, own.hasUnit = heading.Unit(suffix)
	if own.hasUnit || suffix == "°" || suffix == "\ufffd" {
		return cell[:end], own
	}
	return cell, own
}

// usesDecimalCommas looks at the column's numbers, then at the table's other numbers, then at the separator.
func (s *source) usesDecimalCommas(column int) bool {
	if i := slices.IndexFunc(s.rows, func(row table.Record) bool {
		digits, _ := splitUnit(row.Cell(column))
		return table.IsNumeric(digits) && strings.Count(digits, ",")+strings.Count(digits, ".") == 1 && !mayBeThousands.MatchString(digits)
	}); i >= 0 {
		return strings.Contains(s.rows[i].Cell(column), ",")
	}
	return slices.ContainsFunc(s.rows, func(row table.Record) bool {
		return slices.ContainsFunc(row.Cells, decimalComma.MatchString) || (s.Separator == ';' && strings.Contains(row.Cell(column), ","))
	})
}

// plainNumber rewrites a number as event.ParseTemperature takes it.
func plainNumber(digits string, decimalCommas bool) (string, error) {
	hasComma, hasPoint, hasSpace := strings.Contains(digits, ","), strings.Contains(digits, "."), strings.ContainsAny(digits, " '")
	switch {
	case !hasComma && !hasSpace && !decimalCommas:
		return digits, nil
	case hasComma != decimalCommas && mayBeThousands.MatchString(digits):
		return "", errors.New("could have a decimal comma or a thousands separator; save the file with decimal points, and without thousands separators")
	case hasSpace && !hasComma && !hasPoint && grouped.MatchString(digits):
		return withoutGroups.Replace(digits), nil
	case (hasSpace || hasComma && hasPoint) && grouped.MatchString(digits): // the last mark is the decimal one
		last := strings.LastIndexAny(digits, ".,")
		return withoutGroups.Replace(digits[:last]) + "." + digits[last+1:], nil
	}
	return strings.Replace(digits, ",", ".", 1), nil
}
