package connect

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/rekap/rekap/internal/settings"
	"github.com/rekap/rekap/internal/testing/testenv"
)

const saved = `{"name": "n", "config": {
	"connector.class": "C", "tasks.max": "1", "auto.create": "true", "topics": "a,é"}}`

func readNamed(text, defaultName string) (Connector, error) {
	c, err := readJSON(strings.NewReader(text))
	if err == nil {
		err = c.complete(defaultName)
	}
	return c, err
}

// resolved returns a setting as a plugin gets it, or the errors.
func resolved(c Connector, key string) (value string) {
	if _, err := c.Read(func(s *settings.Section) { value = s.Text(key) }, Unread{}); err != nil {
		return err.Error()
	}
	return value
}

func save(t *testing.T, dir, name, text string) string {
	path := filepath.Join(dir, name)
	testenv.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestAPropertiesFileIsReadAsJavaDoes(t *testing.T) {
	const text = "# a sink\n! too\nconnector.class = C\ntopics: a,\\\n    \\u00e9\ntable ${topic}\nempty=\n"
	utf16, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)
	want := Config{"name": "sink", "connector.class": "C", "topics": "a,é", "table": "${topic}", "empty": ""}
	for _, text := range []string{text, utf16, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), strings.TrimSpace(text)} {
		if c, err := ReadFile(save(t, t.TempDir(), "sink.properties", text)); err != nil || !maps.Equal(c.Config, want) {
			t.Errorf("%q gives %q, %v", text, c.Config, err)
		}
	}
}

func TestConfigProvidersReadOnlyWhatIsAllowed(t *testing.T) {
	dir := t.TempDir()
	inside, outside := save(t, dir, "db", "password=hunter2"), save(t, t.TempDir(), "db", "password=hunter2")
	testenv.Must(t, os.Symlink(outside, filepath.Join(dir, "link")))
	t.Setenv("DB_USER", "shop")
	t.Setenv("OTHER", "hunter2")
	allowed := Providers{Dir: dir, Env: regexp.MustCompile(`^DB_`)}
	for _, c := range []struct {
		Connector
		value, want string
	}{
		{Connector{}, "${env:DB_USER}:${file:" + outside + ":password}@${topic}", "shop:hunter2@${topic}"},
		{Connector{}, "${file:" + inside + ":user}", `has no key "user"`},
		{Connector{}, "${env:DB_NONE}", "is not set"},
		{Connector{}, "${vault:a:b}", `"vault" is not supported`},
		{Connector{Remote: true}, "${env:DB_USER}", "--config-env"},
		{Connector{Remote: true}, "${file:" + inside + ":password}", "--config-dir"},
		{Connector{Remote: true, Providers: allowed}, "${env:DB_USER}:${file:" + inside + ":password}", "shop:hunter2"},
		{Connector{Remote: true, Providers: allowed}, "${env:OTHER}", "--config-env"},
		{Connector{Remote: true, Providers: allowed}, "${file:" + outside + ":password}", "--config-dir"},
		{Connector{Remote: true, Providers: allowed}, "${file:" + dir + "/link:password}", "escapes"},
	} {
		c.Config = Config{"x": c.value}
		if got := resolved(c.Connector, "x"); !strings.Contains(got, c.want) {
			t.Errorf("%s gives %q, want %q", c.value, got, c.want)
		}
	}
	_, err := Connector{Config: Config{"x": "${env:OTHER}"}}.Read(func(s *settings.Section) { s.Flag("x") }, Unread{})
	if message := fmt.Sprint(err); !strings.Contains(message, `x is "${env:OTHER}"`) {
		t.Error(message)
	}
}

func TestFilesAreReadAsPeopleSaveThem(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(saved)
	want := Config{"name": "n", "connector.class": "C", "tasks.max": "1", "auto.create": "true", "topics": "a,é"}
	for _, text := range []string{
		saved, utf16, "\ufeff" + strings.ReplaceAll(saved, "\n", "\r\n") + "\r\n",
		`{"name": "n", "connector.class": "C", "tasks.max": 1, "auto.create": true, "topics": ["a", "é"]}`,
		strings.TrimSuffix(saved, "}") + `, "tasks": [], "type": "sink"}`,
	} {
		if c, err := readNamed(text, "file"); err != nil || c.Name != "n" || !maps.Equal(c.Config, want) {
			t.Errorf("%q gives %v, %v", text, c, err)
		}
	}
	if c, err := readNamed(`{"connector.class": "C", "x": null}`, "file"); err != nil || c.Name != "file" || resolved(c, "y") != "" {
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
	} {
		_, err := readNamed(text, "file")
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
		if c, err := readNamed(text, ""); err == nil && (c.Name == "" || c.Class() == "") {
			t.Errorf("accepted %v", c)
		}
	})
}
