package gateway

import (
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"github.com/grpc-ecosystem/grpc-gateway/v2/utilities"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rekap/rekap/internal/server/api"
)

// marshaler names fields as the protos do, and leaves no zero out.
var marshaler = compactJSON{&runtime.JSONPb{MarshalOptions: protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}}}

type compactJSON struct{ *runtime.JSONPb }

// Marshal spells each value in one way, since scripts will grep: protojson varies its spaces on
// purpose, and the lines of a stream get escapes that other answers lack.
func (c compactJSON) Marshal(value any) ([]byte, error) {
	text, err := c.JSONPb.Marshal(value)
	if err == nil {
		err = (*jsontext.Value)(&text).Compact(jsontext.PreserveRawStrings(false))
	}
	return text, err
}

// readQuery refuses what grpc-gateway would skip: a misspelt filter must not answer with everything.
func readQuery(request proto.Message, rawQuery string) error {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return api.InvalidField("query", "cannot be read: %v; percent-encode each value", err)
	}
	fields := request.ProtoReflect().Descriptor().Fields()
	values := map[protoreflect.FieldDescriptor][]string{}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		field := fields.ByTextName(name)
		if field == nil {
			field = fields.ByJSONName(name)
		}
		if field == nil {
			return api.InvalidField("query", "has %.40q, which this route does not take; it takes %s", name, fieldNames(fields))
		}
		values[field] = append(values[field], query[name]...)
	}
	for i := range fields.Len() {
		if field := fields.Get(i); values[field] != nil {
			if err := readField(request, field, values[field]); err != nil {
				return err
			}
		}
	}
	return nil
}

func readField(request proto.Message, field protoreflect.FieldDescriptor, values []string) error {
	name := field.TextName()
	if slices.ContainsFunc(values, func(value string) bool { return !utf8.ValidString(value) }) {
		return api.InvalidField(name, "is not UTF-8")
	}
	err := runtime.PopulateQueryParameters(request, url.Values{name: values}, new(utilities.DoubleArray))
	switch {
	case err == nil:
		return nil
	case len(values) > 1 && !field.IsList():
		return api.InvalidField(name, "is given %d times; give it once", len(values))
	case field.ContainingOneof() != nil && !field.ContainingOneof().IsSynthetic():
		return api.InvalidField(name, "cannot be read: %.200s", err.Error())
	default:
		return api.InvalidField(name, "is %.40q; write %s", values[0], spelling(field))
	}
}

func spelling(field protoreflect.FieldDescriptor) string {
	switch field.Kind() {
	case protoreflect.EnumKind:
		var names []string
		for i := range field.Enum().Values().Len() {
			names = append(names, string(field.Enum().Values().Get(i).Name()))
		}
		return "one of " + strings.Join(names, ", ")
	case protoreflect.MessageKind:
		if field.Message().Name() == "Duration" {
			return "a duration such as 900s or 15m"
		}
		return "a time such as 2026-11-07T08:00:00Z, with %2B for the + of an offset"
	case protoreflect.DoubleKind:
		return "a number"
	default:
		return "a value of type " + field.Kind().String()
	}
}

func fieldNames(fields protoreflect.FieldDescriptors) string {
	if fields.Len() == 0 {
		return "nothing"
	}
	names := make([]string, fields.Len())
	for i := range names {
		names[i] = fields.Get(i).TextName()
	}
	return strings.Join(names, ", ")
}
