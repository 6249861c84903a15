package serde

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// Schemas is a Schema Registry. Its errors complete a sentence about the value, unless they are an Outage.
type Schemas interface {
	Schema(id uint32) (Schema, error)
}

// Schema decodes what follows the framing. It is safe for concurrent use.
type Schema interface {
	// Decode may leave out the members that are not selected.
	Decode(payload string, selected *Selection) (Value, error)
}

// DirectSchema can also pick the fields of a record without building it.
type DirectSchema interface {
	Schema
	// Pick calls Fill for each selected member. It reports false if the payload is no record or has any fault, which Decode then names.
	Pick(payload string, selected *Selection, fields []Field) bool
}

// Outage is an error that says nothing about the record, which must wait and be read again.
type Outage struct{ error }

// Outagef returns an Outage.
func Outagef(format string, args ...any) error { return Outage{fmt.Errorf(format, args...)} }

// AsOutage returns the Outage that err wraps, or nil.
func AsOutage(err error) error {
	if outage, ok := errors.AsType[Outage](err); ok {
		return outage
	}
	return nil
}

// A frame is a zero byte and the id of a schema. No schema has the id 0, with which most binary numbers would start.
const frameBytes = 5

// IsFramed reports whether a key or a value starts as Schema Registry's serializers write it.
func IsFramed(text string) bool {
	return len(text) >= frameBytes && text[0] == 0 && text[1] < 0x80 && text[1:frameBytes] != "\x00\x00\x00\x00"
}

// Decode reads a key or a value in any format. Schemas may be nil. The result shares the text's memory.
func Decode(schemas Schemas, text string) (Value, error) {
	if IsFramed(text) {
		return decodeFramed(schemas, text, nil)
	}
	if value, ok := decodeRecentlyWrapped(text); ok {
		return value, nil
	}
	if payload, t, isWrapped := unwrap(text); isWrapped {
		return ParseJSON(payload, t)
	}
	return ParseJSON(text, nil)
}

// IsWrapped reports whether JSON has Kafka Connect's wrapper, whose schema may be null.
func IsWrapped(text string) bool {
	_, _, isWrapped := unwrap(text)
	return isWrapped
}

func schemaID(framed string) uint32 { return binary.BigEndian.Uint32([]byte(framed[1:frameBytes])) }

func schemaOf(schemas Schemas, framed string) (Schema, error) {
	if schemas == nil {
		return nil, fmt.Errorf("has Schema Registry's framing (schema %d); name the registry with --schema-registry", schemaID(framed))
	}
	return schemas.Schema(schemaID(framed))
}

func decodeFramed(schemas Schemas, text string, selected *Selection) (Value, error) {
	schema, err := schemaOf(schemas, text)
	if err != nil {
		return Value{}, err
	}
	return decodeBy(schema, text, selected)
}

func decodeBy(schema Schema, text string, selected *Selection) (Value, error) {
	value, err := schema.Decode(text[frameBytes:], selected)
	if err != nil {
		return Value{}, fmt.Errorf("does not fit its schema %d: it %w", schemaID(text), err)
	}
	return value, nil
}

// AsJSON returns a framed key or value as JSON, and any other as it is.
func AsJSON(schemas Schemas, bytes []byte) ([]byte, error) {
	if !IsFramed(string(bytes[:min(len(bytes), frameBytes)])) {
		return bytes, nil
	}
	value, err := decodeFramed(schemas, string(bytes), nil)
	if err != nil {
		return nil, err
	}
	return value.AppendJSON(nil, "")
}
