package serde

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// The names of the logical types that decoders and transforms give to values.
const (
	DecimalType   = connectPrefix + "Decimal"
	TimestampType = connectPrefix + "Timestamp"
	DateType      = connectPrefix + "Date"
	TimeType      = connectPrefix + "Time"

	// These are strings in ISO 8601.
	ISOInstantType  = "iso.instant"
	ISODateType     = "iso.date"
	ISOTimeType     = "iso.time"
	ISODurationType = "iso.duration"
	// AvroPrefix goes before the name that Avro's specification gives.
	AvroPrefix = "avro."

	connectPrefix = "org.apache.kafka.connect.data."
	debeziumData  = "io.debezium.data."
	debeziumTime  = "io.debezium.time."
)

// These bound the work that a value can ask for.
const maxDecimalScale, maxDecimalBytes, maxBits = 1000, 1000, 1 << 20

// logicalType turns a value into the text of its kind, and reports false for one that is not of the type.
type logicalType struct {
	kind   Kind
	decode func(*Value) (text string, ok bool)
}

var logicalTypes = map[string]logicalType{
	DecimalType:   {Number, decodeDecimal},
	TimestampType: {Timestamp, sinceEpoch(time.Millisecond, time.RFC3339Nano)},
	DateType:      {Date, decodeDate},
	TimeType:      {TimeOfDay, sinceMidnight(time.Millisecond)},

	ISOInstantType:  {ZonedTimestamp, decodeString},
	ISODateType:     {Date, decodeString},
	ISOTimeType:     {TimeOfDay, decodeString},
	ISODurationType: {Duration, decodeString},

	AvroPrefix + "uuid":                   {UUID, decodeUUID},
	AvroPrefix + "big-decimal":            {Number, decodeBigDecimal},
	AvroPrefix + "duration":               {Duration, decodeAvroDuration},
	AvroPrefix + "date":                   {Date, decodeDate},
	AvroPrefix + "time-millis":            {TimeOfDay, sinceMidnight(time.Millisecond)},
	AvroPrefix + "time-micros":            {TimeOfDay, sinceMidnight(time.Microsecond)},
	AvroPrefix + "timestamp-millis":       {ZonedTimestamp, sinceEpoch(time.Millisecond, time.RFC3339Nano)},
	AvroPrefix + "timestamp-micros":       {ZonedTimestamp, sinceEpoch(time.Microsecond, time.RFC3339Nano)},
	AvroPrefix + "timestamp-nanos":        {ZonedTimestamp, sinceEpoch(time.Nanosecond, time.RFC3339Nano)},
	AvroPrefix + "local-timestamp-millis": {LocalTimestamp, sinceEpoch(time.Millisecond, withoutOffset)},
	AvroPrefix + "local-timestamp-micros": {LocalTimestamp, sinceEpoch(time.Microsecond, withoutOffset)},
	AvroPrefix + "local-timestamp-nanos":  {LocalTimestamp, sinceEpoch(time.Nanosecond, withoutOffset)},

	debeziumTime + "Timestamp":      {LocalTimestamp, orInfinity(sinceEpoch(time.Millisecond, time.RFC3339Nano))},
	debeziumTime + "MicroTimestamp": {LocalTimestamp, orInfinity(sinceEpoch(time.Microsecond, time.RFC3339Nano))},
	debeziumTime + "NanoTimestamp":  {LocalTimestamp, orInfinity(sinceEpoch(time.Nanosecond, time.RFC3339Nano))},
	debeziumTime + "IsoTimestamp":   {LocalTimestamp, decodeString},
	debeziumTime + "ZonedTimestamp": {ZonedTimestamp, decodeString},
	debeziumTime + "Date":           {Date, orInfinity(decodeDate)},
	debeziumTime + "IsoDate":        {Date, withoutZ},
	debeziumTime + "Year":           {Int32, decodeWhole},
	debeziumTime + "Time":           {TimeOfDay, sinceMidnight(time.Millisecond)},
	debeziumTime + "MicroTime":      {TimeOfDay, sinceMidnight(time.Microsecond)},
	debeziumTime + "NanoTime":       {TimeOfDay, sinceMidnight(time.Nanosecond)},
	debeziumTime + "IsoTime":        {TimeOfDay, withoutZ},
	debeziumTime + "ZonedTime":      {ZonedTime, decodeString},
	debeziumTime + "MicroDuration":  {Duration, elapsed(time.Microsecond)},
	debeziumTime + "NanoDuration":   {Duration, elapsed(time.Nanosecond)},
	debeziumTime + "Interval":       {Duration, decodeString},

	debeziumData + "VariableScaleDecimal": {Number, decodeVariableScale},
	debeziumData + "Uuid":                 {UUID, decodeUUID},
	debeziumData + "Json":                 {JSON, decodeDocument},
	debeziumData + "Bits":                 {Bits, decodeBits},
	debeziumData + "Enum":                 {Text, decodeString},
	debeziumData + "EnumSet":              {Text, decodeString},
	debeziumData + "Xml":                  {Text, decodeString},
	debeziumData + "Ltree":                {Text, decodeString},
	debeziumData + "Tsvector":             {Text, decodeString},
	debeziumData + "SparseVector":         {Text, decodeSparseVector},
	debeziumData + "geometry.Point":       {Point, decodePoint},
	debeziumData + "geometry.Geometry":    {Text, decodeGeometry},
	debeziumData + "geometry.Geography":   {Text, decodeGeometry},
}

// IsLogicalType reports whether rekap knows the meaning of a type with that name.
func IsLogicalType(name string) bool { return logicalTypes[name].decode != nil }

// IsConnectName reports whether a name is in the packages of Kafka Connect's and Debezium's logical types.
func IsConnectName(name string) bool {
	return strings.HasPrefix(name, connectPrefix) || strings.HasPrefix(name, debeziumData) || strings.HasPrefix(name, debeziumTime)
}

func decodeString(v *Value) (string, bool) {
	return v.Text, v.Shape == StringShape && utf8.ValidString(v.Text)
}

func decodeWhole(v *Value) (string, bool) {
	_, ok := v.whole()
	return v.Text, ok
}

func decodeDocument(v *Value) (string, bool) {
	return v.Text, v.Shape == StringShape && jsontext.Value(v.Text).IsValid(jsontext.AllowDuplicateNames(true))
}

func decodeUUID(v *Value) (string, bool) {
	if b := v.Text; v.Shape == BytesShape && len(b) == 16 {
		return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:]), true
	}
	return decodeString(v)
}

func decodeDecimal(v *Value) (string, bool) {
	if v.Shape == NumberShape {
		return v.Text, true
	}
	scale, err := strconv.ParseInt(v.Type.Parameters["scale"], 10, 32)
	text, ok := ScaledDecimal(v.Text, scale)
	return text, ok && err == nil && v.Shape == BytesShape
}

func decodeVariableScale(v *Value) (string, bool) {
	unscaled := v.Member("value")
	scale, isWhole := new(v.Member("scale")).whole()
	text, ok := ScaledDecimal(unscaled.Text, scale)
	return text, ok && isWhole && unscaled.Shape == BytesShape
}

// decodeBigDecimal reads the unscaled integer and the scale, each as Avro writes them.
func decodeBigDecimal(v *Value) (string, bool) {
	length, size := binary.Varint([]byte(v.Text))
	if size <= 0 || length < 0 || length > int64(len(v.Text)-size) {
		return "", false
	}
	unscaled, rest := v.Text[size:size+int(length)], v.Text[size+int(length):]
	scale, size := binary.Varint([]byte(rest))
	text, ok := ScaledDecimal(unscaled, scale)
	return text, ok && size > 0 && size == len(rest)
}

// ScaledDecimal writes an integer in big-endian two's complement with that many decimals.
func ScaledDecimal(bytes string, scale int64) (text string, ok bool) {
	if bytes == "" || len(bytes) > maxDecimalBytes || scale < -maxDecimalScale || scale > maxDecimalScale {
		return "", false
	}
	if len(bytes) <= 8 {
		n := int64(int8(bytes[0]))
		for _, b := range []byte(bytes[1:]) {
			n = n<<8 | int64(b)
		}
		text = strconv.FormatInt(n, 10)
	} else {
		n := new(big.Int).SetBytes([]byte(bytes))
		if bytes[0] >= 0x80 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(bytes))))
		}
		text = n.String()
	}
	if text == "0" && scale <= 0 {
		return text, true
	} else if scale <= 0 {
		return text + strings.Repeat("0", int(-scale)), true
	}
	digits := strings.TrimPrefix(text, "-")
	sign := text[:len(text)-len(digits)]
	digits = strings.Repeat("0", max(0, int(scale)+1-len(digits))) + digits
	point := len(digits) - int(scale)
	return sign + digits[:point] + "." + digits[point:], true
}

// decodeBits reads a little-endian number. Without a fixed length, Debezium has not kept the zeros at the start.
func decodeBits(v *Value) (string, bool) {
	bytes := []byte(v.Text)
	slices.Reverse(bytes)
	digits := new(big.Int).SetBytes(bytes).Text(2)
	if length, _ := strconv.Atoi(v.Type.Parameters["length"]); length <= maxBits { // it is 0 if there is none
		digits = strings.Repeat("0", max(0, length-len(digits))) + digits
	}
	return digits, v.Shape == BytesShape
}

func decodePoint(v *Value) (string, bool) {
	x, y := v.Member("x"), v.Member("y")
	return "(" + x.Text + "," + y.Text + ")", x.Shape == NumberShape && y.Shape == NumberShape
}

// decodeGeometry returns PostGIS's own notation: extended WKB, in hexadecimal.
func decodeGeometry(v *Value) (string, bool) {
	const headBytes, hasSRID = 5, 0x2000_0000
	wkb := v.Member("wkb")
	if wkb.Shape != BytesShape || len(wkb.Text) < headBytes {
		return "", false
	}
	bytes, order := []byte(wkb.Text), binary.ByteOrder(binary.BigEndian)
	if bytes[0] == 1 {
		order = binary.LittleEndian
	}
	if srid, ok := new(v.Member("srid")).whole(); ok && srid != 0 && order.Uint32(bytes[1:])&hasSRID == 0 {
		order.PutUint32(bytes[1:], order.Uint32(bytes[1:])|hasSRID)
		bytes = slices.Insert(bytes, headBytes, 0, 0, 0, 0)
		order.PutUint32(bytes[headBytes:], uint32(srid))
	}
	return strings.ToUpper(hex.EncodeToString(bytes)), true
}

// decodeSparseVector returns pgvector's notation, such as {1:0.5,3:2}/5.
func decodeSparseVector(v *Value) (string, bool) {
	var entries []string
	for _, entry := range v.Member("vector").Items {
		if len(entry.Items) != 2 {
			return "", false
		}
		entries = append(entries, entry.Items[0].Text+":"+entry.Items[1].Text)
	}
	dimensions := v.Member("dimensions")
	return "{" + strings.Join(entries, ",") + "}/" + dimensions.Text, dimensions.Shape == NumberShape
}
