package app

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/rekap/rekap/internal/testing/testenv"
)

// Between them, the good files have every key of the schemas.
var (
	goodFiles = []string{
		`{name: a, in: {topic: t, time: at, time_format: '%d/%m/%Y', time_zone: UTC, id: id, where: n > 0, compacted: true, debezium: false}, group_by: {a: a.b},
		  window: 1h, advance: 10m, time_zone: Asia/Jakarta, horizon: 36h30m, grace: 0s, late: set-aside, emit: final, out: {topic: o},
		  measures: {n: count(), slow: p99.9(a * b)}}`,
		`{name: a, in: {topic: t}, group_by: {}, session: 1.5s, measures: {n: count()}}`,
		`{name: j, kind: stream-stream, type: left, before: 1s, after: 2s, grace: 1m, idle: 1m, unmatched: u, repartition: true, out: {topic: o, format: json},
		  left: {topic: l, key: a, time: at, time_format: '%Y-%m-%d', time_zone: UTC}, right: {topic: r}}`,
		`{name: j, kind: stream-table, preload: true, left: {topic: l}, right: {topic: r}, out: {topic: o}}`,
		`{name: j, kind: table-table, left: {topic: l}, right: {topic: r, versioned: 1h, debezium: true}, out: {topic: o}}`,
	}
	badFiles = []string{
		`{name: a, in: {topic: t}}`,
		`{name: a, in: {topic: t}, measures: {}}`,
		`{name: a, in: {topic: t}, measures: {n: avg(a)}}`,
		`{name: a, in: {topic: t, tme: at}, measures: {n: count()}}`,
		`{name: a b, in: {topic: t}, measures: {n: count()}}`,
		`{name: a, in: {topic: t}, window: 60, measures: {n: count()}}`,
		`{name: a, in: {topic: t}, window: 1h, session: 1h, measures: {n: count()}}`,
		`{name: a, in: {topic: t}, advance: 1h, measures: {n: count()}}`,
		`{name: a, in: {topic: t}, window: 1h, emit: last, measures: {n: count()}}`,
		`{name: j, kind: stream, window: 1s, left: {topic: l}, right: {topic: r}, out: {topic: o}}`,
		`{name: j, kind: stream-table, left: {topic: l}, out: {topic: o}}`,
		`{name: j, kind: stream-table, windw: 1s, left: {topic: l}, right: {topic: r}, out: {topic: o}}`,
	}
)

func schemaOf(text string) string {
	if strings.Contains(text, "kind:") {
		return testenv.Path("docs/schemas/join.schema.json")
	}
	return testenv.Path("docs/schemas/summary.schema.json")
}

func validate(t *testing.T, text string) error {
	schema, err := jsonschema.NewCompiler().Compile(schemaOf(text))
	testenv.Must(t, err)
	converted, err := yaml.YAMLToJSON([]byte(text))
	testenv.Must(t, err)
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(converted))
	testenv.Must(t, err)
	return schema.Validate(document)
}

func goodAndExampleFiles(t *testing.T) []string {
	paths, err := filepath.Glob(testenv.Path("examples/*/*.yaml"))
	testenv.Must(t, err)
	texts := slices.Clone(goodFiles)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		testenv.Must(t, err)
		texts = append(texts, string(text))
	}
	return texts
}

func TestTheSchemasAgreeWithRekap(t *testing.T) {
	for isGood, texts := range map[bool][]string{true: goodAndExampleFiles(t), false: badFiles} {
		for _, text := range texts {
			text = strings.ReplaceAll(text, "\t", "")
			_, refusal := readJobs(t, text)
			if invalid := validate(t, text); (refusal == nil) != isGood || (invalid == nil) != isGood {
				t.Errorf("%s\nrekap: %v\nthe schema: %v", text, refusal, invalid)
			}
		}
	}
}

type schemaNode struct {
	Properties  map[string]schemaNode
	Definitions map[string]schemaNode
}

func (n schemaNode) keys() (keys []string) {
	for key, child := range n.Properties {
		keys = append(append(keys, key), child.keys()...)
	}
	for _, child := range n.Definitions {
		keys = append(keys, child.keys()...)
	}
	return keys
}

func TestRekapTakesEveryKeyOfTheSchemas(t *testing.T) {
	texts := map[string]string{}
	for _, text := range goodAndExampleFiles(t) {
		texts[schemaOf(text)] += text
	}
	for path, text := range texts {
		var schema schemaNode
		data, err := os.ReadFile(path)
		testenv.Must(t, errors.Join(err, json.Unmarshal(data, &schema)))
		for _, key := range schema.keys() {
			if !regexp.MustCompile(`\b` + key + `:`).MatchString(text) {
				t.Errorf("no good file has the key %s of %s", key, filepath.Base(path))
			}
		}
	}
}
