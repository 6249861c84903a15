// Package protobuf decodes messages by a .proto file from a Schema Registry.
package protobuf

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"strings"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/rekap/rekap/internal/serde"
)

// Schema is a compiled file.
type Schema struct {
	file protoreflect.FileDescriptor
	// types are those of the file's messages, and of all that they contain.
	types map[protoreflect.FullName]*serde.Type
}

const mainFile = "schema.proto"

// builtIn are the files that a registry knows without a reference, beside Protobuf's own. They have what decoding needs.
var builtIn = map[string]string{
	"confluent/type/decimal.proto": `package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }`,
	"confluent/meta.proto": `package confluent; import "google/protobuf/descriptor.proto";
		message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
		extend google.protobuf.FileOptions { Meta file_meta = 1088; }
		extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
		extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
		extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
		extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }`,
	"google/type/date.proto":      `package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }`,
	"google/type/timeofday.proto": `package google.type; message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }`,
	"google/type/decimal.proto":   `package google.type; message Decimal { string value = 1; }`,
	"google/type/money.proto":     `package google.type; message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }`,
	"google/type/latlng.proto":    `package google.type; message LatLng { double latitude = 1; double longitude = 2; }`,
	"google/type/interval.proto": `package google.type; import "google/protobuf/timestamp.proto";
		message Interval { google.protobuf.Timestamp start_time = 1; google.protobuf.Timestamp end_time = 2; }`,
}

// Compile takes the files that the text imports, by their names.
func Compile(text string, imports map[string]string) (*Schema, error) {
	find := func(name string) (protocompile.SearchResult, error) {
		switch source, isImport := imports[name]; {
		case isImport:
			return sourceOf(name, source), nil
		case name == mainFile:
			return sourceOf(name, text), nil
		case builtIn[name] != "":
			return sourceOf(name, `syntax = "proto3"; `+builtIn[name]), nil
		default:
			return protocompile.SearchResult{}, errors.New("it imports " + name + " without a reference to it")
		}
	}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.ResolverFunc(find)), MaxParallelism: 1}
	files, err := compiler.Compile(context.Background(), mainFile)
	if err != nil {
		return nil, err
	}
	s := &Schema{file: files[0], types: map[protoreflect.FullName]*serde.Type{}}
	s.addMessages(s.file.Messages())
	return s, nil
}

// sourceOf also takes a descriptor in base64, which is how some serializers register a file.
func sourceOf(name, text string) protocompile.SearchResult {
	file := new(descriptorpb.FileDescriptorProto)
	if bytes, err := base64.StdEncoding.DecodeString(text); err == nil && proto.Unmarshal(bytes, file) == nil {
		file.Name = &name
		nameForJSON(file.GetMessageType())
		return protocompile.SearchResult{Proto: file}
	}
	return protocompile.SearchResult{Source: strings.NewReader(text)}
}

// nameForJSON fills in what Python's descriptors leave out, and the compiler would take for a conflict.
func nameForJSON(messages []*descriptorpb.DescriptorProto) {
	for _, message := range messages {
		for _, field := range message.GetField() {
			field.JsonName = cmp.Or(field.JsonName, field.Name) //nolint:protogetter // the pointers tell what is set
		}
		nameForJSON(message.GetNestedType())
	}
}

func (s *Schema) addMessages(messages protoreflect.MessageDescriptors) {
	for i := range messages.Len() {
		s.messageType(messages.Get(i))
		s.addMessages(messages.Get(i).Messages())
	}
}

func (s *Schema) messageType(message protoreflect.MessageDescriptor) *serde.Type {
	name, fields := message.FullName(), message.Fields()
	if known, ok := wellKnown[name]; ok {
		return known.as
	}
	if isWrapper(message) {
		return scalarTypes[fields.Get(0).Kind()]
	}
	if s.types[name] == nil {
		t := &serde.Type{Plain: serde.PlainStruct, Name: string(name)}
		s.types[name] = t
		for i := range fields.Len() {
			t.Members = append(t.Members, serde.Member{Name: string(fields.Get(i).Name()), Type: s.fieldType(fields.Get(i))})
		}
	}
	return s.types[name]
}

func (s *Schema) fieldType(field protoreflect.FieldDescriptor) *serde.Type {
	if field.IsMap() {
		return &serde.Type{Plain: serde.PlainMap, Items: s.fieldType(field.MapValue())}
	}
	item := scalarTypes[field.Kind()]
	if field.Message() != nil {
		item = s.messageType(field.Message())
	}
	if field.IsList() {
		return &serde.Type{Plain: serde.PlainArray, Items: item}
	}
	return item
}

var (
	int32Type, int64Type = &serde.Type{Plain: serde.PlainInt32}, &serde.Type{Plain: serde.PlainInt64}
	stringType           = &serde.Type{Plain: serde.PlainString}
	decimalType          = &serde.Type{Plain: serde.PlainBytes, Name: serde.DecimalType}

	// An unsigned type needs the next larger one.
	scalarTypes = map[protoreflect.Kind]*serde.Type{
		protoreflect.Int32Kind: int32Type, protoreflect.Sint32Kind: int32Type, protoreflect.Sfixed32Kind: int32Type,
		protoreflect.Int64Kind: int64Type, protoreflect.Sint64Kind: int64Type, protoreflect.Sfixed64Kind: int64Type,
		protoreflect.Uint32Kind: int64Type, protoreflect.Fixed32Kind: int64Type,
		protoreflect.Uint64Kind: decimalType, protoreflect.Fixed64Kind: decimalType,
		protoreflect.FloatKind: {Plain: serde.PlainFloat}, protoreflect.DoubleKind: {Plain: serde.PlainDouble},
		protoreflect.BoolKind: {Plain: serde.PlainBoolean}, protoreflect.BytesKind: {Plain: serde.PlainBytes},
		protoreflect.StringKind: stringType, protoreflect.EnumKind: stringType,
	}
)
