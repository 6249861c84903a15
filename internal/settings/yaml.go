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
	return s.reader.mapping(s.prefix+key+".", s.entries[key].node, known)
}

func (r *Reader) mapping(prefix string, node ast.Node, known []string) *Section {
	s := &Section{reader: r, prefix: prefix, entries: map[string]entry{}}
	mapping, ok := node.(*ast.MappingNode)
	if !ok {
		s.Fail(known[0], "is missing; write keys and values, such as {%s: …}", known[0])
		return s
	}
	for _, pair := range mapping.Values {
		key := pair.Key.GetToken()
		e := entry{line: key.Position.Line, node: pair.Value}
		switch pair.Value.(type) {
		case *ast.StringNode, *ast.IntegerNode, *ast.FloatNode, *ast.BoolNode:
			e.text, e.isPlain = pair.Value.GetToken().Value, true
		}
		s.keys, s.entries[key.Value] = append(s.keys, key.Value), e
	}
	for key, hint := range s.Unknown(known...) {
		s.Fail(key, "is not a known key%s; the keys here are %s", hint, strings.Join(known, ", "))
	}
	return s
}
