package cli

import (
	"encoding/csv"
	"encoding/json"
	"strings"
	"testing"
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

func TestNoCellOfCSVIsAFormula(t *testing.T) {
	for name, want := range map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@a": "'@a", "  =1": "'  =1", "\t=1": "'\t=1", "\n=1": "'\n=1", "\r=1": `\r=1`, "＝1": "'＝1",
		"a;=1+1; @b": "a;'=1+1;' @b", "a=1": "a=1", "a;b-1;": "a;b-1;", "": "", "a,\"b\u202e": "a,\"b\u202e",
	} {
		rows, err := csv.NewReader(strings.NewReader(written(t, "csv", false, name))).ReadAll()
		if err != nil || rows[1][0] != want || rows[1][1] != "-1.50" {
			t.Errorf("%q gave %q, %v; want %q", name, rows, err, want)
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
