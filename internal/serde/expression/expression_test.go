package expression

import (
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/serde"
)

const record = `{"count":2,"price":"19.99","len":3,"none":null,"ok":true,"Order Date":"x","shop":{"id":7,"tags":["a","b"]},"word":"paid","version":"1.10","na":"NA"}`

func evaluate(source string) string {
	var schema Schema
	e, err := schema.Compile(source, Any)
	if err != nil {
		return "refused: " + err.Error()
	}
	env := Env{Fields: make([]serde.Field, len(schema.Paths)), Key: TextValue("k"), TakesNA: true}
	if err := serde.NewPicker(nil, schema.Paths).Pick(record, env.Fields); err != nil {
		return err.Error()
	}
	if v := e.Eval(&env); env.Err == nil {
		return v.Quoted()
	}
	return "invalid: " + env.Err.Error()
}

func TestValues(t *testing.T) {
	for source, want := range map[string]string{
		"count": "2", "len + count": "5", `$env["Order Date"]`: `"x"`, "shop.tags[1]": `"b"`, "shop.tags.0": `"a"`, "$.shop.id": "7", "$key": `"k"`,
		"0.1 + 0.2 == 0.3": "true", "price * count": "39.98", "1 / 3 * 3": "1", "-7 % 3": "-1", "12345678901234567.891 * 1000": "12345678901234567891",
		"round(2.5)": "3", "round(-1.005, 2)": "-1.01", "floor(-0.5)": "-1", "ceil(price)": "20", "abs(-count)": "2", "len(shop.tags)": "2", `upper(trim(" é "))`: `"É"`,

		"none + 1": "null", "missing.deeper > 1": "null", "none == none": "null", "none != 1": "null", "!none": "null", "none in [1]": "null",
		"none == nil": "true", "word != null": "true", "none && false": "false", "none || ok": "true", "none && ok": "null",
		`none ?? "other"`: `"other"`, "none > 1 ? 1 : 2": "2", "na + 1": "null", "na ?? 0": "0", `na ?? "x"`: `"NA"`,

		`shop.id == "7"`: "true", "price > 3": "true", `version == "1.1"`: "false", "version == 1.1": "true", "word == 1": "false", `word > "a"`: "true",
		`word in ["sent", "paid"]`: "true", `word not in ["paid"]`: "false", `word startsWith "pa"`: "true", `word matches "^p.*d$"`: "true",
		"count != 2 && word > 1": "false",

		"word * 2": `invalid: word is "paid", where a number is needed`, "1 / (count - 2)": "invalid: (count - 2) is 0, where a divisor other than 0 is needed",
		"word && ok": `invalid: word is "paid", where true or false is needed`, "shop == 1": "invalid: shop is {",

		`word = "paid"`: "compare with == and !=", "a IS NULL": "and x == nil", "Order Date": `$env["Order Date"]`, "now()": "calls now, and the functions are",
		`"a" + 1`: `refused: has "a", which is text, where a number is needed`, "2 ** 8": "the operator **", "shop[word]": "only fixed names", "a in b": "needs a list",
		`word matches "("`: "wrong pattern", "map(a, #)": "refused: ", "[1]": "refused: ",
		strings.Repeat("1 + ", MaxDepth) + "1": "nested over 32 deep", strings.Repeat("(", MaxBytes+1): "over 4096 bytes",
	} {
		got := evaluate(source)
		if isError := strings.HasPrefix(got, "refused") || strings.HasPrefix(got, "invalid"); got != want && (!isError || len(want) < 9 || !strings.Contains(got, want)) {
			t.Errorf("%.60s: got %s, want %s", source, got, want)
		}
	}
}

func TestASignedNumberThatIsNestedTooDeeplyIsRefused(t *testing.T) {
	for _, number := range []string{"+0", "-1"} {
		var schema Schema
		if _, err := schema.Compile(strings.Repeat("!", 31)+number, Any); err == nil {
			t.Errorf("%s was taken", number)
		}
	}
}

func FuzzCompile(f *testing.F) {
	for _, source := range []string{`price * count > 3.5 && word in ["a", 1] || !ok`, `shop?.tags[0] ?? lower($key)`, "1e400 % -0.0", `round(len, 9) matches "x"`} {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		var schema Schema
		if e, err := schema.Compile(source, Any); err == nil && evaluate(source) == "" {
			t.Errorf("%s has no value", e)
		}
	})
}
