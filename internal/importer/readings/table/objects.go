package table

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// An object that is deeper is one cell, and a member with a longer name is left out.
const (
	maxDepth     = 6
	maxPathBytes = 512
)

// objectLines leaves out what surrounds objects that were pasted from an array or a chat.
func objectLines(lines records) records {
	return func() (Record, error) {
		record, err := lines()
		text := strings.TrimRight(trim(record.Cell(0)), ", \t")
		record.Cells = nil
		if text != "[" && text != "]" && !isComment(text) {
			record.JSON = text
		}
		return record, err
	}
}

// stringOrNaN finds the numbers that Python and C write and JSON lacks. It matches strings only to skip them.
var stringOrNaN = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|(?i:-?\b(?:nan|inf|infinity)\b)`)

// Flatten gives a JSON record its cells. Members are numbered in the order in
// which they first appear in the file, and nested ones have dotted names.
func (t *Table) Flatten(record *Record) {
	text := record.JSON
	if record.Err != nil || text == "" {
		return
	}
	if text[0] != '{' {
		record.Err = fmt.Errorf("the line is not a JSON object: %.40q", text)
		return
	}
	if !gjson.Valid(text) {
		text = stringOrNaN.ReplaceAllStringFunc(text, func(found string) string {
			if found[0] == '"' {
				return found
			}
			return `"` + found + `"`
		})
		if !gjson.Valid(text) {
			record.Err = SyntaxError(text)
			return
		}
	}
	record.Cells = make([]string, len(t.Names))
	t.setMembers(record, gjson.Parse(text), "", 1)
}

// setMembers is not serde's Flatten, since a logger may write a member twice, or text that is no Unicode.
func (t *Table) setMembers(record *Record, object gjson.Result, prefix string, depth int) {
	for name, member := range object.ForEach {
		if member.IsObject() && depth < maxDepth {
			t.setMembers(record, member, prefix+name.Str+".", depth+1)
		} else {
			t.setMember(record, prefix+name.Str, cellOf(member))
		}
	}
}

func cellOf(member gjson.Result) string {
	if member.Type == gjson.String || member.Type == gjson.Null {
		return trim(member.Str)
	}
	return member.Raw
}

// SyntaxError says why a line is no JSON.
func SyntaxError(text string) error {
	if _, err := jsontext.NewDecoder(strings.NewReader(text)).ReadValue(); err != nil {
		return fmt.Errorf("the line is not valid JSON: %.200q", strings.TrimPrefix(err.Error(), "jsontext: "))
	}
	return errors.New("the line has text after its closing brace; write one object a line")
}

func (t *Table) setMember(record *Record, path, cell string) {
	index, known := t.fields[path]
	if !known {
		index = len(t.Names)
		if index == maxColumns || len(path) > maxPathBytes {
			return
		}
		path = strings.Clone(path)
		t.Names, t.fields[path], record.Cells = append(t.Names, path), index, append(record.Cells, "")
	}
	if earlier := record.Cells[index]; earlier != "" && earlier != cell {
		record.Err = fmt.Errorf("the field %.60q appears twice, with different values", path)
	}
	record.Cells[index] = cell
}
