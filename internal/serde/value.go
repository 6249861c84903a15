package serde

import (
	"errors"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// Value is a piece of JSON, with Kafka Connect's schema for it if there is one.
type Value struct {
	json, schema gjson.Result
	wrapped      bool
}

var errFramed = errors.New("is not JSON, and starts as Schema Registry's framing does; have it written as plain JSON or by JsonConverter")

func isFramed(text string) bool {
	const registryFrameBytes = 5
	return len(text) > registryFrameBytes && text[0] == 0
}

// Parse takes off the wrapper {"schema": …, "payload": …}, unless the text is known to be plain.
func Parse(text string, plain bool) (Value, error) {
	if isFramed(text) {
		return Value{}, errFramed
	}
	if !jsontext.Value(text).IsValid() {
		return Value{}, errors.New("is not JSON, or has a field twice")
	}
	whole := gjson.Parse(text)
	if !plain && whole.IsObject() {
		schema := whole.Get("schema")
		isSchema := schema.Raw == "null" || schema.Get("type").Type == gjson.String
		if payload := whole.Get("payload"); isSchema && payload.Exists() && len(whole.Map()) == 2 {
			return Value{json: payload, schema: schema, wrapped: true}, nil
		}
	}
	return Value{json: whole}, nil
}

// Plain is the Value of JSON that the caller has validated, and that has no wrapper.
func Plain(text string) Value { return Value{json: gjson.Parse(text)} }

// JSON returns the value without its wrapper.
func (v Value) JSON() gjson.Result { return v.json }

// IsWrapped reports whether Parse took off a wrapper, whose schema may have been null.
func (v Value) IsWrapped() bool { return v.wrapped }

// HasSchema reports whether a schema describes the value.
func (v Value) HasSchema() bool { return v.schema.IsObject() }

// IsNull is also true of a member that is absent.
func (v Value) IsNull() bool { return v.json.Type == gjson.Null }

// HasStructSchema reports whether the schema lists the value's members.
func (v Value) HasStructSchema() bool { return v.schema.Get("type").Str == "struct" }
