package table

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/rekap/rekap/internal/serde"
)

// number is an exact decimal: digits × 10^exponent. Equal values have equal fields.
type number struct {
	negative bool
	// digits has no zero at either end, so it is empty for zero.
	digits   string
	exponent int
}

// parseNumber reads all that either database takes for a decimal number, such as " +007.50e1".
func parseNumber(text string) (n number, ok bool) {
	text = strings.Trim(text, " \t\n\v\f\r")
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		exponent, err := strconv.ParseInt(text[i+1:], 10, 30) // one beyond that range is clamped, and fits no column either way
		if errors.Is(err, strconv.ErrSyntax) {
			return number{}, false
		}
		text, n.exponent = text[:i], int(exponent)
	}
	text, n.negative = strings.CutPrefix(text, "-")
	if !n.negative {
		text = strings.TrimPrefix(text, "+")
	}
	whole, fraction, _ := strings.Cut(text, ".")
	all := whole + fraction
	if all == "" || strings.ContainsFunc(all, func(r rune) bool { return r < '0' || r > '9' }) {
		return number{}, false
	}
	trimmed := strings.TrimRight(all, "0")
	n.digits = strings.TrimLeft(trimmed, "0")
	if n.digits == "" {
		return number{}, true
	}
	n.exponent += len(all) - len(trimmed) - len(fraction)
	return n, true
}

// decimals is how many digits the number needs after the point. It is negative for a multiple of ten.
func (n number) decimals() int {
	if n.digits == "" {
		return math.MinInt
	}
	return -n.exponent
}

// isSpelled reports whether text is the number as a database prints it, with that many decimals.
func (n number) isSpelled(text string, decimals int) bool {
	return decimals >= n.decimals() && n.exponent < len(text) && decimals < len(text) && text == n.format(decimals)
}

// format needs at least n.decimals().
func (n number) format(decimals int) string {
	text := n.digits + strings.Repeat("0", n.exponent+decimals)
	text = strings.Repeat("0", max(0, decimals+1-len(text))) + text
	if point := len(text) - decimals; decimals > 0 {
		text = text[:point] + "." + text[point:]
	}
	if n.negative {
		return "-" + text
	}
	return text
}

// integer returns the number if an integer of that many bits holds it.
func (n number) integer(bits int) (int64, bool) {
	const mostDigits = 19
	if n.exponent < 0 || len(n.digits)+n.exponent > mostDigits {
		return 0, false
	}
	integer, err := strconv.ParseInt(n.format(0), 10, bits)
	return integer, err == nil
}

// float returns the number that a field spells, if a floating-point number of that many bits gives it back.
func (n number) float(f serde.Field, bits int, inKey bool) (float64, bool) {
	float, err := strconv.ParseFloat(strings.TrimSpace(f.Text), bits)
	if err != nil {
		return 0, false
	}
	printsAs := func(format byte, precision int) bool {
		printed, _ := parseNumber(strconv.FormatFloat(float, format, precision, bits))
		return printed == n
	}
	// This many digits tell any two floats apart.
	printedDigits := 17
	if bits == 32 {
		printedDigits = 9
	}
	switch isFloat := f.Kind == serde.Float32 || f.Kind == serde.Float64; {
	case !isFloat && !strings.ContainsAny(f.Text, ".eE"):
		return float, printsAs('e', -1) && printsAs('f', 0)
	case printsAs('e', -1):
		return float, true
	default: // Some programs print more digits than they need, as in 0.10000000000000001. As a key, that would be the row of 0.1.
		return float, !inKey && (isFloat || n.exponent < 0 && len(n.digits) <= printedDigits) && printsAs('e', len(n.digits)-1)
	}
}
