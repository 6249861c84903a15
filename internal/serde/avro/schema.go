// Package avro decodes Avro's binary encoding by the writer's schema.
package avro

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/avro"

	"github.com/rekap/rekap/internal/serde"
)

// Schema is a compiled schema.
type Schema struct{ root *node }

// node is one type of a schema. A named type has one node, wherever it is used.
type node struct {
	encoding encoding
	// as is the type of its values. Of a union it is that of its null.
	as *serde.Type
	// parts are a record's fields, a union's branches, or the items of an array or a map.
	parts   []*node
	symbols []string
	size    int
}

type encoding uint8

const (
	nullEncoding encoding = iota
	booleanEncoding
	longEncoding
	floatEncoding
	doubleEncoding
	bytesEncoding
	stringEncoding
	enumEncoding
	fixedEncoding
	recordEncoding
	arrayEncoding
	mapEncoding
	unionEncoding
)

var types = map[string]struct {
	encoding
	plain string
}{
	"boolean": {booleanEncoding, serde.PlainBoolean}, "int": {longEncoding, serde.PlainInt32}, "long": {longEncoding, serde.PlainInt64},
	"float": {floatEncoding, serde.PlainFloat}, "double": {doubleEncoding, serde.PlainDouble},
	"bytes": {bytesEncoding, serde.PlainBytes}, "string": {stringEncoding, serde.PlainString},
	"enum": {enumEncoding, serde.PlainString}, "fixed": {fixedEncoding, serde.PlainBytes},
	"record": {recordEncoding, serde.PlainStruct}, "error": {recordEncoding, serde.PlainStruct},
	"array": {arrayEncoding, serde.PlainArray}, "map": {mapEncoding, serde.PlainMap},
}

// Compile takes the schemas that the last one refers to before it, each after those that it refers to in turn.
func Compile(texts []string) (*Schema, error) {
	var cache avro.SchemaCache
	c, compiled := compiler{named: map[string]*node{}}, new(Schema)
	for _, text := range texts {
		// Debezium names records after tables, whose names need not be Avro's.
		parsed, err := cache.Parse(text, avro.WithLaxNames(nil))
		if err != nil {
			return nil, err
		}
		compiled.root = c.compile(parsed.Root(), "")
	}
	return compiled, c.err
}

type compiler struct {
	named map[string]*node
	err   error
}

func (c *compiler) compile(s *avro.SchemaNode, namespace string) *node {
	known, isDefined := types[s.Type]
	switch {
	case s.Type == "null":
		return &node{}
	case s.Type == "union":
		return c.union(s, namespace)
	case !isDefined:
		return c.find(s.Type, namespace)
	}
	n := &node{encoding: known.encoding, as: typeOf(s, known.plain), symbols: s.Symbols, size: s.Size}
	if n.encoding == recordEncoding || n.encoding == enumEncoding || n.encoding == fixedEncoding {
		name := fullName(s.Name, s.Namespace)
		c.named[name], namespace = n, name[:max(0, strings.LastIndex(name, "."))]
		if n.encoding == recordEncoding {
			n.as.Name = cmp.Or(n.as.Name, name)
		}
	}
	switch n.encoding {
	case recordEncoding:
		for i := range s.Fields {
			field := withDefault(c.compile(&s.Fields[i].Type, namespace), s.Fields[i].Default)
			n.parts, n.as.Members = append(n.parts, field), append(n.as.Members, serde.Member{Name: s.Fields[i].Name, Type: field.as})
		}
	case arrayEncoding, mapEncoding:
		n.parts = []*node{c.compile(cmp.Or(s.Items, s.Values), namespace)}
		n.as.Items = n.parts[0].as
	default:
	}
	return n
}

func fullName(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return name
	}
	return namespace + "." + name
}

func (c *compiler) find(name, namespace string) *node {
	found := cmp.Or(c.named[fullName(name, namespace)], c.named[strings.TrimPrefix(name, ".")])
	if found == nil {
		c.err = fmt.Errorf("the type %.100q is not defined", name)
		return &node{}
	}
	return found
}

// union gives a null the type of the other branch, if there is just one.
func (c *compiler) union(s *avro.SchemaNode, namespace string) *node {
	n, others := &node{encoding: unionEncoding}, 0
	for i := range s.Branches {
		branch := c.compile(&s.Branches[i], namespace)
		if n.parts = append(n.parts, branch); branch.encoding != nullEncoding {
			n.as, others = branch.as, others+1
		}
	}
	if others > 1 {
		n.as = nil
	}
	return n
}

// typeOf prefers the names that Kafka Connect's converter leaves in a schema. As Avro says, an unknown logicalType counts as none.
func typeOf(s *avro.SchemaNode, plain string) *serde.Type {
	t := &serde.Type{Plain: plain, Parameters: map[string]string{}}
	parameters, _ := s.Props["connect.parameters"].(map[string]any)
	for name, value := range parameters {
		t.Parameters[name] = fmt.Sprint(value)
	}
	switch name, _ := s.Props["connect.name"].(string); {
	case s.LogicalType == "decimal" && plain == serde.PlainBytes:
		t.Name, t.Parameters["scale"] = serde.DecimalType, strconv.Itoa(s.Scale)
	case serde.IsConnectName(name):
		t.Name = name
	case serde.IsLogicalType(serde.AvroPrefix + s.LogicalType):
		t.Name = serde.AvroPrefix + s.LogicalType
	}
	return t
}

// withDefault is for a scalar that may be null. A writer has put every other default into the record itself.
func withDefault(field *node, value any) *node {
	if field.encoding != unionEncoding || field.as == nil {
		return field
	}
	written := serde.Value{Shape: serde.NumberShape, Text: fmt.Sprint(value)}
	switch value := value.(type) {
	case bool:
		written.Shape = serde.BooleanShape
	case string:
		written.Shape = serde.StringShape
	case []byte:
		written = serde.Value{Shape: serde.BytesShape, Text: string(value)}
	case int32, int64, float32, float64:
	default:
		return field
	}
	field.as = new(*field.as)
	field.as.Default = &written
	return field
}
