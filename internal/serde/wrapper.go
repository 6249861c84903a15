package serde

import (
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"
)

type wrapperSchema struct {
	// head is what comes before the payload, as JsonConverter writes it.
	head string
	// t is nil if the text is no schema.
	t *Type
}

// Every record of a topic repeats its schema, so each is compiled once, and the recent ones are not even scanned again.
// A Type takes a few times the bytes of its text.
var (
	wrapperSchemas = NewCache[string, *wrapperSchema](4 << 20)
	recentWrappers [4]atomic.Pointer[wrapperSchema]
	wrappersSeen   atomic.Uint32
)

// decodeRecentlyWrapped is a short way for a sound record with a recent schema.
func decodeRecentlyWrapped(text string) (Value, bool) {
	for i := range recentWrappers {
		if schema := recentWrappers[i].Load(); schema != nil && strings.HasPrefix(text, schema.head) && strings.HasSuffix(text, "}") {
			value, err := ParseJSON(text[len(schema.head):len(text)-1], schema.t)
			return value, err == nil
		}
	}
	return Value{}, false
}

// unwrap returns the payload of JsonConverter's wrapper and its type, which is nil if the schema is null.
func unwrap(text string) (payload string, t *Type, isWrapped bool) {
	written, payload, ok := splitWrapper(text)
	if !ok || written == "null" {
		return payload, nil, ok
	}
	schema, isKnown := wrapperSchemas.Get(written)
	if !isKnown {
		written = strings.Clone(written)
		schema = &wrapperSchema{`{"schema":` + written + `,"payload":`, connectType(gjson.Parse(written), 0)}
		wrapperSchemas.Add(written, schema, 2*len(written))
	}
	if schema.t != nil {
		schema.makeRecent()
	}
	return payload, schema.t, schema.t != nil
}

func (schema *wrapperSchema) makeRecent() {
	for i := range recentWrappers {
		if recentWrappers[i].Load() == schema {
			return
		}
	}
	recentWrappers[wrappersSeen.Add(1)%uint32(len(recentWrappers))].Store(schema)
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
