package serde

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// decodeNested returns an array, map or struct as JSON in which logical types are decoded, since the column keeps no schema.
func (v Value) decodeNested(column string) (string, error) {
	if !strings.Contains(v.schema.Raw, `"name"`) {
		return strings.TrimSpace(v.json.Raw), nil
	}
	text, err := v.appendDecoded(nil, column, 1)
	return string(text), err
}

func (v Value) appendDecoded(text []byte, column string, depth int) (_ []byte, err error) {
	switch {
	case depth > maxDepth:
		return nil, fmt.Errorf("is nested over %d deep in %.100q", maxDepth, column)
	case v.logicalType() != "" && !v.IsNull():
		field, err := v.Field(column)
		if err != nil || field.Kind == Number {
			return append(text, field.Text...), err
		}
		return jsontext.AppendQuote(text, field.Text)
	case v.json.Type != gjson.JSON || !v.schema.IsObject():
		return append(text, strings.TrimSpace(v.json.Raw)...), nil
	}
	brackets, place, schemaOf := "[]", 0, v.memberSchemas()
	if v.json.IsObject() {
		brackets = "{}"
	}
	text = append(text, brackets[0])
	for name, member := range v.json.ForEach {
		if place > 0 {
			text = append(text, ',')
		}
		if v.json.IsObject() {
			text = append(append(text, name.Raw...), ':')
		}
		if text, err = (Value{json: member, schema: schemaOf(name.Str, place)}).appendDecoded(text, column, depth+1); err != nil {
			return nil, err
		}
		place++
	}
	return append(text, brackets[1]), nil
}

// entrySchema stands for a [key, value] pair. JsonConverter writes a map whose keys are not strings as an array of those.
const entrySchema = `{"type":"entry","keys":%s,"values":%s}`

func (v Value) memberSchemas() func(name string, place int) gjson.Result {
	keys, values, all := v.schema.Get("keys"), v.schema.Get("values"), v.schema.Get("items")
	switch v.schema.Get("type").Str {
	case "struct":
		fields := map[string]gjson.Result{}
		for _, field := range v.schema.Get("fields").Array() {
			fields[field.Get("field").Str] = field
		}
		return func(name string, _ int) gjson.Result { return fields[name] }
	case "entry":
		return func(_ string, place int) gjson.Result { return []gjson.Result{keys, values}[min(place, 1)] }
	case "map":
		all = values
		if v.json.IsArray() && keys.Exists() && values.Exists() {
			all = gjson.Parse(fmt.Sprintf(entrySchema, keys.Raw, values.Raw))
		}
	}
	return func(string, int) gjson.Result { return all }
}
