package event

import (
	"bytes"
	"errors"
	"math"
	"math/big"
	"strconv"
	"strings"
)

// Temperature is a whole number of millionths of a degree Celsius, so that sums
// are exact and do not depend on order.
type Temperature int64

// Degree is one degree Celsius.
const Degree Temperature = 1_000_000

// Unit is the scale in which a reading was written.
type Unit int

// The scales that ParseTemperature converts from.
const (
	Celsius Unit = iota
	Fahrenheit
	Kelvin
)

const (
	hundredth = Degree / 100
	// Twelve whole digits and six decimals always fit an int64.
	maxWholeDigits = 12
	maxMagnitude   = 1_000_000_000_000 * Degree
	// These bound the work of exact arithmetic, and admit any printed float64.
	maxNumberLength = 400
	maxExponent     = 400
)

var (
	errNotDecimal = errors.New("is not a decimal number")
	errTooLarge   = errors.New("is too large for a temperature")
	errTooLong    = errors.New("has more than 400 characters")
)

// ParseTemperature reads decimal text such as "24.5" or "-1.2e1". It converts
// exactly and rounds once, half away from zero, to a millionth of a degree Celsius.
func ParseTemperature(text string, unit Unit) (Temperature, error) {
	if len(text) > maxNumberLength {
		return 0, errTooLong
	}
	if unit == Celsius {
		if t, ok := parsePlain(text); ok {
			return t, nil
		}
	}
	value, err := parseExact(text)
	if err != nil {
		return 0, err
	}
	switch unit {
	case Celsius:
	case Fahrenheit:
		value.Sub(value, big.NewRat(32, 1)).Mul(value, big.NewRat(5, 9))
	case Kelvin:
		value.Sub(value, big.NewRat(27315, 100))
	}
	return roundToMillionths(value)
}

// parsePlain handles the common spelling, digits with an optional point, without allocating.
func parsePlain(text string) (Temperature, bool) {
	text, negative := strings.CutPrefix(text, "-")
	whole, fraction, _ := strings.Cut(text, ".")
	if whole == "" || len(whole) > maxWholeDigits || !isDigits(whole) || !isDigits(fraction) {
		return 0, false
	}
	var t Temperature
	for i := range len(whole) {
		t = t*10 + Temperature(whole[i]-'0')
	}
	for i := range 6 {
		t *= 10
		if i < len(fraction) {
			t += Temperature(fraction[i] - '0')
		}
	}
	if len(fraction) > 6 && fraction[6] >= '5' {
		t++
	}
	if negative {
		t = -t
	}
	return t, true
}

// parseExact checks the syntax itself: big.Rat also takes fractions, hexadecimal and any exponent.
func parseExact(text string) (*big.Rat, error) {
	mantissa, exponent, hasExponent := strings.Cut(strings.ToLower(text), "e")
	whole, fraction, _ := strings.Cut(trimSign(mantissa), ".")
	if whole+fraction == "" || !isDigits(whole) || !isDigits(fraction) {
		return nil, errNotDecimal
	}
	if hasExponent {
		if digits := trimSign(exponent); digits == "" || !isDigits(digits) {
			return nil, errNotDecimal
		}
		// Out of range, Atoi gives the nearest int, which serves as well.
		power, _ := strconv.Atoi(exponent)
		limit := maxExponent + maxNumberLength
		mantissa += "e" + strconv.Itoa(max(-limit, min(power, limit)))
	}
	value, ok := new(big.Rat).SetString(mantissa)
	if !ok {
		return nil, errNotDecimal
	}
	return value, nil
}

func roundToMillionths(degrees *big.Rat) (Temperature, error) {
	scaled := new(big.Int).Mul(degrees.Num(), big.NewInt(int64(Degree)))
	quotient, remainder := new(big.Int).QuoRem(scaled, degrees.Denom(), new(big.Int))
	if remainder.Lsh(remainder, 1).CmpAbs(degrees.Denom()) >= 0 {
		quotient.Add(quotient, big.NewInt(int64(scaled.Sign())))
	}
	if quotient.CmpAbs(big.NewInt(int64(maxMagnitude))) > 0 {
		return 0, errTooLarge
	}
	return Temperature(quotient.Int64()), nil
}

func trimSign(text string) string {
	if text != "" && (text[0] == '-' || text[0] == '+') {
		return text[1:]
	}
	return text
}

func isDigits(text string) bool {
	for i := range len(text) {
		if text[i]-'0' > 9 {
			return false
		}
	}
	return true
}

// FromFloat reads degrees Celsius from the shortest decimal text that gives f,
// so 2.675 is 2.675 and not the binary fraction just below it.
func FromFloat(f float64) (Temperature, error) {
	// No two decimals of up to 15 digits have the same float, so one that gives f back is the shortest.
	if t := Temperature(math.Round(f * float64(Degree))); math.Abs(f) < 1e8 && t.Float() == f {
		return t, nil
	}
	var buf [32]byte
	return ParseTemperature(string(strconv.AppendFloat(buf[:0], f, 'g', -1, 64)), Celsius)
}

// Float returns degrees Celsius. FromFloat restores any value below a billion degrees.
func (t Temperature) Float() float64 { return float64(t) / float64(Degree) }

// Round rounds to two decimals, half away from zero.
func (t Temperature) Round() Temperature {
	if t < 0 {
		return (t - hundredth/2) / hundredth * hundredth
	}
	return (t + hundredth/2) / hundredth * hundredth
}

// String returns the exact value without trailing zeros: "24.5".
func (t Temperature) String() string { return string(t.appendExact(nil)) }

func (t Temperature) appendExact(buf []byte) []byte {
	return bytes.TrimSuffix(bytes.TrimRight(t.appendDecimals(buf, 1), "0"), []byte("."))
}

// Fixed returns the value rounded to two decimals, as summaries show it: "24.50".
func (t Temperature) Fixed() string { return string(t.appendFixed(nil)) }

func (t Temperature) appendFixed(buf []byte) []byte { return t.Round().appendDecimals(buf, hundredth) }

// appendDecimals writes the digits down to the place of last.
func (t Temperature) appendDecimals(buf []byte, last Temperature) []byte {
	if t < 0 {
		buf, t = append(buf, '-'), -t
	}
	buf = append(strconv.AppendInt(buf, int64(t/Degree), 10), '.')
	for place := Degree / 10; place >= last; place /= 10 {
		buf = append(buf, byte('0'+t/place%10))
	}
	return buf
}
