package serde

import (
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
)

const (
	maxFields = 1000
	maxDepth  = 32
)

// Flattener lists the members of an object, as Kafka Connect's Flatten transform does.
type Flattener struct {
	// Delimiter joins the name of a nested member to its parent's. Without one, a nested object stays whole.
	Delimiter string
	// Depth, if set, is the level from which nested objects stay whole.
	Depth int
	// DefaultsReplaceNull is replace.null.with.default. Otherwise a default serves only where a field is absent, or may not be null.
	DefaultsReplaceNull bool
}

// Fields returns the members as typed fields, no two of one name.
func (f Flattener) Fields(object Value) (fields []Field, err error) {
	err = f.Walk(object, func(name string, member Value) error {
		if len(fields) == maxFields {
			return fmt.Errorf("has over %d fields", maxFields)
		}
		if f.Delimiter != "" && IndexOf(fields, name) >= 0 {
			return fmt.Errorf("has two fields that are flattened to %.100q", name)
		}
		field, err := member.Field(name)
		fields = append(fields, field)
		return err
	})
	return fields, err
}

// Walk visits each member in order, until visit fails.
func (f Flattener) Walk(object Value, visit func(name string, member Value) error) error {
	if !object.json.IsObject() {
		return errNotObject
	}
	return walker{f, visit}.members(object, "", 1)
}

type walker struct {
	Flattener
	visit func(name string, member Value) error
}

func (w walker) members(object Value, prefix string, depth int) (err error) {
	if depth > maxDepth {
		return fmt.Errorf("is nested over %d deep", maxDepth)
	}
	if !object.HasStructSchema() {
		object.json.ForEach(func(name, member gjson.Result) bool {
			err = w.member(Value{json: member}, prefix+name.Str, depth)
			return err == nil
		})
		return err
	}
	members := object.json.Map()
	for _, schema := range object.schema.Get("fields").Array() {
		name := schema.Get("field").Str
		member := Value{json: members[name], schema: schema}
		keepsNull := member.json.Exists() && schema.Get("optional").Bool() && !w.DefaultsReplaceNull
		if member.IsNull() && !object.IsNull() && !keepsNull {
			member.json = schema.Get("default")
		}
		delete(members, name)
		if err := w.member(member, prefix+name, depth); err != nil {
			return err
		}
	}
	for name := range members {
		return fmt.Errorf("has the field %.100q, which its schema lacks", prefix+name)
	}
	return nil
}

func (w walker) member(v Value, name string, depth int) error {
	nested := v.json.IsObject()
	if v.schema.Exists() {
		nested = v.HasStructSchema() && v.logicalType() == "" && (nested || v.IsNull())
	}
	if nested && w.Delimiter != "" && depth != w.Depth {
		return w.members(v, name+w.Delimiter, depth+1)
	}
	return w.visit(name, v)
}

// IndexOf returns the place of the field with that name, or -1.
func IndexOf(fields []Field, name string) int {
	return slices.IndexFunc(fields, func(f Field) bool { return f.Name == name })
}
