package expression

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/expr-lang/expr/ast"
	"github.com/tidwall/gjson"

	"github.com/rekap/rekap/internal/serde/decimal"
)

const functionNames = "abs, ceil, floor, round, float, len, lower, upper and trim"

var (
	numberFunctions = map[string]func(decimal.Number) decimal.Number{
		"abs": decimal.Number.Abs, "ceil": decimal.Number.Ceil, "floor": decimal.Number.Floor,
		"round": func(n decimal.Number) decimal.Number { return n.Round(0) },
		"float": func(n decimal.Number) decimal.Number { return n },
	}
	textFunctions = map[string]func(string) string{"lower": strings.ToLower, "upper": strings.ToUpper, "trim": strings.TrimSpace}
)

func (c *compiler) call(name string, arguments []ast.Node) operand {
	ofNumber, ofText, suffix := numberFunctions[name], textFunctions[name], ""
	if name == "round" && len(arguments) == 2 {
		decimals, ok := arguments[1].(*ast.IntegerNode)
		if !ok || decimals.Value > decimal.Decimals {
			return c.fail("must round to a fixed number of decimals, from 0 to %d", decimal.Decimals)
		}
		ofNumber = func(n decimal.Number) decimal.Number { return n.Round(decimals.Value) }
		arguments, suffix = arguments[:1], fmt.Sprint(", ", decimals.Value)
	}
	switch {
	case ofNumber == nil && ofText == nil && name != "len":
		return c.fail("calls %.40s, and the functions are %s", name, functionNames)
	case len(arguments) != 1:
		return c.fail("must give %s one value", name)
	}
	var argument, result operand
	switch {
	case ofNumber != nil:
		argument = c.compileAs(arguments[0], Number)
		result = operand{typ: Number, eval: func(env *Env) Value {
			if n, ok := env.toNumber(&argument, argument.eval(env)); ok {
				return number(ofNumber(n))
			}
			return Value{}
		}}
	case ofText != nil:
		argument = c.compile(arguments[0], Text)
		result = operand{typ: Text, eval: func(env *Env) Value {
			if v := env.scalar(&argument); v.Type != Null {
				return text(ofText(v.String()))
			}
			return Value{}
		}}
	default:
		argument = c.compile(arguments[0], Any)
		result = operand{typ: Number, eval: func(env *Env) Value { return length(argument.eval(env)) }}
	}
	result.text = name + "(" + argument.text + suffix + ")"
	return result
}

// length counts the characters of a text, or the members of an array or an object.
func length(v Value) Value {
	switch v.Type {
	case Null:
		return v
	case Nested:
		var members int64
		for range gjson.Parse(v.text).ForEach {
			members++
		}
		return number(decimal.Int(members))
	default:
		return number(decimal.Int(int64(utf8.RuneCountInString(v.String()))))
	}
}
