package protobuf

import (
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/serde"
)

func iso(name string) *serde.Type { return &serde.Type{Plain: serde.PlainString, Name: name} }

// wellKnown are the messages that stand for one value. Those without a type hold any JSON.
var wellKnown = map[protoreflect.FullName]struct {
	as      *serde.Type
	convert func(protoreflect.Message) (serde.Value, error)
}{
	"google.protobuf.Timestamp": {iso(serde.ISOInstantType), convertTimestamp},
	"google.protobuf.Duration":  {iso(serde.ISODurationType), convertDuration},
	"google.protobuf.Struct":    {nil, convertJSON},
	"google.protobuf.Value":     {nil, convertJSON},
	"google.protobuf.ListValue": {nil, convertJSON},
	"google.type.Date":          {iso(serde.ISODateType), convertDate},
	"google.type.TimeOfDay":     {iso(serde.ISOTimeType), convertTimeOfDay},
	"google.type.Decimal":       {decimalType, convertGoogleDecimal},
	"confluent.type.Decimal":    {decimalType, convertConfluentDecimal},
}

func isWrapper(message protoreflect.MessageDescriptor) bool {
	fields := message.Fields()
	return message.FullName().Parent() == "google.protobuf" && fields.Len() == 1 && fields.Get(0).Name() == "value" && fields.Get(0).Message() == nil && !fields.Get(0).IsList()
}

// part returns a zero value if a schema has given a well-known name to a message of another form.
func part[T any](m protoreflect.Message, number protoreflect.FieldNumber) (value T) {
	if field := m.Descriptor().Fields().ByNumber(number); field != nil {
		value, _ = m.Get(field).Interface().(T)
	}
	return value
}

func text(s string) serde.Value { return serde.Value{Shape: serde.StringShape, Text: s} }

func convertTimestamp(m protoreflect.Message) (serde.Value, error) {
	at := &timestamppb.Timestamp{Seconds: part[int64](m, 1), Nanos: part[int32](m, 2)}
	return text(at.AsTime().Format(time.RFC3339Nano)), at.CheckValid()
}

func convertDuration(m protoreflect.Message) (serde.Value, error) {
	d := &durationpb.Duration{Seconds: part[int64](m, 1), Nanos: part[int32](m, 2)}
	return text(serde.FormatDuration(d.GetSeconds(), int64(d.GetNanos()))), d.CheckValid()
}

func convertDate(m protoreflect.Message) (serde.Value, error) {
	return text(fmt.Sprintf("%04d-%02d-%02d", part[int32](m, 1), part[int32](m, 2), part[int32](m, 3))), nil
}

func convertTimeOfDay(m protoreflect.Message) (serde.Value, error) {
	fraction := time.Unix(0, int64(part[int32](m, 4))).Format(".999999999")
	return text(fmt.Sprintf("%02d:%02d:%02d%s", part[int32](m, 1), part[int32](m, 2), part[int32](m, 3), fraction)), nil
}

func convertJSON(m protoreflect.Message) (serde.Value, error) {
	bytes, err := protojson.Marshal(m.Interface())
	if err != nil {
		return serde.Value{}, err
	}
	document := jsontext.Value(bytes)
	if err := document.Compact(); err != nil { // protojson varies its spaces on purpose
		return serde.Value{}, err
	}
	return serde.ParseJSON(string(document), nil)
}

var errNoDecimal = errors.New("it is no decimal number")

func convertGoogleDecimal(m protoreflect.Message) (serde.Value, error) {
	digits := part[string](m, 1)
	if !serde.IsJSONNumber(digits) {
		return serde.Value{}, errNoDecimal
	}
	return serde.Value{Shape: serde.NumberShape, Text: digits}, nil
}

func convertConfluentDecimal(m protoreflect.Message) (serde.Value, error) {
	unscaled := part[[]byte](m, 1)
	if len(unscaled) == 0 {
		unscaled = []byte{0}
	}
	digits, ok := serde.ScaledDecimal(string(unscaled), int64(part[int32](m, 3)))
	if !ok {
		return serde.Value{}, errNoDecimal
	}
	return serde.Value{Shape: serde.NumberShape, Text: digits}, nil
}
