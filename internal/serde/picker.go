package serde

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// FieldPath names a field by the members, or the indexes of arrays, that lead to it.
type FieldPath []string

var plainName = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)

// String writes the path as an expression.
func (p FieldPath) String() string {
	var text strings.Builder
	for i, name := range p {
		_, notIndex := strconv.ParseUint(name, 10, 31)
		switch {
		case i == 0 && plainName.MatchString(name):
			text.WriteString(name)
		case i == 0:
			fmt.Fprintf(&text, "$env[%q]", name)
		case plainName.MatchString(name):
			text.WriteString("." + name)
		case notIndex == nil:
			text.WriteString("[" + name + "]")
		default:
			fmt.Fprintf(&text, "[%q]", name)
		}
	}
	return text.String()
}

// Picker reads a fixed set of fields from each value, in one pass. It is safe for concurrent use.
type Picker struct {
	paths []FieldPath
	root  wanted
}

// wanted is a member that is a field to read, or lies on the way to one.
type wanted struct {
	name string
	// slot is its place among the paths, or -1.
	slot    int
	members []*wanted
}

func (w *wanted) member(name string) *wanted {
	for _, member := range w.members {
		if member.name == name {
			return member
		}
	}
	return nil
}

// NewPicker takes paths that differ.
func NewPicker(paths []FieldPath) *Picker {
	p := &Picker{paths: paths, root: wanted{slot: -1}}
	for slot, path := range paths {
		at := &p.root
		for _, name := range path {
			if at.member(name) == nil {
				at.members = append(at.members, &wanted{name: name, slot: -1})
			}
			at = at.member(name)
		}
		at.slot = slot
	}
	return p
}

// ErrNullValue means that the whole value is JSON's null, as Kafka Connect may write a tombstone.
var ErrNullValue = errors.New("is null")

var errNotObject = errors.New("is not a JSON object")

// Pick sets one of the fields for each path, without its name. A missing one is null. They share the text's memory.
func (p *Picker) Pick(text string, fields []Field) error {
	for i := range fields {
		fields[i] = Field{Null: true}
	}
	s := scanner{text: text, fields: fields}
	if err := s.document(&p.root); err != nil {
		return err
	}
	// A path into the wrapper is taken as it is written.
	if s.topMembers == 2 && s.hasSchema && p.root.member("schema") == nil && p.root.member("payload") == nil {
		return p.pickWrapped(text, fields)
	}
	return nil
}

func (p *Picker) pickWrapped(text string, fields []Field) error {
	value, err := Parse(text, false)
	switch {
	case err != nil || !value.IsWrapped():
		return err
	case value.IsNull():
		return ErrNullValue
	case !value.json.IsObject():
		return errNotObject
	}
	for i, path := range p.paths {
		member := value
		for _, name := range path {
			member = member.member(name)
		}
		if fields[i], err = member.Field(path.String()); err != nil {
			return err
		}
	}
	return nil
}

// member takes the schema's default for a member that is absent.
func (v Value) member(name string) Value {
	member := Value{json: v.json.Get(gjson.Escape(name)), schema: v.memberSchemas()(name, 0)}
	if v.json.Type != gjson.JSON {
		return Value{}
	} else if !member.json.Exists() {
		member.json = member.schema.Get("default")
	}
	return member
}

// Leaves visits the fields of a value that hold no object, each with its path. It is for showing a record to people.
func Leaves(text string, visit func(FieldPath, Field)) error {
	const separator = "\x00"
	value, err := Parse(text, false)
	if err != nil {
		return err
	}
	return Flattener{Delimiter: separator}.Walk(value, func(name string, member Value) error {
		field, err := member.Field(name)
		visit(strings.Split(name, separator), field)
		return err
	})
}
