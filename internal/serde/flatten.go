package serde

import (
	"fmt"
	"slices"
)

const maxFields = 1000

// Flatten moves the members of nested objects up into the outermost, with their names joined, as Kafka Connect's transform does.
// A struct that is null gives a null for each of its members.
func (v *Value) Flatten(delimiter string) (Value, error) {
	if v.Shape != ObjectShape {
		return Value{}, errNotObject
	}
	f := flattener{delimiter: delimiter, members: make([]Value, 0, len(v.Items))}
	err := f.add(v, "", 1)
	return v.WithItems(f.members), err
}

type flattener struct {
	delimiter string
	members   []Value
	names     nameSet
}

func (f *flattener) add(object *Value, prefix string, depth int) (err error) {
	if depth > MaxDepth {
		return ErrTooDeep
	}
	members := object.Items
	if object.IsNull() {
		for _, member := range object.Type.Members {
			members = append(members, Value{Name: member.Name, Type: member.Type})
		}
	}
	for i := 0; i < len(members) && err == nil; i++ {
		switch member, name := members[i], prefix+members[i].Name; {
		case member.isNested() || member.IsNull() && member.Type.IsStruct():
			err = f.add(&member, name+f.delimiter, depth+1)
		case len(f.members) == maxFields:
			err = fmt.Errorf("has over %d fields", maxFields)
		case !f.names.add(name):
			err = fmt.Errorf("has two fields that are flattened to %.100q", name)
		default:
			member.Name = name
			f.members = append(f.members, member)
		}
	}
	return err
}

func (v *Value) isNested() bool {
	return v.Shape == ObjectShape && (v.Type == nil || v.Type.IsStruct())
}

// Fields returns what an object's members mean.
func (v *Value) Fields() (fields []Field, err error) {
	switch {
	case v.Shape != ObjectShape:
		return nil, errNotObject
	case len(v.Items) > maxFields:
		return nil, fmt.Errorf("has over %d fields", maxFields)
	}
	fields = make([]Field, len(v.Items))
	for i := 0; i < len(fields) && err == nil; i++ {
		member := &v.Items[i]
		if member.Type == nil && v.Type != nil && v.Type.Closed {
			return nil, fmt.Errorf("has the field %.100q, which its schema lacks", member.Name)
		}
		fields[i], err = member.Field(member.Name)
	}
	return fields, err
}

// Leaves visits the fields that hold no object, each with its path. It is for showing a record to people.
func (v *Value) Leaves(visit func(FieldPath, Field)) error {
	if v.Shape != ObjectShape {
		return errNotObject
	}
	return v.leaves(nil, visit)
}

func (v *Value) leaves(path FieldPath, visit func(FieldPath, Field)) error {
	if v.Shape != ObjectShape || len(path) > 0 && v.Type != nil && IsLogicalType(v.Type.Name) {
		field, err := v.Field(path.String())
		visit(path, field)
		return err
	}
	for i := range v.Items {
		if err := v.Items[i].leaves(append(slices.Clip(path), v.Items[i].Name), visit); err != nil {
			return err
		}
	}
	return nil
}

// IndexOf returns the place of the field with that name, or -1.
func IndexOf(fields []Field, name string) int {
	return slices.IndexFunc(fields, func(f Field) bool { return f.Name == name })
}
