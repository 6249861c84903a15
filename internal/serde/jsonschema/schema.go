// Package jsonschema gives JSON the types of its JSON Schema. It does not validate, and neither do Confluent's deserializers by default.
package jsonschema

import (
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/rekap/rekap/internal/serde"
)

// Schema is a compiled schema.
type Schema struct{ root *serde.Type }

// Decode implements serde.Schema.
func (s *Schema) Decode(payload string, _ *serde.Selection) (serde.Value, error) {
	return serde.ParseJSON(payload, s.root)
}

// Compile takes the schemas that the text refers to, by their names.
func Compile(text string, references map[string]string) (*Schema, error) {
	if !gjson.Valid(text) {
		return nil, errors.New("it is not JSON")
	}
	c := compiler{documents: map[string]gjson.Result{"": gjson.Parse(text)}, compiled: map[string]*serde.Type{}}
	for name, document := range references {
		c.documents[name] = gjson.Parse(document)
	}
	return &Schema{c.follow("#", "", 0)}, nil
}

type compiler struct {
	documents map[string]gjson.Result
	// compiled are by document and pointer.
	compiled map[string]*serde.Type
}

// follow leaves a schema without a type where it contains itself.
func (c *compiler) follow(reference, document string, depth int) *serde.Type {
	name, pointer, _ := strings.Cut(reference, "#")
	if name != "" {
		document = name
	}
	key := document + "#" + pointer
	if t, isKnown := c.compiled[key]; isKnown {
		return t
	}
	schema := c.documents[document]
	for _, step := range strings.Split(pointer, "/")[1:] {
		schema = schema.Get(gjson.Escape(strings.NewReplacer("~1", "/", "~0", "~").Replace(step)))
	}
	c.compiled[key] = nil
	c.compiled[key] = c.compile(schema, document, depth+1)
	return c.compiled[key]
}

// compile returns nil where a value may be of several types.
func (c *compiler) compile(schema gjson.Result, document string, depth int) *serde.Type {
	if depth > serde.MaxDepth {
		return nil
	}
	if reference := schema.Get(`\$ref`); reference.Exists() {
		return c.follow(reference.Str, document, depth)
	}
	isNull := func(r gjson.Result) bool { return r.Str == "null" || r.Get("type").Str == "null" }
	options := slices.DeleteFunc(slices.Concat(schema.Get("oneOf").Array(), schema.Get("anyOf").Array(), schema.Get("allOf").Array()), isNull)
	names := slices.DeleteFunc(schema.Get("type").Array(), isNull)
	switch {
	case len(names) == 0 && len(options) == 1:
		return c.compile(options[0], document, depth+1)
	case len(names) != 1:
		return nil
	}
	t := c.typeNamed(names[0].Str, schema, document, depth+1)
	if t == nil {
		return nil
	}
	if title := schema.Get("title").Str; serde.IsConnectName(title) {
		t.Name, t.Parameters = title, serde.Parameters(schema.Get(`connect\.parameters`))
	}
	t.Optional = true
	t.SetDefault(schema.Get("default"))
	return t
}

var formats = map[string]string{
	"date-time": serde.ISOInstantType, "date": serde.ISODateType, "duration": serde.ISODurationType, "uuid": serde.AvroPrefix + "uuid",
}

func (c *compiler) typeNamed(name string, schema gjson.Result, document string, depth int) *serde.Type {
	switch plain := schema.Get(`connect\.type`).Str; {
	case name == "object" && plain == serde.PlainMap:
		return &serde.Type{Plain: plain, Items: c.compile(schema.Get("additionalProperties"), document, depth)}
	case name == "object":
		return &serde.Type{Plain: serde.PlainStruct, Members: c.members(schema, document, depth)}
	case name == "array":
		return &serde.Type{Plain: serde.PlainArray, Items: c.compile(schema.Get("items"), document, depth)}
	case plain != "":
		return &serde.Type{Plain: serde.PlainName(plain)}
	case name == "integer":
		return &serde.Type{Plain: serde.PlainInt64}
	case name == "number": // a float would lose digits
		return &serde.Type{Plain: serde.PlainBytes, Name: serde.DecimalType}
	case name == "string":
		return &serde.Type{Plain: serde.PlainString, Name: formats[schema.Get("format").Str]}
	case name == "boolean":
		return &serde.Type{Plain: serde.PlainBoolean}
	default:
		return nil
	}
}

// members come in the order that Kafka Connect's converter has noted, or else as they are written.
func (c *compiler) members(schema gjson.Result, document string, depth int) (members []serde.Member) {
	places := map[string]int64{}
	for name, property := range schema.Get("properties").ForEach {
		members = append(members, serde.Member{Name: name.Str, Type: c.compile(property, document, depth)})
		places[name.Str] = property.Get(`connect\.index`).Int()
	}
	slices.SortStableFunc(members, func(a, b serde.Member) int { return int(places[a.Name] - places[b.Name]) })
	return members
}
