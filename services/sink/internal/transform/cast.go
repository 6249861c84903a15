package transform

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/serde"
)

var (
	castTypes = []string{"int8", "int16", "int32", "int64", "float32", "float64", "boolean", "string"}
	plainBits = map[string]int{serde.PlainInt8: 8, serde.PlainInt16: 16, serde.PlainInt32: 32, serde.PlainInt64: 64, serde.PlainFloat: 32, serde.PlainDouble: 64}
)

func readCast(o options) partTransform {
	o.needed("spec")
	targets, items := map[string]*serde.Type{}, o.list("spec")
	for _, item := range items {
		parts := strings.Split(item, ":")
		name, typeName := strings.TrimSpace(strings.Join(parts[:len(parts)-1], ":")), strings.ToLower(strings.TrimSpace(parts[len(parts)-1]))
		o.require("spec", slices.Contains(castTypes, typeName), "%.100q is not FIELD:TYPE with one of %s", item, strings.Join(castTypes, ", "))
		o.require("spec", name != "" || len(items) == 1, "a type without a field casts the whole, and must stand alone")
		targets[name] = &serde.Type{Plain: serde.PlainName(typeName)}
	}
	if whole := targets[""]; whole != nil {
		return func(part *serde.Value, _ *Record) (err error) {
			if *part, err = cast(part, whole); err != nil {
				return fmt.Errorf("is %w", err)
			}
			return nil
		}
	}
	return onEach(slices.Sorted(maps.Keys(targets)), func(member *serde.Value) (serde.Value, error) { return cast(member, targets[member.Name]) })
}

// cast follows Java, which drops a fraction and keeps the low bits of an integer that is too large.
func cast(v *serde.Value, to *serde.Type) (serde.Value, error) {
	if v.IsNull() {
		return serde.Value{Type: to}, nil
	}
	from, err := castSourceOf(v)
	if err != nil {
		return serde.Value{}, err
	}
	switch bits := plainBits[to.Plain]; {
	case to.Plain == serde.PlainString:
		return stringValue(from.string()), nil
	case from.Shape == serde.BytesShape:
		return serde.Value{}, errors.New("bytes, which can become only a string")
	case to.Plain == serde.PlainBoolean:
		return serde.Value{Type: to, Shape: serde.BooleanShape, Text: strconv.FormatBool(from.boolean())}, nil
	case to.Plain == serde.PlainFloat || to.Plain == serde.PlainDouble:
		f, err := from.float(bits)
		return serde.FloatValue(to, f, bits), err
	default:
		n, err := from.integer(bits)
		return serde.IntegerValue(to, n), err
	}
}

// castSource is a scalar as Java has it.
type castSource struct {
	serde.Value
	// floatBits is 0 for an integer or a decimal.
	floatBits int
}

func castSourceOf(v *serde.Value) (castSource, error) {
	from := castSource{Value: *v}
	switch kind := v.Type.Kind(); {
	case kind == serde.Number:
		field, err := v.Field(v.Name)
		if err != nil {
			return from, errors.New("no valid decimal")
		}
		from.Shape, from.Text = serde.NumberShape, field.Text
	case v.Shape >= serde.ArrayShape:
		return from, errors.New("an object or an array, which cannot be cast")
	case kind == serde.Float32 || kind == serde.Float64:
		from.Shape, from.floatBits = serde.NumberShape, plainBits[v.Type.Plain]
	case v.Type == nil && v.Shape == serde.NumberShape && strings.ContainsAny(v.Text, ".eE"):
		from.floatBits = 64
	}
	return from, nil
}

func (s *castSource) string() string {
	at, isTime := connectTime(&s.Value)
	switch {
	case isTime:
		return formatAsConnect(at)
	case s.Shape == serde.BytesShape:
		return base64.StdEncoding.EncodeToString([]byte(s.Text))
	case s.floatBits > 0:
		f, _ := strconv.ParseFloat(s.Text, s.floatBits) // one that is out of range is infinite, in Java too
		return javaFloat(f, s.floatBits)
	default:
		return s.Text
	}
}

// connectTime reports false unless Kafka Connect has the value as a time, and not as a number.
func connectTime(v *serde.Value) (time.Time, bool) {
	if v.Type == nil || !v.Type.IsKnownToConnect() {
		return time.Time{}, false
	}
	return logicalTime(v)
}

// formatAsConnect goes by the value, not by its type.
func formatAsConnect(at time.Time) string {
	const dayMs = 24 * 60 * 60 * 1000
	switch ms := at.UnixMilli(); {
	case ms >= 0 && ms < dayMs:
		return at.Format("15:04:05.000Z")
	case ms%dayMs == 0:
		return at.Format(time.DateOnly)
	default:
		return at.Format("2006-01-02T15:04:05.000Z")
	}
}

func javaFloat(f float64, bits int) string {
	text, exponent := serde.FloatValue(nil, f, bits).Text, ""
	switch size := math.Abs(f); {
	case math.IsNaN(f) || math.IsInf(f, 0):
		return text
	case size != 0 && size < 1e-3 || size >= 1e7:
		text, exponent, _ = strings.Cut(strconv.FormatFloat(f, 'e', -1, bits), "e")
		power, _ := strconv.Atoi(exponent)
		exponent = "E" + strconv.Itoa(power)
	}
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text + exponent
}

func (s *castSource) boolean() bool {
	if s.Shape != serde.NumberShape {
		return strings.EqualFold(s.Text, "true")
	}
	n, _ := s.integer(64) // a number always gives one
	return n != 0
}

func (s *castSource) float(bits int) (float64, error) {
	if s.Shape == serde.BooleanShape {
		n, err := s.integer(bits)
		return float64(n), err
	}
	readAs := bits
	if s.floatBits > 0 {
		readAs = s.floatBits
	}
	f, err := strconv.ParseFloat(strings.TrimSpace(s.Text), readAs)
	if errors.Is(err, strconv.ErrSyntax) {
		return 0, fmt.Errorf("%.40q, which is no number", s.Text)
	}
	if bits == 32 {
		f = float64(float32(f))
	}
	return f, nil
}

func (s *castSource) integer(bits int) (n int64, err error) {
	switch {
	case s.Shape == serde.BooleanShape && s.Text == "true":
		return 1, nil
	case s.Shape == serde.BooleanShape:
		return 0, nil
	case s.Shape == serde.StringShape:
		if n, err = strconv.ParseInt(s.Text, 10, bits); err != nil {
			return 0, fmt.Errorf("%.40q, which is no integer of %d bits", s.Text, bits)
		}
	case s.floatBits > 0:
		f, _ := strconv.ParseFloat(s.Text, s.floatBits)
		if !math.IsNaN(f) {
			n, _ = big.NewFloat(f).Int64()
		}
		if bits < 64 {
			n = min(max(n, math.MinInt32), math.MaxInt32)
		}
	default:
		whole, _, _ := strings.Cut(s.Text, ".")
		exact, ok := new(big.Int).SetString(whole, 10)
		if !ok || strings.ContainsAny(s.Text, "eE") {
			return 0, fmt.Errorf("%.40s, which is not written out", s.Text)
		}
		n = int64(exact.And(exact, new(big.Int).SetUint64(math.MaxUint64)).Uint64())
	}
	return n << (64 - bits) >> (64 - bits), nil
}
