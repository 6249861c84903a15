package jdbc

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/rekap/rekap/services/sink/internal/table"
)

const (
	maxFields = 1000
	maxDepth  = 32
)

// value is a piece of JSON, with Kafka Connect's schema for it if there is one.
type value struct{ json, schema gjson.Result }

// parse takes off the wrapper {"schema": …, "payload": …}, unless the text is known to be plain.
func parse(text string, plain bool) (value, error) {
	const registryFrameBytes = 5
	if len(text) > registryFrameBytes && text[0] == 0 {
		return value{}, errors.New("is not JSON, and starts as Schema Registry's framing does; have it written as plain JSON or by JsonConverter")
	}
	if !jsontext.Value(text).IsValid() {
		return value{}, errors.New("is not JSON, or has a field twice")
	}
	whole := gjson.Parse(text)
	if !plain && whole.IsObject() {
		schema := whole.Get("schema")
		isSchema := schema.Raw == "null" || schema.Get("type").Type == gjson.String
		if payload := whole.Get("payload"); isSchema && payload.Exists() && len(whole.Map()) == 2 {
			return value{payload, schema}, nil
		}
	}
	return value{json: whole}, nil
}

// Flatten returns the fields of a JSON object, with or without the wrapper, with dots in the names of nested ones.
func Flatten(text string) ([]table.Field, error) {
	v, err := parse(text, false)
	if err != nil {
		return nil, err
	}
	return v.fields(".", false)
}

func (v value) isNull() bool { return v.json.Type == gjson.Null }

func (v value) hasStructSchema() bool { return v.schema.Get("type").Str == "struct" }

// fields returns an object's members. With a delimiter, those of nested objects take their parents' place.
func (v value) fields(delimiter string, defaultsReplaceNull bool) ([]table.Field, error) {
	if !v.json.IsObject() {
		return nil, errors.New("is not a JSON object")
	}
	f := flattener{delimiter: delimiter, defaultsReplaceNull: defaultsReplaceNull}
	err := f.addMembers(v, "", 1)
	return f.fields, err
}

// replaces makes each member stand for all the columns that are flattened from it. Without
// a schema to list them, a join's side that has become null would keep its old values.
func (v value) replaces(delimiter string) (prefixes []string) {
	if delimiter == "" || v.hasStructSchema() {
		return nil
	}
	for name, member := range v.json.ForEach {
		if member.Type == gjson.Null || member.IsObject() {
			prefixes = append(prefixes, name.Str+delimiter)
		}
	}
	return prefixes
}

type flattener struct {
	delimiter string
	// defaultsReplaceNull is replace.null.with.default. Otherwise a default serves only where a field is absent, or may not be null.
	defaultsReplaceNull bool
	fields              []table.Field
}

func (f *flattener) addMembers(object value, prefix string, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("is nested over %d deep", maxDepth)
	}
	if !object.hasStructSchema() {
		for name, member := range object.json.ForEach {
			if err := f.add(value{json: member}, prefix+name.Str, depth); err != nil {
				return err
			}
		}
		return nil
	}
	members := object.json.Map()
	for _, schema := range object.schema.Get("fields").Array() {
		name := schema.Get("field").Str
		member := value{members[name], schema}
		keepsNull := member.json.Exists() && schema.Get("optional").Bool() && !f.defaultsReplaceNull
		if member.isNull() && !object.isNull() && !keepsNull {
			member.json = schema.Get("default")
		}
		delete(members, name)
		if err := f.add(member, prefix+name, depth); err != nil {
			return err
		}
	}
	for name := range members {
		return fmt.Errorf("has the field %.100q, which its schema lacks", prefix+name)
	}
	return nil
}

func (f *flattener) add(v value, name string, depth int) error {
	nested := v.json.IsObject() && !v.schema.Exists() || v.hasStructSchema() && v.logicalType() == "" && (v.json.IsObject() || v.isNull())
	if nested && f.delimiter != "" {
		return f.addMembers(v, name+f.delimiter, depth+1)
	}
	if len(f.fields) == maxFields {
		return fmt.Errorf("has over %d fields", maxFields)
	}
	if f.delimiter != "" && indexOf(f.fields, name) >= 0 {
		return fmt.Errorf("has two fields that are flattened to %.100q", name)
	}
	field, err := v.field(name)
	f.fields = append(f.fields, field)
	return err
}
