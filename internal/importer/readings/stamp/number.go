package stamp

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// A number is taken for a time only from 1990 to 2099, so that counters and
// seconds since start-up are not.
const (
	firstEpochSecond, endEpochSecond = 631_152_000, 4_102_444_800
	firstSerialDay, endSerialDay     = 32_874, 73_051
)

// withoutExponent writes out 1.7940387005E9, as Java prints epoch seconds. It leaves
// 1.79E+09 alone, whose last digits a spreadsheet has dropped.
func withoutExponent(text string) string {
	if len(text) < 4 || text[1] != '.' || !isDigit(text[0]) {
		return text
	}
	digits := leadingDigits(text[2:])
	exponent := strings.TrimLeft(text[2+len(digits):], "eE+")
	if power := atoi(exponent); len(exponent) <= 2 && exponent == leadingDigits(exponent) && power >= 9 && power <= len(digits) {
		return text[:1] + digits[:power] + "." + digits[power:]
	}
	return text
}

func splitNumber(text string) (whole, fraction string, ok bool) {
	whole = leadingDigits(text)
	rest := text[len(whole):]
	if rest == "" {
		return whole, "", true
	}
	fraction = leadingDigits(rest[1:])
	return whole, fraction, whole != "" && (rest[0] == '.' || rest[0] == ',') && len(fraction) == len(rest)-1
}

func parseNumber(whole, fraction string) (Stamp, bool) {
	if s, ok := parseCompact(whole); ok && fraction == "" {
		return s, true
	}
	if len(whole) == 5 {
		if days := atoi(whole); days < firstSerialDay || days >= endSerialDay {
			return Stamp{}, false
		}
		s := fromTime(Serial, SerialTime(whole+"."+fraction, false))
		s.HasClock, s.FromSerial = fraction != "", true
		return s, true
	}
	// Seconds, milliseconds, microseconds and nanoseconds differ by three digits each.
	for finer := 0; finer <= 9; finer += 3 {
		length := len(whole) - finer
		if length != 9 && length != 10 {
			continue
		}
		seconds := int64(atoi(whole[:length]))
		s := fromTime(Epoch, time.Unix(seconds, int64(nanoseconds(whole[length:]+fraction))).UTC())
		s.HasOffset = true
		return s, seconds >= firstEpochSecond && seconds < endEpochSecond
	}
	return Stamp{}, false
}

// parseSerialAndClock reads a date column that has lost its format, joined with its clock column.
func parseSerialAndClock(day, clock string) (Stamp, bool) {
	date, isDate := parseNumber(day, "")
	s, isTime := Parse(clock)
	isClock := isTime && s.Form == ClockOnly
	s.Form, s.date, s.FromSerial = Settled, date.date, true
	return s, isDate && isClock
}

// parseCompact reads yyyymmdd, with hh, hhmm or hhmmss behind it.
func parseCompact(digits string) (Stamp, bool) {
	if len(digits) < 8 || len(digits) > 14 || len(digits)%2 != 0 || (digits[:2] != "19" && digits[:2] != "20") {
		return Stamp{}, false
	}
	s, ok := Parse(digits[:8] + "T" + digits[8:])
	s.Form = Compact
	return s, ok
}

// SerialTime reads a spreadsheet's count of days. It gives the roundest time that
// the digits allow, because 46333.33333 is meant as 08:00:00 and not 07:59:59.7.
func SerialTime(number string, since1904 bool) time.Time {
	const day = 24 * time.Hour
	whole, fraction, _ := splitNumber(number)
	start := time.Date(1899, time.December, 30, 0, 0, 0, 0, time.UTC)
	if since1904 {
		start = time.Date(1904, time.January, 1, 0, 0, 0, 0, time.UTC)
	}
	part, _ := strconv.ParseFloat("0."+fraction+"0", 64)
	exact := time.Duration(part * float64(day))
	slack := time.Duration(float64(day) / 2 / math.Pow10(len(fraction)))
	clock := exact.Round(time.Millisecond)
	for _, unit := range []time.Duration{time.Second, time.Minute} {
		if (exact.Round(unit) - exact).Abs() <= slack {
			clock = exact.Round(unit)
		}
	}
	return start.AddDate(0, 0, atoi(whole)).Add(clock)
}
