package cli

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/testing/testenv"
)

func written(t *testing.T, format string, onTerminal bool, name string) string {
	t.Helper()
	var out strings.Builder
	w := newRowWriter(&out, format, column{name: "name"}, column{name: "number", numeric: true})
	w.onTerminal = onTerminal
	if err := w.write([][]string{{name, "-1.50"}}); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// The page's CSV is held to the same cells.
func TestNoCellOfCSVIsAFormula(t *testing.T) {
	content, err := os.ReadFile(testenv.Path("web/test/csv-cells.json"))
	var cells map[string]string
	testenv.Must(t, errors.Join(err, json.Unmarshal(content, &cells)))
	for name, cell := range cells {
		if got, want := written(t, "csv", false, name), "name,number\n"+cell+",-1.50\n"; got != want {
			t.Errorf("%q gave %q, want %q", name, got, want)
		}
	}
}

func TestNoFormatSteersATerminal(t *testing.T) {
	const name = "a\x1b[2J\u009b\x7f\r\a\u202e\u2066\u2028é"
	for _, format := range []string{"table", "csv", "json"} {
		text := written(t, format, true, name+"\x9b")
		if strings.ContainsAny(text, "\x1b\u009b\x7f\r\a\u202e\u2066\u2028") || !strings.Contains(text, "é\ufffd") {
			t.Errorf("%s: %q", format, text)
		}
	}
	if text := written(t, "csv", false, name); strings.ContainsAny(text, "\x1b\u009b\x7f\r\a") {
		t.Errorf("a pipe may end on a terminal, but got %q", text)
	}
	var row struct{ Name string }
	if err := json.Unmarshal([]byte(written(t, "json", true, name)), &row); err != nil || row.Name != name {
		t.Errorf("JSON gave back %q, %v", row.Name, err)
	}
}
