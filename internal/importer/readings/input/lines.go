package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/rekap/rekap/pkg/event"
)

// MaxLineBytes is the length of the longest line.
const MaxLineBytes = event.MaxBytes

var errTooLong = fmt.Errorf("the line is longer than %d KiB; write one reading a line", MaxLineBytes>>10)

// Line is a line without its end, or one object of a JSON document.
type Line struct {
	Number int64
	Text   string
	// Unended is set for a last line that has no line end.
	Unended bool
	// Err says why Text is incomplete.
	Err error
}

// Source yields lines, and io.EOF after the last.
type Source func() (Line, error)

func (l Line) with(raw []byte) Line {
	if len(raw) > MaxLineBytes {
		raw, l.Err = raw[:256], errTooLong
	}
	// Files that were joined have byte order marks inside; loggers pad with NUL or end with Ctrl-Z.
	l.Text = strings.TrimFunc(string(raw), func(r rune) bool { return r == '\ufeff' || r == 0 || r == '\x1a' })
	return l
}

// Lines splits the text at LF, CRLF or CR.
func (t *Text) Lines() Source {
	var line Line
	var raw []byte
	var afterCR, overlong bool // a line is handed out at its CR, or at the limit, without waiting for what follows
	return func() (Line, error) {
		raw, line = raw[:0], Line{Number: line.Number + 1}
		for {
			c, err := t.reader.ReadByte()
			isRestOfCRLF := afterCR && c == '\n'
			afterCR = c == '\r'
			switch {
			case errors.Is(err, io.EOF) && len(raw) > 0:
				line.Unended = true
				if t.growing && len(bytes.TrimSpace(raw)) > 0 {
					line.Err = fmt.Errorf("the file was rotated or truncated before this line had its end, so it may be cut short: %.80q", raw)
				}
				return line.with(raw), nil
			case err != nil:
				return Line{}, err
			case isRestOfCRLF, c == 0 && len(raw) == 0: // a hole in the file is no part of the line behind it
			case overlong:
				overlong = c != '\r' && c != '\n'
			case c == '\r', c == '\n':
				return line.with(raw), nil
			case len(raw) == MaxLineBytes:
				overlong = true
				return line.with(append(raw, c)), nil
			default:
				raw = append(raw, c)
			}
		}
	}
}

// Objects splits a JSON array, or a run of pretty-printed objects, into one Line an object. It only
// matches braces, where a decoder would stop at the first error. Text between them comes as lines of its own.
func (t *Text) Objects() Source {
	number, afterCR := int64(1), false
	return func() (Line, error) {
		var text []byte
		var first int64
		depth, arrays, inString, escaped := 0, 0, false, false
		for {
			c, err := t.reader.ReadByte()
			isEnd := c == '\r' || c == '\n'
			if c == '\r' || (c == '\n' && !afterCR) {
				number++
			}
			afterCR = c == '\r'
			// Outside an array, an object within another follows a colon.
			startsNext := c == '{' && depth > 0 && arrays <= 0 && !inString && len(text) <= MaxLineBytes && !bytes.HasSuffix(bytes.TrimSpace(text), []byte(":"))
			switch {
			case errors.Is(err, io.EOF) && depth > 0, startsNext && t.reader.UnreadByte() == nil:
				return Line{Number: first, Err: errors.New("the JSON object that starts here is never closed")}.with(text), nil
			case err != nil && (text == nil || !errors.Is(err, io.EOF)):
				return Line{}, err
			case text == nil && strings.IndexByte(" \t\r\n,[]\x00\xef\xbb\xbf", c) >= 0:
				continue
			case text != nil && depth == 0 && (err != nil || isEnd):
				return Line{Number: first}.with(text), nil
			case escaped || isEnd:
				escaped, inString = false, inString && !isEnd
			case inString || c == '"':
				inString, escaped = inString != (c == '"'), c == '\\'
			case c == '{':
				depth++
			case c == '[':
				arrays++
			case c == ']':
				arrays--
			case c == '}':
				depth = max(0, depth-1)
			}
			if text == nil {
				first = number
			}
			if len(text) <= MaxLineBytes {
				text = append(text, c)
			}
			if c == '}' && depth == 0 && !inString {
				return Line{Number: first}.with(text), nil
			}
		}
	}
}
