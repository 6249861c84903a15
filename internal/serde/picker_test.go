package serde

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

var pickedPaths = []FieldPath{{"a"}, {"b", "c"}, {"b"}, {"l", "1"}}

func pick(text string) (string, error) {
	fields := make([]Field, len(pickedPaths))
	err := NewPicker(nil, pickedPaths).Pick(text, fields)
	var shown []string
	for _, f := range fields {
		shown = append(shown, map[bool]string{true: "null", false: f.Text}[f.Null])
	}
	return strings.Join(shown, "|"), err
}

var pickerSamples = map[string]string{
	`  {"a" : "\u00fc\n", "b":{"c":-1.5e3}, "l":[1,[true]], "z":{"a":1}}  `: "ü\n|-1.5e3|{\"c\":-1.5e3}|[true]",
	`{"\u0061":false,"b":null,"l":{"1":0}}`:                                 "false|null|null|0",
	`{"schema":null,"payload":{"a":1}}`:                                     "1|null|null|null",
	`{"schema":{"type":"struct","fields":[{"field":"a","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}}]},` +
		`"payload":{"a":"B88="}}`: "19.99|null|null|null",
}

func TestPicking(t *testing.T) {
	for text, want := range pickerSamples {
		if got, err := pick(text); got != want || err != nil {
			t.Errorf("%s: got %q, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		`{"a":1,"a":2}`: "twice", `{"a":"\ud800"}`: "", "{\"a\":\"\xff\"}": "", `{"a":1} x`: "not JSON", `[1]`: "not a JSON object", ``: "not JSON",
		"\x00\x00\x00\x00\x01abc": "Schema Registry", `{"z":` + strings.Repeat("[", 100_000): "deep",
	} {
		if _, err := pick(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

// agreeWithLibraries allows only for what the picker need not look at: the names and the Unicode of other fields.
func agreeWithLibraries(text string) error {
	fields := make([]Field, len(pickedPaths))
	err := NewPicker(nil, pickedPaths).Pick(text, fields)
	switch isObject := gjson.Parse(text).IsObject(); {
	case err == nil && (!json.Valid([]byte(text)) || !isObject):
		return errors.New("it was taken, though it is no JSON object")
	case !jsontext.Value(text).IsValid() || !isObject || strings.Contains(text, "payload") || len(text) > maxScanDepth:
		return nil
	case err != nil:
		return err
	}
	for i, path := range pickedPaths {
		if want := JSONField(gjson.Get(text, strings.Join(path, "."))); fields[i] != want && (!fields[i].Null || !want.Null) {
			return fmt.Errorf("%s is %+v, want %+v", path, fields[i], want)
		}
	}
	return nil
}

func TestDamagedTextIsJudgedAsTheLibrariesDo(t *testing.T) {
	const bytes = "{}[]\",:\\ \n0-+.eEuantrl1\x00\xc3"
	for sample := range pickerSamples {
		random := rand.New(rand.NewPCG(uint64(len(sample)), 1))
		for range 20_000 {
			text := sample
			for range 1 + random.IntN(2) {
				at, c := random.IntN(len(text)), random.IntN(len(bytes))
				text = text[:at] + bytes[c:c+random.IntN(2)] + text[at+random.IntN(2):]
			}
			if err := agreeWithLibraries(text); err != nil {
				t.Fatalf("%q: %v", text, err)
			}
		}
	}
}

func FuzzPick(f *testing.F) {
	for sample := range pickerSamples {
		f.Add(sample)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if err := agreeWithLibraries(text); err != nil {
			t.Fatal(err)
		}
	})
}
