package serde

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const (
	logicalPrefix = "org.apache.kafka.connect.data."
	// These bound the work that a Decimal can ask for.
	maxDecimalScale = 1000
	maxDecimalBytes = 1000
)

var (
	schemaKinds = map[string]Kind{
		"int8": Int32, "int16": Int32, "int32": Int32, "int64": Integer,
		"float": Float32, "float32": Float32, "double": Float64, "float64": Float64,
		"boolean": Boolean, "string": Text, "bytes": Bytes,
		"array": JSON, "map": JSON, "struct": JSON,
	}
	// logicalKinds are the logical types that are known, by name and plain type. Debezium's are those whose text is their meaning.
	logicalKinds = map[[2]string]Kind{
		{logicalPrefix + "Decimal", "bytes"}: Number, {logicalPrefix + "Timestamp", "int64"}: Timestamp,
		{logicalPrefix + "Date", "int32"}: Date, {logicalPrefix + "Time", "int32"}: TimeOfDay,

		{"io.debezium.data.Uuid", "string"}: Text, {"io.debezium.data.Json", "string"}: Text,
		{"io.debezium.data.Enum", "string"}: Text, {"io.debezium.data.EnumSet", "string"}: Text,
		{"io.debezium.data.Xml", "string"}: Text, {"io.debezium.data.Ltree", "string"}: Text,
		{"io.debezium.time.ZonedTimestamp", "string"}: Text, {"io.debezium.time.ZonedTime", "string"}: Text,
		{"io.debezium.time.Interval", "string"}: Text,
	}
)

// logicalType returns "" for a plain type. A struct's name is that of its record, but Debezium also has types that are structs.
func (v Value) logicalType() string {
	name := v.schema.Get("name").Str
	if v.HasStructSchema() && !strings.HasPrefix(name, "io.debezium.data.") {
		return ""
	}
	return name
}

// Field decodes the value by its schema, if it has one.
func (v Value) Field(name string) (field Field, err error) {
	field = JSONField(v.json)
	field.Name = name
	if !v.schema.IsObject() {
		return field, nil
	}
	typeName, logical := v.schema.Get("type").Str, v.logicalType()
	field.Kind = schemaKinds[typeName]
	if field.Kind == Unknown {
		return field, fmt.Errorf("gives %.100q the unknown type %.100q", name, typeName)
	}
	if logical != "" {
		field.Kind = logicalKinds[[2]string{logical, typeName}]
	}
	ok := true
	switch {
	case field.Null:
	case field.Kind == Unknown:
		return field, fmt.Errorf("gives the column %.100q the logical type %.100q, which rekap does not know, and its %s could be misread; "+
			"have the source write a plain type, or Kafka Connect's Decimal, Date, Time or Timestamp", name, logical, typeName)
	case field.Kind == JSON && v.json.Type == gjson.JSON:
		field.Text, err = v.decodeNested(name)
	default:
		field.Text, ok = v.decode(field.Kind, field.Text)
	}
	if !ok {
		return field, fmt.Errorf("has in %.100q what is not the %.100s of its schema", name, cmp.Or(logical, typeName))
	}
	return field, err
}

// decode undoes what Kafka Connect's JsonConverter does to a value of a kind.
func (v Value) decode(kind Kind, text string) (decoded string, ok bool) {
	whole, err := strconv.ParseInt(text, 10, 64)
	isWhole := err == nil && text == strconv.FormatInt(whole, 10)
	switch kind {
	case Int32, Integer:
		return text, isWhole
	case Float32, Float64:
		_, err := strconv.ParseFloat(text, 64)
		return text, err == nil
	case Boolean:
		return text, v.json.IsBool()
	case Timestamp:
		return time.UnixMilli(whole).UTC().Format(time.RFC3339Nano), isWhole
	case Date:
		return time.Unix(whole*24*60*60, 0).UTC().Format(time.DateOnly), isWhole && whole == int64(int32(whole))
	case TimeOfDay:
		return time.UnixMilli(whole).UTC().Format("15:04:05.000"), isWhole && whole >= 0 && whole < 24*time.Hour.Milliseconds()
	case Bytes:
		bytes, err := base64.StdEncoding.DecodeString(text)
		return hex.EncodeToString(bytes), err == nil && v.json.Type == gjson.String
	case Number:
		if v.json.Type == gjson.String {
			return decodeDecimal(text, v.schema.Get("parameters.scale").String())
		}
		return text, v.json.Type == gjson.Number
	default:
		return text, kind == Text
	}
}

// decodeDecimal reads the base64 of an unscaled integer in two's complement.
func decodeDecimal(text, scaleText string) (decimal string, ok bool) {
	scale, err := strconv.Atoi(scaleText)
	if err != nil {
		return "", false
	}
	bytes, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(bytes) == 0 || len(bytes) > maxDecimalBytes || scale < -maxDecimalScale || scale > maxDecimalScale {
		return "", false
	}
	unscaled := new(big.Int).SetBytes(bytes)
	if bytes[0] >= 0x80 {
		unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*len(bytes))))
	}
	number, ok := new(big.Rat).SetString(fmt.Sprintf("%se%d", unscaled, -scale))
	if !ok {
		return "", false
	}
	return number.FloatString(max(scale, 0)), true
}
