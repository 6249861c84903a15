package expression

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/expr-lang/expr/ast"

	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/serde/decimal"
)

func (c *compiler) unary(n *ast.UnaryNode) operand {
	if n.Operator == "!" || n.Operator == "not" {
		return negate(c.compileAs(n.Node, Boolean))
	}
	o := arithmetic(n.Operator, numberLiteral(decimal.Int(0)), c.compileAs(n.Node, Number))
	if _, isInteger := n.Node.(*ast.IntegerNode); isInteger && c.err == nil { // one that is refused has no value
		return numberLiteral(*o.eval(nil).number)
	}
	return o
}

func negate(o operand) operand {
	return operand{typ: Boolean, text: "!" + o.text, eval: func(env *Env) Value {
		if holds, known := env.toTruth(&o, o.eval(env)); known {
			return truth(!holds)
		}
		return Value{}
	}}
}

func infix(operator string, left, right operand, typ Type, eval func(*Env) Value) operand {
	return operand{typ: typ, text: "(" + left.text + " " + operator + " " + right.text + ")", eval: eval}
}

func (c *compiler) binary(n *ast.BinaryNode, want Type) operand {
	both := func(want Type) (left, right operand) { return c.compileAs(n.Left, want), c.compileAs(n.Right, want) }
	switch n.Operator {
	case "&&", "and", "||", "or":
		left, right := both(Boolean)
		return logical(n.Operator == "||" || n.Operator == "or", left, right)
	case "+", "-", "*", "/", "%":
		left, right := both(Number)
		return arithmetic(n.Operator, left, right)
	case "<", "<=", ">", ">=":
		left, right := both(Any)
		return ordering(n.Operator, left, right)
	case "==":
		return equality(both(Any))
	case "!=":
		return negate(equality(both(Any)))
	case "??":
		left, right := both(want)
		return coalesce(left, right, want == Number || right.typ == Number)
	case "in":
		return c.membership(c.compile(n.Left, Any), n.Right)
	case "contains", "startsWith", "endsWith", "matches":
		left, right := both(Text)
		return c.search(n.Operator, left, right)
	default:
		return c.fail("has the operator %s, which rekap's expressions lack", n.Operator)
	}
}

// logical does not look at the right side once the left has decided, so the left can guard it.
func logical(isOr bool, left, right operand) operand {
	operator := map[bool]string{true: "||", false: "&&"}[isOr]
	return infix(operator, left, right, Boolean, func(env *Env) Value {
		first, firstKnown := env.toTruth(&left, left.eval(env))
		if firstKnown && first == isOr {
			return truth(isOr)
		}
		second, secondKnown := env.toTruth(&right, right.eval(env))
		if secondKnown && (second == isOr || firstKnown) {
			return truth(second)
		}
		return Value{}
	})
}

var calculations = map[string]func(a, b decimal.Number) decimal.Number{
	"+": decimal.Number.Add, "-": decimal.Number.Sub, "*": decimal.Number.Mul, "/": decimal.Number.Div, "%": decimal.Number.Mod,
}

func arithmetic(operator string, left, right operand) operand {
	calculate, divides := calculations[operator], operator == "/" || operator == "%"
	return infix(operator, left, right, Number, func(env *Env) Value {
		a, hasA := env.toNumber(&left, left.eval(env))
		b, hasB := env.toNumber(&right, right.eval(env))
		switch {
		case !hasA || !hasB:
			return Value{}
		case divides && b.Sign() == 0:
			env.refuse(&right, number(b), "a divisor other than 0")
			return Value{}
		default:
			return number(calculate(a, b))
		}
	})
}

// areNumerals reports whether two texts both read as numbers, as the cells of a file may.
func areNumerals(a, b Value) bool { return serde.IsJSONNumber(a.text) && serde.IsJSONNumber(b.text) }

func ordering(operator string, left, right operand) operand {
	holdsFor := [3]bool{operator[0] == '<', len(operator) == 2, operator[0] == '>'}
	return infix(operator, left, right, Boolean, func(env *Env) Value {
		a, b := env.scalar(&left), env.scalar(&right)
		switch {
		case a.Type == Null || b.Type == Null:
			return Value{}
		case a.Type == Number || b.Type == Number || areNumerals(a, b):
			x, hasX := env.toNumber(&left, a)
			y, hasY := env.toNumber(&right, b)
			if !hasX || !hasY {
				return Value{}
			}
			return truth(holdsFor[1+x.Cmp(y)])
		case env.isNA(a) && serde.IsJSONNumber(b.text), env.isNA(b) && serde.IsJSONNumber(a.text):
			return Value{}
		default:
			return truth(holdsFor[1+strings.Compare(a.text, b.text)])
		}
	})
}

// equality with nil is SQL's IS NULL.
func equality(left, right operand) operand {
	if left.text == null.text {
		left, right = right, left
	}
	return infix("==", left, right, Boolean, func(env *Env) Value {
		if right.isLiteral && right.typ == Null {
			return truth(left.eval(env).Type == Null)
		}
		return env.equal(env.scalar(&left), env.scalar(&right), left.isLiteral || right.isLiteral)
	})
}

// equal compares two texts as numbers only if neither is written in the expression: "1.10" there is a version, not a price.
func (env *Env) equal(a, b Value, hasLiteral bool) Value {
	switch {
	case a.Type == Null || b.Type == Null:
		return Value{}
	case a.Type == Number || b.Type == Number || !hasLiteral && areNumerals(a, b):
		if env.isNA(a) || env.isNA(b) {
			return Value{}
		}
		x, hasX := a.asNumber()
		y, hasY := b.asNumber()
		return truth(hasX && hasY && x.Cmp(y) == 0)
	case a.Type == Boolean || b.Type == Boolean:
		return truth(strings.EqualFold(a.text, b.text))
	default:
		return truth(a.text == b.text)
	}
}

func commonType(a, b operand) Type {
	switch {
	case a.typ == b.typ, b.text == null.text:
		return a.typ
	case a.text == null.text:
		return b.typ
	default:
		return Any
	}
}

func coalesce(left, right operand, needsNumber bool) operand {
	return infix("??", left, right, commonType(left, right), func(env *Env) Value {
		if v := left.eval(env); v.Type != Null && (!needsNumber || !env.isNA(v)) {
			return v
		}
		return right.eval(env)
	})
}

func (c *compiler) conditional(n *ast.ConditionalNode, want Type) operand {
	condition, then, otherwise := c.compileAs(n.Cond, Boolean), c.compileAs(n.Exp1, want), c.compileAs(n.Exp2, want)
	return operand{
		typ: commonType(then, otherwise), text: fmt.Sprintf("(%s ? %s : %s)", condition.text, then.text, otherwise.text),
		eval: func(env *Env) Value {
			if holds, _ := env.toTruth(&condition, condition.eval(env)); holds {
				return then.eval(env)
			}
			return otherwise.eval(env)
		},
	}
}

func (c *compiler) membership(left operand, right ast.Node) operand {
	array, isArray := right.(*ast.ArrayNode)
	if !isArray {
		return c.fail(`needs a list after in, such as ["paid", "sent"]`)
	}
	var items []operand
	var texts []string
	for _, node := range array.Nodes {
		item := c.compile(node, Any)
		if item.text == null.text {
			return c.fail("has nil in a list, which nothing equals; add || %s == nil", left.text)
		}
		items, texts = append(items, item), append(texts, item.text)
	}
	return infix("in", left, operand{text: "[" + strings.Join(texts, ", ") + "]"}, Boolean, func(env *Env) Value {
		v, result := env.scalar(&left), truth(false)
		for i := range items {
			if equal := env.equal(v, env.scalar(&items[i]), items[i].isLiteral); equal.text == "true" {
				return equal
			} else if equal.Type == Null {
				result = equal
			}
		}
		return result
	})
}

func (c *compiler) search(operator string, left, right operand) operand {
	finds := map[string]func(text, part string) bool{"contains": strings.Contains, "startsWith": strings.HasPrefix, "endsWith": strings.HasSuffix}[operator]
	if operator == "matches" {
		if !right.isLiteral {
			return c.fail("needs a pattern in quotes after matches")
		}
		pattern, err := regexp.Compile(right.eval(nil).String())
		if err != nil {
			return c.fail("has a wrong pattern: %w", err)
		}
		finds = func(text, _ string) bool { return pattern.MatchString(text) }
	}
	return infix(operator, left, right, Boolean, func(env *Env) Value {
		a, b := env.scalar(&left), env.scalar(&right)
		if a.Type == Null || b.Type == Null {
			return Value{}
		}
		return truth(finds(a.String(), b.String()))
	})
}
