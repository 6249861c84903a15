package connect

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/rekap/rekap/internal/settings"
)

const saved = `{"name": "n", "config": {
	"connector.class": "C", "tasks.max": "1", "auto.create": "true", "topics": "a,é"}}`

func TestFilesAreReadAsPeopleSaveThem(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(saved)
	want := Config{"name": "n", "connector.class": "C", "tasks.max": "1", "auto.create": "true", "topics": "a,é"}
	for _, text := range []string{
		saved, utf16, "\ufeff" + strings.ReplaceAll(saved, "\n", "\r\n") + "\r\n",
		`{"name": "n", "connector.class": "C", "tasks.max": 1, "auto.create": true, "topics": ["a", "é"]}`,
		strings.TrimSuffix(saved, "}") + `, "tasks": [], "type": "sink"}`,
	} {
		if c, err := read(strings.NewReader(text), "file"); err != nil || c.Name != "n" || !maps.Equal(c.Config, want) {
			t.Errorf("%q gives %v, %v", text, c, err)
		}
	}
	if c, err := read(strings.NewReader(`{"connector.class": "C", "x": null}`), "file"); err != nil || c.Name != "file" || c.Config.Read(func(*settings.Section) {}) != nil {
		t.Errorf("without a name: %v, %v", c, err)
	}
}

func TestFaultsAreNamedWithoutQuotingValues(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "line 1",
		"name=n\nconnector.class=C":            "not valid JSON",
		"{\n\"password\": \"hunter2\\q\"}":     "line 2",
		"{\"topics\": 1,\n\"topics\": 2}":      "line 2 sets topics a second time",
		`["hunter2"]`:                          "not a JSON object",
		`{"config": "hunter2"}`:                "config must be",
		`{"config": {}, "topics": "t"}`:        "topics: not supported beside",
		`{"name": "a", "config": {"name": 1}}`: "two names",
		`{"name": "../a"}`:                     "name:",
		`{}`:                                   "connector.class",
		`{"x": {"y": "hunter2"}}`:              "x: write its value",
		"{\"x\": \"\xe9\"}":                    "UTF-8",
		strings.Repeat(" ", 1<<17):             "64 KiB",

		`{"connector.class": "C", "x": "${file:hunter2:y}"}`: "x: config providers",
	} {
		_, err := read(strings.NewReader(text), "file")
		if message := fmt.Sprint(err); !strings.Contains(message, want) || strings.Contains(message, "hunter2") {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(saved)
	f.Add("\xff\xfe{\x00}")
	f.Add(`{"config": null, "name": [null]}`)
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := read(strings.NewReader(text), ""); err == nil && (c.Name == "" || c.Class() == "") {
			t.Errorf("accepted %v", c)
		}
	})
}
