package spec

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const plain = `name: 007
kind: stream-stream
type: left
left:  {topic: j-don, time: $.at}
right:
  topic: j-tt # payments
out:   {topic: j-out, format: json}
window: 5s
`

func TestAFileAsPeopleSaveIt(t *testing.T) {
	want := Join{
		Name: "007", Kind: StreamStream, Type: LeftJoin, Inputs: [2]Input{{Topic: "j-don", TimeField: "at"}, {Topic: "j-tt"}},
		Window: Window{5 * time.Second, 5 * time.Second, time.Minute}, OutTopic: "j-out", JSON: true,
	}
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	for _, text := range []string{
		plain, "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"), wide, "---\n# a join\n" + plain + "\n\n",
		strings.ReplaceAll(plain, " ", "\u00a0"), strings.NewReplacer("5s", `"5 s"`, "type: left", "type: LEFT").Replace(plain),
	} {
		if got, err := (File{}).Parse([]byte(text)); err != nil || *got != want {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestUnknownAndContradictoryKeysAreRefusedByName(t *testing.T) {
	for yaml, want := range map[string]string{
		"kind: stream-stream; windw: 5s":                                             "line 2: windw is not a known key (did you mean window?)",
		"kind: table-table; left: {topic: l, clock: at}":                             "left.clock is not a known key",
		"kind: table-table; left: l":                                                 "line 2: left needs keys and values, such as {topic:",
		"kind: table-table; kind: table-table":                                       `"kind"`,
		"kind: stream":                                                               "must be one of stream-stream,",
		"type: left":                                                                 "kind is missing",
		"kind: [a]":                                                                  "kind needs one plain value",
		"kind: table-table; name: a/b":                                               "name is wrong",
		"kind: stream-stream":                                                        "window is missing",
		"kind: stream-stream; window: 5":                                             "window is wrong",
		"kind: stream-stream; window: 0s; grace: 0s":                                 "no record would be kept",
		"kind: stream-stream; window: 1us":                                           "whole milliseconds",
		"kind: stream-stream; window: 5s; after: 1s":                                 "after contradicts window",
		"kind: stream-stream; window: 5s; idle: 1s":                                  "idle would release nothing",
		"kind: stream-stream; window: 5s; preload: true":                             "preload is for stream-table",
		"kind: stream-stream; window: 5s; unmatched: out":                            "unmatched needs a topic of its own",
		"kind: table-table; left: {topic: l, time_zone: UTC}":                        "left.time_zone needs left.time",
		"kind: table-table; left: {topic: l, time: t, time_zone: Mars}":              "is not a time zone",
		"kind: table-table; left: {topic: l, time: t, time_zone: Local}":             "would differ",
		"kind: table-table; left: {topic: l, time: t, time_format: '%T'}":            "left.time_format must give the year",
		"kind: table-table; left: {topic: l, time: t, time_format: '%F'}":            "need left.time_zone",
		"kind: stream-table; window: 5s":                                             "window is for stream-stream",
		"kind: stream-table; type: outer":                                            "type cannot be outer",
		"kind: stream-table; grace: 1s":                                              "grace needs",
		"kind: stream-table; grace: 1h; right: {topic: r, versioned: 1h}":            "grace must be shorter",
		"kind: stream-table; preload: true; right: {topic: r, versioned: 1h}":        "preload contradicts right.versioned",
		"kind: stream-table; left: {topic: l, versioned: 1h}":                        "left.versioned is for tables",
		"kind: stream-table; repartition: false; left: {topic: l, key: id}":          "repartition cannot be false",
		"kind: stream-table; left: {topic: l, key: a..b}":                            "left.key is",
		"kind: stream-global; right: {topic: r, versioned: 1h}":                      "right.versioned does not apply",
		"kind: stream-global; repartition: true":                                     "repartition does not apply",
		"kind: table-table; unmatched: u":                                            "unmatched does not apply",
		"kind: table-table; out: {topic: r}":                                         "out.topic is also an input",
		"kind: table-table; name: a; left: x; right: x; out: x; ---; kind: whatever": "2 jobs",
	} {
		yaml = strings.ReplaceAll(yaml, "; ", "\n")
		for _, line := range []string{"name: j", "left: {topic: l}", "right: {topic: r}", "out: {topic: out}"} {
			if key, _, _ := strings.Cut(line, " "); !strings.Contains(yaml, "\n"+key) {
				yaml += "\n" + line
			}
		}
		if _, err := (File{}).Parse([]byte(yaml)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", yaml, err, want)
		}
	}
}

func TestFormatsWithoutAZoneMeetOnlyEachOther(t *testing.T) {
	const file = "{name: j, out: {topic: o}, left: {topic: l, time: t, time_format: '%F %T'}, right: {topic: r, time: t, time_format: '%d.%m.%Y'"
	for rest, accepted := range map[string]bool{
		"}, kind: stream-stream, window: 1s}":                       true,
		"}, kind: stream-stream, window: 1s, type: left, idle: 1s}": false,
		", time_zone: UTC}, kind: stream-stream, window: 1s}":       false,
		", versioned: 1h}, kind: stream-table}":                     false,
	} {
		j, err := (File{}).Parse([]byte(file + rest))
		if accepted != (err == nil && j.Zoneless) || !accepted && !strings.Contains(fmt.Sprint(err), "left.time_zone") {
			t.Errorf("%s: got %+v, %v", rest, j, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{plain, "", "- a", "? [a]\n: b", "a: &x b\n<<: *x", "left:", "\tname: x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if j, err := (File{}).Parse([]byte(text)); err == nil && (j.Name == "" || j.OutTopic == "" || j.Kind == StreamStream && j.Retention() <= 0) {
			t.Errorf("accepted %+v", j)
		}
	})
}
