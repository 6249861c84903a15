package table

import (
	"archive/zip"
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/xuri/excelize/v2"

	"github.com/rekap/rekap/internal/importer/readings/heading"
	"github.com/rekap/rekap/internal/importer/readings/input"
	"github.com/rekap/rekap/internal/importer/readings/stamp"
)

// A workbook is held in memory, so its size has bounds.
const (
	maxWorkbookBytes = 64 << 20
	maxUnpackedBytes = 1 << 30
	maxWorkbookCells = 20_000_000
	// 9999-12-31, the last day that a spreadsheet can show.
	lastSerialDay = 2_958_465
)

var (
	shownAsTime = regexp.MustCompile(`\d:\d\d|\d[-/]\d|\d\.\d\d?\.\d|\d年|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)`)
	shownUnit   = regexp.MustCompile(`\d\s*([^\d.,]+?)\)?\s*$`)
)

// readWorkbook returns a table for each sheet, without its layout.
func readWorkbook(file *input.File) (sheets []*Table, err error) {
	defer func() {
		if cause := recover(); cause != nil { // excelize indexes by numbers that it finds in the file
			err = fmt.Errorf("%v", cause)
		}
	}()
	data, err := file.Bytes(maxWorkbookBytes)
	if err != nil {
		return nil, err
	}
	book, err := excelize.OpenReader(bytes.NewReader(data), excelize.Options{UnzipSizeLimit: maxUnpackedBytes, UnzipXMLSizeLimit: 8 << 20})
	if err != nil {
		return nil, err
	}
	defer book.Close()
	properties, err := book.GetWorkbookProps()
	err = errors.Join(err, checkXML(data))
	room := maxWorkbookCells
	for _, name := range book.GetSheetList() {
		t := &Table{Format: fmt.Sprintf("xlsx, sheet %.40q", name), Sheet: name, Since1904: properties.Date1904 != nil && *properties.Date1904}
		if err == nil {
			sheets, err = append(sheets, t), t.readSheet(book, &room)
		}
	}
	return sheets, err
}

// checkXML is needed because excelize takes damage in a sheet for its end.
func checkXML(data []byte) error {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return err
	}
	for _, part := range archive.File {
		if path.Ext(part.Name) != ".xml" || !strings.HasPrefix(part.Name, "xl") {
			continue
		}
		content, err := part.Open()
		for decoder := xml.NewDecoder(content); err == nil; {
			_, err = decoder.Token()
		}
		if !errors.Is(err, io.EOF) {
			return fmt.Errorf("%s is damaged: %w", part.Name, err)
		}
	}
	return nil
}

// readSheet reads each cell twice, because only the way in which it is shown tells a time or a truth value from a number.
func (t *Table) readSheet(book *excelize.File, room *int) error {
	stored, storedErr := book.Rows(t.Sheet)
	formatted, err := book.Rows(t.Sheet)
	if err := errors.Join(storedErr, err); err != nil {
		return err
	}
	defer stored.Close()
	defer formatted.Close()
	var rows []Record
	for stored.Next() && formatted.Next() {
		cells, storedErr := stored.Columns(excelize.Options{RawCellValue: true})
		shown, err := formatted.Columns()
		*room -= len(cells) + 4
		if *room < 0 {
			err = fmt.Errorf("it has over %d cells", maxWorkbookCells)
		}
		if err := errors.Join(storedErr, err); err != nil {
			return err
		}
		for i, cell := range cells {
			cells[i] = t.spell(trim(cell), (&Record{Cells: shown}).Cell(i))
		}
		rows = append(rows, Record{Line: int64(len(rows) + 1), Cells: cells})
	}
	t.start = func() (records, error) {
		rest := rows
		return func() (record Record, err error) {
			if len(rest) == 0 {
				return record, io.EOF
			}
			record, rest = rest[0], rest[1:]
			return record, nil
		}, nil
	}
	return stored.Error()
}

// spell gives a number as it is stored, not as it is rounded for display, but with the unit that is shown. A time becomes ISO text.
func (t *Table) spell(cell, shown string) string {
	number, err := strconv.ParseFloat(cell, 64)
	switch {
	case err != nil || shown == cell || !IsNumeric(cell):
		return cell
	case shown == "TRUE" || shown == "FALSE":
		return shown
	case shownAsTime.MatchString(shown) && number >= 0 && number <= lastSerialDay:
		// All the digits are there, so the time is rounded only to the millisecond.
		at := stamp.SerialTime(strconv.FormatFloat(number, 'f', 12, 64), t.Since1904)
		if number < 1 {
			return at.Format("15:04:05.999")
		}
		return strings.TrimSuffix(at.Format("2006-01-02 15:04:05.999"), " 00:00:00")
	}
	if match := shownUnit.FindStringSubmatch(shown); match != nil {
		if _, isUnit := heading.Unit(match[1]); isUnit {
			return cell + " " + match[1]
		}
	}
	return cell
}
