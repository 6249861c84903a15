// Package expression evaluates a small subset of expr-lang/expr's syntax on a record's fields, in exact decimals and with
// the nulls of SQL. An expression has no clock and no I/O.
package expression

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"

	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/serde/decimal"
)

// The limits of an expression, and of the fields that one job reads.
const (
	MaxDepth  = 32
	MaxBytes  = 4096
	MaxFields = 128
)

// Schema lists the fields that a job's expressions read. An Env has their values in this order.
type Schema struct {
	Paths   []serde.FieldPath
	UsesKey bool
	// mentions are by slot.
	mentions []int
}

// IsReadOnce reports whether a field stands in only one place of all the expressions.
func (s *Schema) IsReadOnce(slot int) bool { return s.mentions[slot] == 1 }

func (s *Schema) slot(path serde.FieldPath) (int, error) {
	slot := slices.IndexFunc(s.Paths, func(known serde.FieldPath) bool { return slices.Equal(known, path) })
	switch {
	case slot >= 0:
		s.mentions[slot]++
		return slot, nil
	case len(s.Paths) == MaxFields:
		return 0, fmt.Errorf("makes the job read over %d fields", MaxFields)
	}
	s.Paths, s.mentions = append(s.Paths, path), append(s.mentions, 1)
	return len(s.Paths) - 1, nil
}

// Expression is safe for concurrent use.
type Expression struct {
	operand
	// Slots are those of the fields that it reads.
	Slots []int
}

// String is the same for expressions that differ only in spaces, quotes and brackets.
func (e *Expression) String() string {
	if strings.HasPrefix(e.text, "(") {
		return e.text[1 : len(e.text)-1]
	}
	return e.text
}

// Type is what every value is, or Any if that depends on the record.
func (e *Expression) Type() Type { return e.typ }

// Field returns the expression that is just one field.
func (s *Schema) Field(path serde.FieldPath) (*Expression, error) {
	c := &compiler{schema: s}
	field := c.field(path)
	return &Expression{field, c.slots}, c.err
}

// A path may have an index after a dot, which expr's syntax lacks. And its name may be one of expr's operators.
var plainPath = regexp.MustCompile(`^(?:\$\.)?([\pL_][\pL\pN_]*(?:\.[\pL\pN_]+)*)$`)

// Compile returns an error that completes a sentence about the expression.
func (s *Schema) Compile(source string, want Type) (*Expression, error) {
	source = strings.TrimSpace(source)
	if len(source) > MaxBytes {
		return nil, fmt.Errorf("has over %d bytes", MaxBytes)
	}
	if path := plainPath.FindStringSubmatch(source); path != nil && !slices.Contains([]string{"true", "false", "nil", "null"}, source) {
		return s.Field(strings.Split(path[1], "."))
	}
	tree, err := parser.Parse(source)
	if err != nil {
		return nil, explainSyntax(source, err)
	}
	c := &compiler{schema: s, source: []rune(source)}
	compiled := c.compileAs(tree.Node, want)
	return &Expression{compiled, c.slots}, c.err
}

var (
	singleEquals = regexp.MustCompile(`[^=!<>]=[^=]|<>`)
	sqlWords     = regexp.MustCompile(`\b(AND|OR|NOT|LIKE|(?i:is\s+(not\s+)?null))\b`)
	twoWords     = regexp.MustCompile(`^\pL+( \pL+)+$`)
)

func explainSyntax(source string, err error) error {
	message := err.Error()
	if located, ok := errors.AsType[*file.Error](err); ok {
		message = fmt.Sprintf("%s at character %d", located.Message, located.From+1)
	}
	switch {
	case singleEquals.MatchString(source):
		message += "; compare with == and !="
	case sqlWords.MatchString(source):
		message += "; write &&, ||, !, contains, and x == nil"
	case twoWords.MatchString(source):
		message += fmt.Sprintf("; a name with spaces is written $env[%q]", source)
	}
	return fmt.Errorf("is not an expression: %s", message)
}

// operand is a compiled part of an expression.
type operand struct {
	eval func(*Env) Value
	typ  Type
	text string
	// isLiteral operands need no Env.
	isLiteral bool
}

// compiler keeps its first error, and goes on with nulls.
type compiler struct {
	schema *Schema
	source []rune
	slots  []int
	depth  int
	err    error
}

func (c *compiler) fail(format string, args ...any) operand {
	if c.err == nil {
		c.err = fmt.Errorf(format, args...)
	}
	return null
}

var null = literal(Value{}, "nil")

func literal(v Value, text string) operand {
	return operand{eval: func(*Env) Value { return v }, typ: v.Type, text: text, isLiteral: true}
}

// compileAs refuses what can never be of the wanted type.
func (c *compiler) compileAs(node ast.Node, want Type) operand {
	o := c.compile(node, want)
	if o.isLiteral && want == Number {
		if _, isNumber := o.eval(nil).asNumber(); isNumber {
			return o
		}
	}
	if want != Any && want != Text && o.typ != Any && o.typ != want && (o.typ != Text || o.isLiteral) {
		return c.fail("has %s, which is %s, where %s is needed", o.text, o.typ, want)
	}
	return o
}

// compile is told what is wanted only so that ?? can pass over an NA.
func (c *compiler) compile(node ast.Node, want Type) operand {
	c.depth++
	defer func() { c.depth-- }()
	if c.depth > MaxDepth {
		return c.fail("is nested over %d deep; for many alternatives, write x in [a, b, …]", MaxDepth)
	}
	switch n := node.(type) {
	case *ast.NilNode:
		return null
	case *ast.BoolNode:
		return literal(truth(n.Value), strconv.FormatBool(n.Value))
	case *ast.StringNode:
		return literal(text(n.Value), strconv.Quote(n.Value))
	case *ast.IntegerNode:
		return numberLiteral(decimal.Int(int64(n.Value)))
	case *ast.FloatNode: // its value has lost digits
		written := strings.ReplaceAll(string(c.source[n.Location().From:n.Location().To]), "_", "")
		if number, ok := decimal.Parse(written); ok {
			return numberLiteral(number)
		}
	case *ast.IdentifierNode, *ast.MemberNode, *ast.ChainNode:
		return c.name(node)
	case *ast.UnaryNode:
		return c.unary(n)
	case *ast.BinaryNode:
		return c.binary(n, want)
	case *ast.ConditionalNode:
		return c.conditional(n, want)
	case *ast.BuiltinNode:
		return c.call(n.Name, n.Arguments)
	case *ast.CallNode:
		return c.call(n.Callee.String(), n.Arguments)
	}
	return c.fail("has %.60s, which rekap's expressions lack", node)
}

func numberLiteral(n decimal.Number) operand { return literal(number(n), n.String()) }

func (c *compiler) name(node ast.Node) operand {
	switch path := c.pathOf(node); {
	case c.err != nil, len(path) == 1 && path[0] == "null":
		return null
	case len(path) == 1 && path[0] == serde.RecordKey:
		c.schema.UsesKey = true
		return operand{eval: func(env *Env) Value { return env.Key }, typ: Text, text: serde.RecordKey}
	case len(path) > 1 && (path[0] == "$env" || path[0] == "$"):
		return c.field(path[1:])
	default:
		return c.field(path)
	}
}

func (c *compiler) pathOf(node ast.Node) serde.FieldPath {
	switch n := node.(type) {
	case *ast.IdentifierNode:
		return serde.FieldPath{n.Value}
	case *ast.ChainNode: // every member is optional anyway
		return c.pathOf(n.Node)
	case *ast.MemberNode:
		switch property := n.Property.(type) {
		case *ast.StringNode:
			return append(c.pathOf(n.Node), property.Value)
		case *ast.IntegerNode:
			return append(c.pathOf(n.Node), strconv.Itoa(property.Value))
		}
	}
	c.fail(`has %.60s; a path takes only fixed names and indexes, as in a.b, a["b c"] or a[0]`, node)
	return nil
}

func (c *compiler) field(path serde.FieldPath) operand {
	slot, err := c.schema.slot(path)
	if err != nil {
		return c.fail("%w", err)
	}
	if !slices.Contains(c.slots, slot) {
		c.slots = append(c.slots, slot)
	}
	return operand{eval: func(env *Env) Value { return FieldValue(&env.Fields[slot]) }, text: path.String()}
}
