package serde

import (
	"slices"
	"strings"
)

// The plain types, by the names that Kafka Connect's JsonConverter gives them.
const (
	PlainInt8    = "int8"
	PlainInt16   = "int16"
	PlainInt32   = "int32"
	PlainInt64   = "int64"
	PlainFloat   = "float"
	PlainDouble  = "double"
	PlainBoolean = "boolean"
	PlainString  = "string"
	PlainBytes   = "bytes"
	PlainArray   = "array"
	PlainMap     = "map"
	PlainStruct  = "struct"
)

// Type describes values as a schema of Kafka Connect does. The schemas of every format become Types, which may contain themselves.
type Type struct {
	Plain string
	// Name is that of a logical type, or of a struct's record.
	Name       string
	Parameters map[string]string
	Optional   bool
	Default    *Value
	// Members are a struct's. If it is Closed, a value with any other is wrong.
	Members []Member
	Closed  bool
	// Keys are a map's. Items are an array's, or a map's values.
	Keys, Items *Type
}

// Member is a field of a struct. Its type is nil if it can be any.
type Member struct {
	Name string
	Type *Type
}

// IsStruct is false of nil, and of a logical type that is written as a struct.
func (t *Type) IsStruct() bool {
	return t != nil && t.Plain == PlainStruct && logicalTypes[t.Name].decode == nil
}

// IsKnownToConnect reports whether Kafka Connect has the type's values as what they mean.
func (t *Type) IsKnownToConnect() bool {
	return t.Name == "" || strings.HasPrefix(t.Name, connectPrefix) || slices.Contains([]string{AvroPrefix + "timestamp-millis", AvroPrefix + "date", AvroPrefix + "time-millis"}, t.Name)
}

// Member returns the type of a struct's field or of a container's items, or nil.
func (t *Type) Member(name string) *Type {
	if t == nil {
		return nil
	}
	for _, member := range t.Members {
		if member.Name == name {
			return member.Type
		}
	}
	return t.Items
}

// Kind is Unknown if the plain or the logical type is.
func (t *Type) Kind() Kind {
	if t == nil {
		return Unknown
	}
	return t.meaning().kind
}

// meaning has no decode for a plain type.
func (t *Type) meaning() logicalType {
	if t.Name == "" {
		return logicalType{kind: t.plainKind()}
	}
	logical, isKnown := logicalTypes[t.Name]
	if !isKnown && t.plainKind() == JSON { // a container's name says nothing about its values
		logical.kind = JSON
	}
	return logical
}

func (t *Type) plainKind() Kind {
	switch t.Plain {
	case PlainInt8, PlainInt16, PlainInt32:
		return Int32
	case PlainInt64:
		return Integer
	case PlainFloat:
		return Float32
	case PlainDouble:
		return Float64
	case PlainBoolean:
		return Boolean
	case PlainString:
		return Text
	case PlainBytes:
		return Bytes
	case PlainArray, PlainMap, PlainStruct:
		return JSON
	default:
		return Unknown
	}
}
