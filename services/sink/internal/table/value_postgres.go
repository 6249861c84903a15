package table

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/rekap/rekap/internal/serde"
)

// A length or a scale is stored as a modifier with this added.
const modifierBase = 4

var (
	errOtherKind = errors.New("is of another type")
	errTooLong   = errors.New("is too long")

	numberBits = map[string]int{"int2": 16, "int4": 32, "int8": 64, "float4": 32, "float8": 64}
)

func hasNUL(text string) bool { return strings.IndexByte(text, 0) >= 0 }

// postgresValue returns the text that PostgreSQL reads as the field's value.
func postgresValue(f serde.Field, column *columnType, inKey bool) (string, error) {
	switch {
	case column.isArray:
		return postgresArray(f, *column, inKey)
	case column.base == "bytea" && f.Kind == serde.Bytes:
		return `\x` + f.Text, nil
	case column.base == "bytea": // in plain text a backslash would start an escape
		return `\x` + hex.EncodeToString([]byte(f.Text)), nil
	case f.Kind == serde.Bytes:
		return "", errors.New("is bytes")
	case hasNUL(f.Text):
		return "", errors.New("has the character U+0000")
	}
	switch column.base {
	case "text", "citext":
		return f.Text, nil
	case "varchar", "bpchar", "name", "char":
		return f.Text, checkLength(f.Text, *column)
	case "int2", "int4", "int8", "float4", "float8", "numeric", "money":
		return postgresNumber(f, column, inKey)
	case "bool":
		if f.Text != "true" && f.Text != "false" {
			return "", errOtherKind
		}
		return f.Text, nil
	case "json", "jsonb":
		return postgresJSON(f)
	case "timestamp", "timestamptz", "date":
		return postgresTimestamp(f, *column)
	case "time", "timetz":
		return f.Text, checkTimeOfDay(f, *column)
	case "bit", "varbit":
		if f.Kind == serde.Boolean { // as Debezium writes a single bit
			return map[string]string{"true": "1", "false": "0"}[f.Text], nil
		}
		return f.Text, nil
	case "hstore":
		return postgresHstore(f), nil
	case "interval":
		return f.Text, checkInterval(f, *column)
	default: // such as uuid, inet or an enum, which take their own notation or fail
		return f.Text, nil
	}
}

func checkLength(text string, column columnType) error {
	length, most := utf8.RuneCountInString(text), column.modifier-modifierBase
	switch {
	case column.base == "name" && len(text) > maxNameBytes, column.base == "char" && len(text) > 1, most >= 0 && length > most:
		return errTooLong
	case column.base == "bpchar" && length != most && strings.HasSuffix(text, " "):
		return errors.New("ends in a space that would be taken for padding")
	default:
		return nil
	}
}

func postgresNumber(f serde.Field, column *columnType, inKey bool) (string, error) {
	if strings.HasPrefix(column.base, "int") && serde.IsJSONNumber(f.Text) && f.Text != "-0" {
		if _, err := strconv.ParseInt(f.Text, 10, numberBits[column.base]); err == nil { // it is spelled as the database would
			return f.Text, nil
		}
	}
	n, isNumber := parseNumber(f.Text)
	if !isNumber {
		if f.Text == "NaN" || f.Text == "Infinity" || f.Text == "-Infinity" { // a type that lacks these refuses them
			return f.Text, nil
		}
		return "", errors.New("is not a number")
	}
	scale, hasScale := scaleOf(*column)
	if !f.Kind.IsNumber() {
		// Zeros at the end are kept by numeric, but "1.10" and "1.1" would be one key.
		_, fraction, _ := strings.Cut(f.Text, ".")
		decimals := max(0, n.decimals())
		switch {
		case hasScale && inKey:
			decimals = max(0, scale, decimals)
		case hasScale && len(fraction) <= scale, column.base == "numeric" && !hasScale && !inKey:
			decimals = len(fraction)
		}
		if !n.isSpelled(f.Text, decimals) {
			return "", errRespelled
		}
	}
	switch bits := numberBits[column.base]; column.base {
	case "int2", "int4", "int8":
		integer, ok := n.integer(bits)
		if !ok {
			return "", fmt.Errorf("is no integer of %d bits", bits)
		}
		return strconv.FormatInt(integer, 10), nil
	case "float4", "float8":
		if _, ok := n.float(f, bits, inKey); !ok {
			return "", errLosesDigits
		}
	}
	if hasScale && n.decimals() > scale {
		return "", errors.New("would be rounded")
	}
	return f.Text, nil
}

func scaleOf(column columnType) (scale int, ok bool) {
	const cents, signBit = 2, 1 << 10
	if column.base == "money" {
		return cents, true
	}
	low := (column.modifier - modifierBase) & (2*signBit - 1)
	return (low ^ signBit) - signBit, column.base == "numeric" && column.modifier >= modifierBase
}

// postgresJSON takes a string for a document only if it holds an object or an array, so that "7" stays a string.
func postgresJSON(f serde.Field) (string, error) {
	text := jsontext.Value(f.Text)
	isDocument := text.Kind() == '{' || text.Kind() == '['
	if (isDocument || f.Kind.IsNumber() || f.Kind == serde.Boolean) && text.IsValid() || f.Kind == serde.JSON {
		return f.Text, nil
	}
	quoted, err := jsontext.AppendQuote(nil, f.Text)
	return string(quoted), err
}

var arrayEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func postgresHstore(f serde.Field) string {
	if f.Kind != serde.JSON {
		return f.Text
	}
	var pairs []string
	for key, value := range gjson.Parse(f.Text).ForEach {
		text := "NULL"
		if item := serde.JSONField(value); !item.Null {
			text = `"` + arrayEscapes.Replace(item.Text) + `"`
		}
		pairs = append(pairs, `"`+arrayEscapes.Replace(key.String())+`"=>`+text)
	}
	return strings.Join(pairs, ",")
}

// postgresArray is for the column that Kafka Connect makes for a JSON array.
func postgresArray(f serde.Field, column columnType, inKey bool) (string, error) {
	array := gjson.Parse(f.Text)
	if f.Kind == serde.Bytes || !array.IsArray() || !gjson.Valid(f.Text) {
		return "", errors.New("is not an array")
	}
	column.isArray = false
	var items []string
	for i, element := range array.Array() {
		item := serde.JSONField(element)
		if item.Null {
			items = append(items, "NULL")
			continue
		}
		switch f.Items {
		case serde.Bytes:
			bytes, _ := base64.StdEncoding.DecodeString(item.Text) // serde has written it
			item.Text = hex.EncodeToString(bytes)
		case serde.JSON:
			item.Text = element.Raw
		default:
		}
		item.Kind = cmp.Or(f.Items, item.Kind)
		text, err := postgresValue(item, &column, inKey)
		if column.base == "bytea" && f.Items != serde.Bytes {
			err = errors.New("may be text or base64")
		}
		if err != nil {
			return "", fmt.Errorf("has as item %d what %w", i+1, err)
		}
		items = append(items, `"`+arrayEscapes.Replace(text)+`"`)
	}
	return "{" + strings.Join(items, ",") + "}", nil
}
