package readings

import (
	"archive/zip"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"

	"github.com/rekap/rekap/internal/testing/testenv"
)

type testSheet struct {
	rows    [][]any
	formats map[string]string // by column, or by cell
}

func workbookOf(t testing.TB, since1904 bool, sheets ...testSheet) string {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	file := excelize.NewFile()
	defer file.Close()
	must(file.SetWorkbookProps(&excelize.WorkbookPropsOptions{Date1904: &since1904}))
	for i, sheet := range sheets {
		name := fmt.Sprint("Sheet", i+1)
		_, err := file.NewSheet(name)
		must(err)
		for r, row := range sheet.rows {
			must(file.SetSheetRow(name, fmt.Sprint("A", r+1), &row))
		}
		for column, format := range sheet.formats {
			style, err := file.NewStyle(&excelize.Style{CustomNumFmt: &format})
			must(err)
			if len(column) > 1 {
				must(file.SetCellStyle(name, column, column, style))
			} else {
				must(file.SetColStyle(name, column, style))
			}
		}
	}
	content, err := file.WriteToBuffer()
	must(err)
	return content.String()
}

var plainSheet = testSheet{rows: [][]any{
	{"Cold room"},
	{},
	{nil, "device", "any name", "temp_c"},
	{nil, "a", time.Date(2026, 11, 17, 8, 5, 0, 0, time.UTC), 24.5},
	{nil, "b", time.Date(2026, 11, 18, 20, 0, 0, 0, time.UTC), -3.25},
}}

func TestWorkbooks(t *testing.T) {
	summary := testSheet{rows: [][]any{{"Start", "2026-11-17 08:05"}, {"Highest", 24.5}}}
	for name, content := range map[string]string{
		"plain":            workbookOf(t, false, plainSheet),
		"days since 1904":  workbookOf(t, true, plainSheet),
		"behind a summary": workbookOf(t, false, summary, plainSheet, testSheet{}),
		"date and clock, rounded for display": workbookOf(t, false, testSheet{
			rows:    [][]any{{"device", "d", "c", "temp"}, {"a", 46343, 485.0 / 1440, 76.1}, {"b", 46344, 20.0 / 24, 26.15}},
			formats: map[string]string{"B": "d-mmm", "C": "h:mm AM/PM", "D": `0" °F"`},
		}),
		"days since 1904, shown as numbers": workbookOf(t, true, testSheet{
			rows:    [][]any{{"device", "date", "temp_c"}, {"a", 44881 + 485.0/1440, 24.5}, {"b", 44882 + 20.0/24, -3.25}},
			formats: map[string]string{"B": "0.000"},
		}),
		"days since 1904, in an unusual format": workbookOf(t, true, testSheet{
			rows:    [][]any{{"device", "date", "temp_c"}, {"a", 44881 + 485.0/1440, 24.5}, {"b", 44882 + 20.0/24, -3.25}},
			formats: map[string]string{"B": `yyyymmdd hh"h"mm`},
		}),
		"one cell shown in °F": workbookOf(t, false, testSheet{
			rows:    [][]any{{"device", "time", "temp"}, {"a", "2026-11-17 08:05", 24.5}, {"b", "2026-11-18 20:00", 26.15}},
			formats: map[string]string{"C2": `0.0" °C"`, "C3": `0.0" °F"`},
		}),
		"all text": workbookOf(t, false, testSheet{
			rows: [][]any{{"device", "time", "temp_c"}, {"a", "17/11/2026 08:05", "24,5"}, {"b", "18/11/2026 20:00", "-3,25"}},
		}),
	} {
		t.Run(name, func(t *testing.T) {
			readText(t, content, inUTC).expect(t, twoReadings)
			readAll(t, "-", strings.NewReader(content), inUTC).expect(t, twoReadings)
		})
	}
}

func TestLinesOfAWorkbookAreItsRowNumbers(t *testing.T) {
	if o := readText(t, workbookOf(t, false, plainSheet), inUTC); len(o.rows) != 2 || o.rows[0].Line != 4 {
		t.Errorf("got %+v", o)
	}
}

func TestTwoSheetsOfReadingsAreRefused(t *testing.T) {
	o := readText(t, workbookOf(t, false, plainSheet, plainSheet), inUTC)
	if o.err == nil || !strings.Contains(o.err.Error(), `"Sheet1", "Sheet2"`) {
		t.Errorf("got %v", o.err)
	}
}

func TestATruthValueIsNoTemperature(t *testing.T) {
	sheet := testSheet{rows: append(slices.Clone(plainSheet.rows), []any{nil, "c", "2026-11-19 08:00", true})}
	readText(t, workbookOf(t, false, sheet), inUTC).expect(t, twoReadings, `6: the temperature "TRUE"`)
}

// withSheet returns a workbook in which the XML of the first sheet is changed.
func withSheet(t testing.TB, workbook string, change func(string) string) string {
	t.Helper()
	archive, err := zip.NewReader(strings.NewReader(workbook), int64(len(workbook)))
	testenv.Must(t, err)
	var changed strings.Builder
	writer := zip.NewWriter(&changed)
	for _, part := range archive.File {
		if part.Name != "xl/worksheets/sheet1.xml" {
			testenv.Must(t, writer.Copy(part))
			continue
		}
		content, err := fs.ReadFile(archive, part.Name)
		testenv.Must(t, err)
		out, err := writer.CreateHeader(&zip.FileHeader{Name: part.Name})
		testenv.Must(t, err)
		_, err = io.WriteString(out, change(string(content)))
		testenv.Must(t, err)
	}
	testenv.Must(t, writer.Close())
	return changed.String()
}

func TestASheetWithBrokenXMLIsRefusedWhole(t *testing.T) {
	damaged := withSheet(t, workbookOf(t, false, plainSheet), strings.NewReplacer("<v>-3.25", "<v>& -3.25").Replace)
	if o := readText(t, damaged, inUTC); len(o.rows) > 0 || o.err == nil || !strings.Contains(o.err.Error(), "XML syntax error") {
		t.Errorf("got %q, %v", o.readings(), o.err)
	}
}
