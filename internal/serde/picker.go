package serde

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// FieldPath names a field by the members, or the indexes of arrays, that lead to it.
type FieldPath []string

// RecordKey starts the path of the record's key, or of a field in it.
const RecordKey = "$key"

var plainName = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)

// String writes the path as an expression.
func (p FieldPath) String() string {
	var text strings.Builder
	for i, name := range p {
		_, notIndex := strconv.ParseUint(name, 10, 31)
		switch {
		case i == 0 && (plainName.MatchString(name) || name == RecordKey):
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
	schemas Schemas
	paths   []FieldPath
	// names are the paths as text, for errors.
	names []string
	root  Selection
	// readsPayload is false if a path leads into Kafka Connect's wrapper, which is then taken as it is written.
	readsPayload bool
}

// Selection is a member that is a field to read, or lies on the way to one. Nil selects everything.
type Selection struct {
	name string
	// slot is its place among the paths, or -1.
	slot    int
	members []*Selection
	// paths are what is left of those that lead through a member of the root.
	paths []slotPath
	// isTime means that only a TimeReader reads the field.
	isTime bool
}

type slotPath struct {
	slot int
	rest FieldPath
}

// Member returns nil unless something is selected of the member.
func (s *Selection) Member(name string) *Selection {
	for _, member := range s.members {
		if member.name == name {
			return member
		}
	}
	return nil
}

// Fill takes the value of a member of the root, and sets the fields in it. It reports whether all could be read.
func (s *Selection) Fill(v *Value, fields []Field) bool {
	for i := range s.paths {
		path := &s.paths[i]
		var err error
		if fields[path.slot], err = v.At(path.rest, ""); err != nil {
			return false
		}
	}
	return true
}

// SetInstant takes a member that counts units since 1970, and reports whether its field needs no text.
func (s *Selection) SetInstant(field *Field, count int64, unit time.Duration) bool {
	if seconds := count / int64(time.Second/unit); !s.isTime || seconds < firstSecond || seconds >= endSecond {
		return false
	}
	field.Kind, field.UnixMicro, field.Null = ZonedTimestamp, count*unit.Microseconds(), false
	return true
}

// Plain returns the field to which the member's value goes as it is, or nil if there is more to read in it.
func (s *Selection) Plain(fields []Field) *Field {
	if len(s.members) > 0 {
		return nil
	}
	return &fields[s.slot]
}

// Of returns what is selected of a member, and whether anything is.
func (s *Selection) Of(name string) (*Selection, bool) {
	if s == nil || s.slot >= 0 {
		return nil, true
	}
	member := s.Member(name)
	return member, member != nil
}

// AtMost returns how many of so many members can be selected.
func (s *Selection) AtMost(members int) int {
	if s == nil || s.slot >= 0 {
		return members
	}
	return min(members, len(s.members))
}

// NewPicker takes paths that differ. Schemas may be nil.
func NewPicker(schemas Schemas, paths []FieldPath) *Picker {
	p := &Picker{schemas: schemas, paths: paths, root: Selection{slot: -1}}
	for slot, path := range paths {
		at := &p.root
		for _, name := range path {
			if at.Member(name) == nil {
				at.members = append(at.members, &Selection{name: name, slot: -1})
			}
			at = at.Member(name)
		}
		at.slot, p.names = slot, append(p.names, path.String())
		if len(path) > 0 {
			top := p.root.Member(path[0])
			top.paths = append(top.paths, slotPath{slot, path[1:]})
		}
	}
	p.readsPayload = p.root.Member("schema") == nil && p.root.Member("payload") == nil
	return p
}

// OnlyAsTime promises that nothing but a TimeReader reads one of the fields, which spares writing an instant as text. Call it before Pick.
func (p *Picker) OnlyAsTime(slot int) {
	if path := p.paths[slot]; len(path) == 1 {
		p.root.Member(path[0]).isTime = true
	}
}

// ErrNullValue means that the whole value is JSON's null, as Kafka Connect may write a tombstone.
var ErrNullValue = errors.New("is null")

var errNotObject = errors.New("is not a JSON object")

// HasNoFields reports whether an error of Pick means only that the value, though readable, is no object.
func HasNoFields(err error) bool { return errors.Is(err, errNotObject) || errors.Is(err, ErrNullValue) }

// Pick sets one of the fields for each path, without its name. A missing one is null and has no text. They share the text's memory.
func (p *Picker) Pick(text string, fields []Field) error {
	for i := range fields {
		fields[i] = Field{Null: true}
	}
	if IsFramed(text) {
		return p.pickFramed(text, fields)
	}
	if p.readsPayload {
		if value, ok := decodeRecentlyWrapped(text); ok {
			return p.pickFrom(&value, fields)
		}
	}
	s := scanner{text: text, fields: fields}
	if err := s.document(&p.root); err != nil {
		return err
	}
	if s.topMembers == 2 && s.hasSchema && p.readsPayload {
		return p.pickWrapped(text, fields)
	}
	return nil
}

func (p *Picker) pickFramed(text string, fields []Field) error {
	schema, err := schemaOf(p.schemas, text)
	if err != nil {
		return err
	}
	if direct, ok := schema.(DirectSchema); ok && p.root.slot < 0 && direct.Pick(text[frameBytes:], &p.root, fields) {
		return nil
	}
	value, err := decodeBy(schema, text, &p.root)
	if err != nil {
		return err
	}
	return p.pickFrom(&value, fields)
}

func (p *Picker) pickWrapped(text string, fields []Field) error {
	payload, t, isWrapped := unwrap(text)
	switch {
	case !isWrapped:
		return nil
	case t == nil:
		return (&scanner{text: payload, fields: fields}).document(&p.root)
	}
	value, err := ParseJSON(payload, t)
	if err != nil {
		return err
	}
	return p.pickFrom(&value, fields)
}

func (p *Picker) pickFrom(value *Value, fields []Field) (err error) {
	switch {
	case value.IsNull():
		return ErrNullValue
	case value.Shape != ObjectShape:
		return errNotObject
	}
	for i := 0; i < len(fields) && err == nil; i++ {
		fields[i], err = value.At(p.paths[i], p.names[i])
		fields[i].Name = ""
	}
	return err
}

// At returns the field at a path, as Pick does. The name is also for errors.
func (v *Value) At(path FieldPath, name string) (Field, error) {
	for i, step := range path {
		place := v.Index(step)
		if v.Shape == ArrayShape {
			if index, err := strconv.ParseUint(step, 10, 31); err == nil && int(index) < len(v.Items) {
				place = int(index)
			}
		}
		switch isDocument := v.Shape == ArrayShape && v.Text != "" || v.Shape == StringShape && v.Type.Kind() == JSON; {
		case isDocument:
			return jsonAt(v.Text, path[i:]), nil
		case place < 0:
			return Field{Null: true}, nil
		}
		v = &v.Items[place]
	}
	field, err := v.Field(name)
	if field.Null {
		field.Text = "null"
	}
	return field, err
}

func jsonAt(text string, path FieldPath) Field {
	found := gjson.Parse(text)
	for _, name := range path {
		found = found.Get(gjson.Escape(name))
	}
	return JSONField(found)
}
