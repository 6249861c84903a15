package serde

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ParseJSON reads JSON by its type, or by nil if it has none. The value shares the text's memory.
func ParseJSON(text string, t *Type) (Value, error) {
	p := treeParser{scanner: scanner{text: text}}
	v, ok := p.tree(t, 0)
	switch {
	case p.err != nil:
		return Value{}, p.err
	case !ok || !p.atEnd():
		return Value{}, errNotJSON
	default:
		return v, nil
	}
}

var errNotJSON = errors.New("is not JSON")

type treeParser struct {
	scanner
	values int
}

func (p *treeParser) tree(t *Type, depth int) (v Value, ok bool) {
	first := p.next()
	start := p.at
	switch p.values++; {
	case depth > MaxDepth:
		p.err = ErrTooDeep
	case p.values > MaxValues:
		p.err = ErrTooMany
	case first == '"':
		return p.stringValue(t)
	case first == '{':
		v.Shape = ObjectShape
		v.Items, ok = p.members(t, depth+1)
	case first == '[' && t != nil:
		v.Shape = ArrayShape
		v.Items, ok = p.items(t, depth+1)
	default:
		v.Shape, ok = shapeStartingWith(first), p.value(nil, depth)
	}
	if v.Type = t; ok && v.Shape != NullShape && (t == nil || v.Shape < ArrayShape) {
		v.Text = p.text[start:p.at]
	}
	return v, ok
}

func shapeStartingWith(first byte) Shape {
	switch first {
	case '[':
		return ArrayShape
	case 't', 'f':
		return BooleanShape
	case 'n':
		return NullShape
	default:
		return NumberShape
	}
}

func (p *treeParser) stringValue(t *Type) (v Value, ok bool) {
	v.Type, v.Shape = t, StringShape
	v.Text, ok = p.string(true)
	if t != nil && t.Plain == PlainBytes {
		if bytes, err := base64.StdEncoding.DecodeString(v.Text); err == nil {
			v.Shape, v.Text = BytesShape, string(bytes)
		}
	}
	return v, ok
}

func (p *treeParser) items(t *Type, depth int) (items []Value, ok bool) {
	typeAt := func(int) *Type { return t.Items }
	switch {
	case t.Plain == PlainMap: // JsonConverter writes one whose keys are not strings as an array of pairs
		pair := &Type{Plain: PlainArray, Members: []Member{{Type: t.Keys}, {Type: t.Items}}}
		typeAt = func(int) *Type { return pair }
	case t.Plain == PlainArray && len(t.Members) == 2:
		typeAt = func(place int) *Type { return t.Members[min(place, 1)].Type }
	}
	p.at++
	for more := !p.skip(']'); more; {
		item, ok := p.tree(typeAt(len(items)), depth)
		if more = p.skip(','); !ok || !more && !p.skip(']') {
			return nil, false
		}
		items = append(items, item)
	}
	return items, true
}

// members come in the order of a struct's schema, with the absent ones, and then those that the schema lacks.
func (p *treeParser) members(t *Type, depth int) (members []Value, ok bool) {
	const usualMembers = 8
	var declared []Member
	if t != nil {
		declared = t.Members
	}
	members = make([]Value, len(declared), cmp.Or(len(declared), usualMembers))
	for i, member := range declared {
		members[i] = (&Value{Name: member.Name, Type: member.Type}).orDefault()
	}
	p.values += len(declared)
	p.at++
	var seen nameSet
	for more, place := !p.skip('}'), 0; more; place++ {
		name, ok := p.name()
		if ok && !seen.add(name) {
			p.err = fmt.Errorf("has the field %.100q twice", name)
		}
		if place >= len(declared) || declared[place].Name != name {
			place = slices.IndexFunc(declared, func(m Member) bool { return m.Name == name })
		}
		switch {
		case !ok:
		case place >= 0:
			ok = p.member(&members[place], depth)
		default:
			members = append(members, Value{Name: name, Type: t.Member(name)})
			ok = p.member(&members[len(members)-1], depth)
		}
		if more = p.skip(','); !ok || !more && !p.skip('}') {
			return nil, false
		}
	}
	return members, true
}

// member leaves the default in the place of a null that the schema does not allow.
func (p *treeParser) member(member *Value, depth int) bool {
	value, ok := p.tree(member.Type, depth)
	if !value.IsNull() || member.Type == nil || member.Type.Optional {
		value.Name = member.Name
		*member = value
	}
	return ok
}

// nameSet needs no memory of its own for a small object.
type nameSet struct {
	few   [16]string
	count int
	many  map[string]bool
}

func (s *nameSet) add(name string) (isNew bool) {
	switch {
	case slices.Contains(s.few[:s.count], name) || s.many[name]:
		return false
	case s.count < len(s.few):
		s.few[s.count], s.count = name, s.count+1
	case s.many == nil:
		s.many = map[string]bool{name: true}
	default:
		s.many[name] = true
	}
	return true
}

// splitWrapper returns the two parts of {"schema": …, "payload": …}, as JsonConverter writes it.
func splitWrapper(text string) (schema, payload string, ok bool) {
	s := scanner{text: text}
	if !s.skip('{') {
		return "", "", false
	}
	for _, separator := range []byte{',', '}'} {
		name, ok := s.name()
		start := s.at
		if !ok || name != "schema" && name != "payload" || !s.value(nil, 0) {
			return "", "", false
		}
		if part := strings.TrimSpace(text[start:s.at]); name == "schema" {
			schema = part
		} else {
			payload = part
		}
		if !s.skip(separator) {
			return "", "", false
		}
	}
	return schema, payload, schema != "" && payload != "" && s.atEnd()
}
