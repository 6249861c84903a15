// Package decimal is exact arithmetic on the numbers in records.
package decimal

import (
	"cmp"
	"math"
	"math/big"
	"math/bits"
	"regexp"
	"strconv"
	"strings"
)

const (
	// A number of up to this many digits and decimals needs no allocation.
	smallDigits = 18
	// These bound the work that one number's text can ask for. Every float64 is within them.
	maxTextBytes, maxExponent = 400, 400
)

var powersOfTen = [smallDigits + 1]int64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18}

// Number is an exact rational. Its zero value is 0, and it is never changed in place.
type Number struct {
	// Without large, the number is coefficient / 10^scale.
	coefficient int64
	scale       int
	large       *big.Rat
}

// Int returns a whole number.
func Int(n int64) Number { return Number{coefficient: n} }

var numberForm = regexp.MustCompile(`^[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE]([+-]?\d+))?$`)

// Parse reads a decimal number such as -12.5, +007, .5 or 1e3.
func Parse(text string) (Number, bool) {
	if n, ok := parseSmall(text); ok {
		return n, true
	}
	if len(text) > maxTextBytes || text == "" || text[len(text)-1] > '9' {
		return Number{}, false
	}
	parts := numberForm.FindStringSubmatch(text)
	if parts == nil {
		return Number{}, false
	}
	if exponent, err := strconv.Atoi(cmp.Or(parts[1], "0")); err != nil || exponent < -maxExponent || exponent > maxExponent {
		return Number{}, false
	}
	large, ok := new(big.Rat).SetString(text)
	return Number{large: large}, ok
}

func parseSmall(text string) (n Number, ok bool) {
	unsigned, negative := strings.CutPrefix(text, "-")
	if unsigned == "" || unsigned == "." || len(unsigned) > smallDigits {
		return n, false
	}
	point := -1
	for i := range len(unsigned) {
		switch c := unsigned[i]; {
		case c-'0' <= 9:
			n.coefficient = n.coefficient*10 + int64(c-'0')
		case c == '.' && point < 0:
			point, n.scale = i, len(unsigned)-i-1
		default:
			return n, false
		}
	}
	if negative {
		n.coefficient = -n.coefficient
	}
	return n, true
}

func (n Number) rat() *big.Rat {
	if n.large != nil {
		return n.large
	}
	return big.NewRat(n.coefficient, powersOfTen[n.scale])
}

func magnitude(n int64) uint64 { return uint64(max(n, -n)) }

// multiply leaves room for a sum of two products.
func multiply(a, b int64) (product int64, fits bool) {
	high, low := bits.Mul64(magnitude(a), magnitude(b))
	return a * b, high == 0 && low <= math.MaxInt64/2
}

// align returns the coefficients of two small numbers at one scale.
func align(a, b Number) (x, y int64, scale int, fits bool) {
	if a.large != nil || b.large != nil {
		return 0, 0, 0, false
	}
	scale = max(a.scale, b.scale)
	x, xFits := multiply(a.coefficient, powersOfTen[scale-a.scale])
	y, yFits := multiply(b.coefficient, powersOfTen[scale-b.scale])
	return x, y, scale, xFits && yFits
}

// Add returns n + other.
func (n Number) Add(other Number) Number {
	if x, y, scale, fits := align(n, other); fits {
		return Number{coefficient: x + y, scale: scale}
	}
	return Number{large: new(big.Rat).Add(n.rat(), other.rat())}
}

// Sub returns n - other.
func (n Number) Sub(other Number) Number { return n.Add(other.Neg()) }

// Neg returns -n.
func (n Number) Neg() Number { return n.Mul(Int(-1)) }

// Mul returns n × other.
func (n Number) Mul(other Number) Number {
	product, fits := multiply(n.coefficient, other.coefficient)
	if scale := n.scale + other.scale; fits && n.large == nil && other.large == nil && scale <= smallDigits {
		return Number{coefficient: product, scale: scale}
	}
	return Number{large: new(big.Rat).Mul(n.rat(), other.rat())}
}

// Div returns n / other, which must not be zero.
func (n Number) Div(other Number) Number {
	return Number{large: new(big.Rat).Quo(n.rat(), other.rat())}
}

// Mod returns the remainder of n / other, with the sign of n, as in SQL.
func (n Number) Mod(other Number) Number {
	if x, y, scale, fits := align(n, other); fits {
		return Number{coefficient: x % y, scale: scale}
	}
	quotient := n.Div(other).large
	return n.Sub(other.Mul(Number{large: new(big.Rat).SetInt(new(big.Int).Quo(quotient.Num(), quotient.Denom()))}))
}

// Cmp returns -1, 0 or +1.
func (n Number) Cmp(other Number) int {
	if x, y, _, fits := align(n, other); fits {
		return cmp.Compare(x, y)
	}
	return n.rat().Cmp(other.rat())
}

// Sign returns -1, 0 or +1.
func (n Number) Sign() int { return n.Cmp(Number{}) }

// Abs returns n without its sign.
func (n Number) Abs() Number { return n.Mul(Int(int64(n.Sign()))) }

// Floor returns the highest whole number up to n.
func (n Number) Floor() Number {
	fraction := n.Mod(Int(1))
	if fraction.Sign() < 0 {
		fraction = fraction.Add(Int(1))
	}
	return n.Sub(fraction)
}

// Ceil returns the lowest whole number from n up.
func (n Number) Ceil() Number { return n.Neg().Floor().Neg() }

// Round rounds half away from zero, to between 0 and 18 decimals.
func (n Number) Round(decimals int) Number {
	switch {
	case n.large != nil:
		rounded, _ := new(big.Rat).SetString(n.large.FloatString(decimals))
		return Number{large: rounded}
	case n.scale <= decimals:
		return n
	}
	unit := powersOfTen[n.scale-decimals]
	return Number{coefficient: n.coefficient/unit + n.coefficient%unit/(unit/2), scale: decimals}
}

// String is the shortest decimal text. A quotient whose decimals never end gets 18.
func (n Number) String() string {
	if n.large == nil {
		return formatScaled(n.coefficient < 0, strconv.FormatUint(magnitude(n.coefficient), 10), n.scale)
	}
	decimals, isExact := n.large.FloatPrec()
	if !isExact {
		return n.Round(smallDigits).String()
	}
	return n.large.FloatString(decimals)
}

// formatScaled writes digits / 10^scale in its shortest form.
func formatScaled(negative bool, digits string, scale int) string {
	if digits == "0" {
		return digits
	}
	sign := ""
	if negative {
		sign = "-"
	}
	for ; scale > 0 && digits[len(digits)-1] == '0'; scale-- {
		digits = digits[:len(digits)-1]
	}
	switch point := len(digits) - scale; {
	case scale == 0:
		return sign + digits
	case point > 0:
		return sign + digits[:point] + "." + digits[point:]
	default:
		return sign + "0." + strings.Repeat("0", -point) + digits
	}
}
