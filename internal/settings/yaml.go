package settings

import (
	"strings"

	"github.com/goccy/go-yaml/ast"
)

// YAML reads a document's top level, and refuses any key but the known.
func (r *Reader) YAML(document ast.Node, known ...string) *Section {
	return r.mapping("", document, known)
}

// Section reads the keys under a key, and refuses any but the known. The first of those is named if the section is missing.
func (s *Section) Section(key string, known ...string) *Section {
	if _, isMapping := s.entries[key].node.(*ast.MappingNode); s.Has(key) && !isMapping {
		s.Fail(key, "needs keys and values, such as {%s: …}", known[0])
	}
	return s.reader.mapping(s.prefix+key+".", s.entries[key].node, known)
}

// Named reads the keys under a key, whose names are the user's own. The example is for an error.
func (s *Section) Named(key, example string) *Section {
	named, isMapping := s.reader.entriesOf(s.prefix+key+".", s.entries[key].node)
	s.Forbid(key, !isMapping, "needs names and values, such as %s", example)
	return named
}

// Keys are in the order in which they were written.
func (s *Section) Keys() []string { return s.keys }

func (r *Reader) mapping(prefix string, node ast.Node, known []string) *Section {
	s, isMapping := r.entriesOf(prefix, node)
	if !isMapping {
		s.Fail(known[0], "is missing; write keys and values, such as {%s: …}", known[0])
	}
	for key, hint := range s.Unknown(known...) {
		s.Fail(key, "is not a known key%s; the keys here are %s", hint, strings.Join(known, ", "))
	}
	return s
}

func (r *Reader) entriesOf(prefix string, node ast.Node) (s *Section, isMapping bool) {
	s = &Section{reader: r, prefix: prefix, entries: map[string]entry{}}
	mapping, isMapping := node.(*ast.MappingNode)
	if !isMapping {
		return s, false
	}
	for _, pair := range mapping.Values {
		key := pair.Key.GetToken()
		e := entry{line: key.Position.Line, node: pair.Value}
		switch value := pair.Value.(type) {
		case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode:
			e.text, e.isPlain = value.GetToken().Value, true
		case *ast.LiteralNode:
			e.text, e.isPlain = strings.TrimSpace(value.Value.Value), true
		}
		s.keys, s.entries[key.Value] = append(s.keys, key.Value), e
	}
	return s, true
}
