package serde

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// MaxKeyBytes is the size of the longest join key.
const MaxKeyBytes = 4 << 10

var errMissing = errors.New("is missing")

// Path turns a dotted path into one for gjson, which would read some names as queries.
func Path(dotted string) string {
	names := strings.Split(dotted, ".")
	for i := range names {
		names[i] = gjson.Escape(names[i])
	}
	return strings.Join(names, ".")
}

// Key returns a string as it is, a number's shortest decimal text, and nil for null.
func Key(field gjson.Result) ([]byte, error) {
	switch {
	case !field.Exists():
		return nil, errMissing
	case field.Type == gjson.Null:
		return nil, nil
	case field.Type == gjson.Number:
		return shortestDecimal(field.Raw)
	case field.Type != gjson.String:
		return nil, fmt.Errorf("must be a string or a number, not %.40s", field.Raw)
	case strings.Contains(field.Str, "\uFFFD") && !jsontext.Value(field.Raw).IsValid():
		// gjson reads every unpaired surrogate as U+FFFD, which would make different keys equal.
		return nil, fmt.Errorf("is %.40s, which is not valid Unicode", field.Raw)
	default:
		return append([]byte{}, field.Str...), nil
	}
}

// KeyText returns a record's key as it is, or what Kafka Connect's wrapper holds.
func KeyText(key string) string {
	if !strings.HasPrefix(key, `{"schema":`) {
		return key
	}
	if value, err := Parse(key, false); err == nil && value.IsWrapped() {
		return JSONField(value.json).Text
	}
	return key
}

// shortestDecimal works on a JSON number's digits, because a float64 would merge large ids.
func shortestDecimal(number string) ([]byte, error) {
	if !strings.ContainsAny(number, ".eE") && number != "-0" {
		return []byte(number), nil
	}
	unsigned := strings.TrimPrefix(number, "-")
	sign := number[:len(number)-len(unsigned)]
	mantissa, exponentText, hasExponent := strings.Cut(strings.ToLower(unsigned), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return []byte("0"), nil
	}
	// point is how many of the digits come before the decimal point.
	point := len(digits) - len(fraction)
	if hasExponent {
		exponent, err := strconv.Atoi(exponentText)
		if err != nil || exponent < -MaxKeyBytes || exponent > MaxKeyBytes {
			return nil, fmt.Errorf("is %.40s, which has more than %d digits when it is written out", number, MaxKeyBytes)
		}
		point += exponent
	}
	digits = strings.TrimRight(digits, "0")
	switch {
	case point <= 0:
		return []byte(sign + "0." + strings.Repeat("0", -point) + digits), nil
	case point >= len(digits):
		return []byte(sign + digits + strings.Repeat("0", point-len(digits))), nil
	default:
		return []byte(sign + digits[:point] + "." + digits[point:]), nil
	}
}
