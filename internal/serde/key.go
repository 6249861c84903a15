package serde

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// MaxKeyBytes is the size of the longest join key.
const MaxKeyBytes = 4 << 10

var errMissing = errors.New("is missing")

// Key returns text as it is, a number's shortest decimal text, and nil for null.
func Key(field Field) ([]byte, error) {
	switch {
	case field.Null && field.Text == "":
		return nil, errMissing
	case field.Null:
		return nil, nil
	case field.Kind.IsNumber() && IsJSONNumber(field.Text):
		return shortestDecimal(field.Text)
	case field.Kind == Boolean || field.Kind == JSON:
		return nil, fmt.Errorf("must be a string or a number, not %.40s", field.Text)
	default:
		return append([]byte{}, field.Text...), nil
	}
}

// KeyField returns what a record's key holds if it has a schema, and otherwise the key as text.
func KeyField(schemas Schemas, key string) (Field, error) {
	if !IsFramed(key) && (!strings.HasPrefix(key, `{"schema":`) || !IsWrapped(key)) {
		return Field{Kind: Text, Text: key}, nil
	}
	value, err := Decode(schemas, key)
	if err != nil {
		return Field{}, err
	}
	return value.At(nil, RecordKey)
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
