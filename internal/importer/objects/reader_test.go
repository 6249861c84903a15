package objects

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"

	"github.com/rekap/rekap/internal/testing/testenv"
)

func read(t *testing.T, name, text string, options Options) (rows []Row, err error) {
	path := filepath.Join(t.TempDir(), name)
	testenv.Must(t, os.WriteFile(path, []byte(text), 0o600))
	if options.Encoding == nil {
		options.Encoding = encoding.Nop
	}
	r, err := Open(path, nil, options)
	if err != nil {
		return nil, err
	}
	return readRest(r)
}

func readRest(r *Reader) (rows []Row, err error) {
	defer r.Close()
	for {
		row, err := r.Next()
		if errors.Is(err, io.EOF) {
			return rows, nil
		} else if err != nil {
			return rows, err
		}
		rows = append(rows, row)
	}
}

func describe(rows []Row, err error) string {
	var lines []string
	for _, row := range rows {
		if row.Err != nil {
			row.Value = fmt.Sprintf("%d: %v", row.Line, row.Err)
		}
		lines = append(lines, row.Value)
	}
	if err != nil {
		lines = append(lines, err.Error())
	}
	return strings.Join(lines, "\n")
}

const plain = "shop,amount\na,007\nb,\n"

func TestAFileAsPeopleSaveItGivesTheSameRows(t *testing.T) {
	want, err := read(t, "a.csv", plain, Options{})
	if got := describe(want, err); got != `{"shop":"a","amount":"007"}`+"\n"+`{"shop":"b","amount":null}` {
		t.Fatal(got)
	}
	for _, text := range []string{
		"\ufeffshop;amount\r\na;007\r\nb;\r\n\r\n", "shop\tamount\ra\t007\rb\t", `"shop", "amount"` + "\n" + `"a",="007"` + "\n" + `"b",""`,
		"Sales\n\n" + plain, "Sales,\n,\n" + plain + ",\n", "sep=;\nshop;amount\na;007\nb;\n", "shop,amount,\na,007,\nb,,\n",
		"shop,amount\na,007\n# a remark\nshop,amount\nb,\n", "amount,note,shop\n007,,a\n,,b\n",
	} {
		got, err := read(t, "a.csv", text, Options{})
		if err != nil || len(got) != 2 || got[0].ID != want[0].ID || got[1].ID != want[1].ID {
			t.Errorf("%q gives\n%s", text, describe(got, err))
		}
	}
}

func TestWhatCannotBeReadIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"":                         "no rows below a header",
		"shop,amount\n":            "no rows below a header",
		"a,1.5\nb,2\n":             "put a header above",
		"a,a\n1,2\n":               `two columns are named "a"`,
		"shop,amount\ncaf\xe9,1\n": "line 2 is not UTF-8; pass --encoding",
		plain + "c,1,5\n":          "4: the row has 3 fields where the table has 2",
		plain + "c\n":              "4: the row has 1 fields",
		plain + "Total,7\n":        "4: the row looks like a total",
		plain + `"c,1` + "\n":      "4: a quote is opened and not closed",
		`{"a":1}` + "\n[1]\n":      "2: the line is not a JSON object",
		"n\n1\n2\n":                `{"n":"2"}`,
		",n\n0,1\n":                `{"column_1":"0","n":"1"}`,
		"at,note,to\n2020-01-01,\"x\ny\",2020-01-02\n": `"note":"x\ny"`,
		`[{"a": {"b": 12345678901234567890.10}}]`:      `{"a": {"b": 12345678901234567890.10}}`,
	} {
		if got := describe(read(t, "a.csv", text, Options{})); !strings.Contains(got, want) {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
	if got := describe(read(t, "a.csv", "shop\ncaf\xe9\n", Options{Encoding: charmap.Windows1252})); got != `{"shop":"café"}` {
		t.Error(got)
	}
}

func TestARowIsKnownByItsCellsAndItsPlaceAmongEqualOnes(t *testing.T) {
	ids := func(name, text string) (rows, files []string) {
		all, err := read(t, name, text, Options{})
		testenv.Must(t, err)
		for _, row := range all {
			rows, files = append(rows, row.ID), append(files, row.File)
		}
		return rows, files
	}
	rows, files := ids("a.csv", "n\n1\n1\n")
	grown, grownFiles := ids("a.csv", "n\n1\n1\n2\n1\n")
	other, otherFiles := ids("b.jsonl", `{ "n": "1" }`)
	// What was imported before would count again if this changed.
	const known = "60fa4380d928d8d60cf1d63edd9835ff"
	if rows[0] != known+"-0" || rows[1] != known+"-1" || grown[1] != rows[1] || grown[3] != known+"-2" || other[0] != rows[0] {
		t.Error(rows, grown, other)
	}
	if grownFiles[1] != files[1] || otherFiles[0] == files[0] {
		t.Error(files, grownFiles, otherFiles)
	}
	large, _ := ids("a.jsonl", `{"n":12345678901234567890,"m":1}`+"\n"+`{"n":12345678901234567891,"m":1}`+"\n"+`{"m":1,"n":12345678901234567890}`)
	if !strings.HasSuffix(large[1], "-0") || large[2] != strings.TrimSuffix(large[0], "0")+"1" {
		t.Error(large)
	}
}

func TestTheKeyColumn(t *testing.T) {
	for text, want := range map[string]string{"a.b,c\nx,1\n,2\n": "x null ", `{"a":{"b":7}}` + "\n{}": "7 null "} {
		rows, err := read(t, "a", text, Options{KeyColumn: "a.b"})
		got := ""
		for _, row := range rows {
			got += *cmp.Or(row.Key, new("null")) + " "
		}
		if err != nil || got != want {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	}
}

func FuzzRows(f *testing.F) {
	for _, text := range []string{plain, "Sales,\n,\n" + plain + "Total,7\n\"c", "sep=;\nshop;amount\na;=\"007\"\n", `{"shop":{"b":7}}` + "\n[1]", "[\n{\"a\": 1.10},\n{}]"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, keyColumn := range []string{"", "shop"} {
			r, err := Open("-", strings.NewReader(text), Options{KeyColumn: keyColumn, Encoding: encoding.Nop})
			if err != nil {
				continue
			}
			rows, _ := readRest(r) // those before an error are sent
			ids := map[string]bool{"": true}
			for _, row := range rows {
				if row.Err == nil && (!json.Valid([]byte(row.Value)) || !strings.HasPrefix(row.Value, "{") || ids[row.ID]) {
					t.Errorf("line %d gives %+v", row.Line, row)
				}
				ids[row.ID] = true
			}
		}
	})
}

func TestAWorkbooksCellsAreText(t *testing.T) {
	book := excelize.NewFile()
	for i, row := range [][]any{{"Sales"}, {"shop", "at", "amount"}, {"a", time.Date(2020, 1, 1, 8, 5, 0, 0, time.UTC), 12.5}, {"b"}} {
		testenv.Must(t, book.SetSheetRow("Sheet1", fmt.Sprint("A", i+1), &row))
	}
	saved, err := book.WriteToBuffer()
	testenv.Must(t, err)
	want := `{"shop":"a","at":"2020-01-01 08:05:00","amount":"12.5"}` + "\n" + `{"shop":"b","at":null,"amount":null}`
	if got := describe(read(t, "a.xlsx", saved.String(), Options{})); got != want {
		t.Error(got)
	}
}
