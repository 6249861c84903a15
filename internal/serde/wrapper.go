package serde

import (
	"strings"

	"github.com/tidwall/gjson"
)

// Every record of a topic repeats its schema, so each is compiled once. A Type takes a few times the bytes of its text.
var wrapperTypes = NewCache[string, *Type](4 << 20)

// unwrap returns the payload of JsonConverter's wrapper and its type, which is nil if the schema is null.
func unwrap(text string) (payload string, t *Type, isWrapped bool) {
	schema, payload, ok := splitWrapper(text)
	if !ok || schema == "null" {
		return payload, nil, ok
	}
	t, isKnown := wrapperTypes.Get(schema)
	if !isKnown {
		schema = strings.Clone(schema)
		t = connectType(gjson.Parse(schema), 0)
		wrapperTypes.Add(schema, t, len(schema))
	}
	return payload, t, t != nil
}

// connectType returns nil for what is no schema.
func connectType(schema gjson.Result, depth int) *Type {
	plain := schema.Get("type")
	if plain.Type != gjson.String || depth > MaxDepth {
		return nil
	}
	t := &Type{Plain: PlainName(plain.Str), Name: schema.Get("name").Str, Optional: schema.Get("optional").Bool(), Closed: plain.Str == PlainStruct}
	t.Parameters = Parameters(schema.Get("parameters"))
	switch t.Plain {
	case PlainStruct:
		for _, field := range schema.Get("fields").Array() {
			t.Members = append(t.Members, Member{field.Get("field").Str, connectType(field, depth+1)})
		}
	case PlainMap:
		t.Keys, t.Items = connectType(schema.Get("keys"), depth+1), connectType(schema.Get("values"), depth+1)
	case PlainArray:
		t.Items = connectType(schema.Get("items"), depth+1)
	}
	t.SetDefault(schema.Get("default"))
	return t
}

// PlainName takes both spellings that Kafka Connect has for the types of floats.
func PlainName(name string) string {
	switch name {
	case "float32":
		return PlainFloat
	case "float64":
		return PlainDouble
	default:
		return name
	}
}

// Parameters reads those of a logical type from a JSON object.
func Parameters(object gjson.Result) map[string]string {
	parameters := map[string]string{}
	for name, value := range object.ForEach {
		parameters[name.Str] = value.String()
	}
	return parameters
}

// SetDefault takes a default that is written as the type's values are in JSON.
func (t *Type) SetDefault(written gjson.Result) {
	if value, err := ParseJSON(written.Raw, t); err == nil && !value.IsNull() {
		t.Default = &value
	}
}
