package jdbc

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

	"github.com/rekap/rekap/services/sink/internal/table"
)

const (
	logicalPrefix = "org.apache.kafka.connect.data."
	// These bound the work that a Decimal can ask for.
	maxDecimalScale = 1000
	maxDecimalBytes = 1000
)

var (
	schemaKinds = map[string]table.Kind{
		"int8": table.Int32, "int16": table.Int32, "int32": table.Int32, "int64": table.Integer,
		"float": table.Float32, "float32": table.Float32, "double": table.Float64, "float64": table.Float64,
		"boolean": table.Boolean, "string": table.Text, "bytes": table.Bytes,
		"array": table.JSON, "map": table.JSON, "struct": table.JSON,
	}
	// logicalKinds are the logical types that are known, by name and plain type. Debezium's are those whose text is their meaning.
	logicalKinds = map[[2]string]table.Kind{
		{logicalPrefix + "Decimal", "bytes"}: table.Number, {logicalPrefix + "Timestamp", "int64"}: table.Timestamp,
		{logicalPrefix + "Date", "int32"}: table.Date, {logicalPrefix + "Time", "int32"}: table.TimeOfDay,

		{"io.debezium.data.Uuid", "string"}: table.Text, {"io.debezium.data.Json", "string"}: table.Text,
		{"io.debezium.data.Enum", "string"}: table.Text, {"io.debezium.data.EnumSet", "string"}: table.Text,
		{"io.debezium.data.Xml", "string"}: table.Text, {"io.debezium.data.Ltree", "string"}: table.Text,
		{"io.debezium.time.ZonedTimestamp", "string"}: table.Text, {"io.debezium.time.ZonedTime", "string"}: table.Text,
		{"io.debezium.time.Interval", "string"}: table.Text,
	}
)

// logicalType returns "" for a plain type. A struct's name is that of its record, but Debezium also has types that are structs.
func (v value) logicalType() string {
	name := v.schema.Get("name").Str
	if v.hasStructSchema() && !strings.HasPrefix(name, "io.debezium.data.") {
		return ""
	}
	return name
}

func (v value) field(name string) (field table.Field, err error) {
	field = table.JSONField(v.json)
	field.Name = name
	if !v.schema.IsObject() {
		return field, nil
	}
	typeName, logical := v.schema.Get("type").Str, v.logicalType()
	if field.Kind = schemaKinds[typeName]; field.Kind == table.Unknown {
		return field, fmt.Errorf("gives %.100q the unknown type %.100q", name, typeName)
	}
	if logical != "" {
		field.Kind = logicalKinds[[2]string{logical, typeName}]
	}
	ok := true
	switch {
	case field.Null:
	case field.Kind == table.Unknown:
		return field, fmt.Errorf("gives the column %.100q the logical type %.100q, which rekap does not know, and its %s could be misread; "+
			"have the source write a plain type, or Kafka Connect's Decimal, Date, Time or Timestamp", name, logical, typeName)
	case field.Kind == table.JSON && v.json.Type == gjson.JSON:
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
func (v value) decode(kind table.Kind, text string) (decoded string, ok bool) {
	whole, err := strconv.ParseInt(text, 10, 64)
	isWhole := err == nil && text == strconv.FormatInt(whole, 10)
	switch kind {
	case table.Int32, table.Integer:
		return text, isWhole
	case table.Float32, table.Float64:
		_, err := strconv.ParseFloat(text, 64)
		return text, err == nil
	case table.Boolean:
		return text, v.json.IsBool()
	case table.Timestamp:
		return time.UnixMilli(whole).UTC().Format(time.RFC3339Nano), isWhole
	case table.Date:
		return time.Unix(whole*24*60*60, 0).UTC().Format(time.DateOnly), isWhole && whole == int64(int32(whole))
	case table.TimeOfDay:
		return time.UnixMilli(whole).UTC().Format("15:04:05.000"), isWhole && whole >= 0 && whole < 24*time.Hour.Milliseconds()
	case table.Bytes:
		bytes, err := base64.StdEncoding.DecodeString(text)
		return hex.EncodeToString(bytes), err == nil && v.json.Type == gjson.String
	case table.Number:
		if v.json.Type == gjson.String {
			return decodeDecimal(text, v.schema.Get("parameters.scale").String())
		}
		return text, v.json.Type == gjson.Number
	default:
		return text, kind == table.Text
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
