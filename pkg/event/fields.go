package event

import (
	"bytes"
	"errors"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// fields holds the wanted members of an envelope, by dotted name. Its getters
// keep the first error in err, so that a caller checks once.
type fields struct {
	names  []string
	values []string // as JSON; empty if absent
	err    error
}

// maxDepth is the limit that jsontext sets.
const maxDepth = 10_000

type jsonReader struct {
	buffer  bytes.Buffer
	decoder jsontext.Decoder
}

var jsonReaders = sync.Pool{New: func() any { return new(jsonReader) }}

// readFields finds the named members at the top of a JSON object and in its "data".
func readFields(text string, names ...string) (fields, error) {
	r, _ := jsonReaders.Get().(*jsonReader)
	defer jsonReaders.Put(r)
	r.buffer.Reset()
	// A file's byte order mark reaches the topic when the file is sent line by line.
	r.buffer.WriteString(strings.TrimPrefix(text, "\ufeff"))
	r.decoder.Reset(&r.buffer)

	f := fields{names: names, values: make([]string, len(names))}
	if r.decoder.PeekKind() != '{' {
		return f, invalid("", "is not a JSON object")
	}
	if err := f.readObject(&r.decoder, ""); err != nil {
		if cause := errors.Unwrap(err); cause != nil && cause.Error() == "exceeded max depth" {
			return f, invalid("", "is nested more than %d levels deep; flatten it", maxDepth)
		}
		return f, invalid("", "is not valid JSON: %s", strings.TrimPrefix(err.Error(), "jsontext: "))
	}
	if _, err := r.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return f, invalid("", "has text after its closing brace; send one event at a time")
	}
	return f, nil
}

func (f *fields) readObject(decoder *jsontext.Decoder, prefix string) error {
	if _, err := decoder.ReadToken(); err != nil {
		return err
	}
	for decoder.PeekKind() != '}' {
		token, err := decoder.ReadToken()
		if err != nil {
			return err
		}
		name := token.String()
		if prefix == "" && name == "data" && decoder.PeekKind() == '{' {
			if err := f.readObject(decoder, "data."); err != nil {
				return err
			}
			continue
		}
		value, err := decoder.ReadValue()
		if err != nil {
			return err
		}
		f.keep(prefix, name, value)
	}
	_, err := decoder.ReadToken()
	return err
}

func (f *fields) keep(prefix, name string, value jsontext.Value) {
	if strings.Contains(name, ".") {
		return // a member named "data.suhu_c" is not the one inside "data"
	}
	for i, wanted := range f.names {
		if rest, ok := strings.CutPrefix(wanted, prefix); ok && rest == name && value.Kind() != 'n' {
			f.values[i] = string(value)
		}
	}
}

func (f *fields) raw(name string) string {
	for i := range f.names {
		if f.names[i] == name {
			return f.values[i]
		}
	}
	return ""
}

func (f *fields) require(name string) string {
	value := f.raw(name)
	if value == "" {
		f.fail(name, "is missing")
	}
	return value
}

func (f *fields) fail(name, format string, args ...any) {
	if f.err == nil {
		f.err = invalid(name, format, args...)
	}
}

func (f *fields) text(name string) string {
	value := f.require(name)
	if !strings.HasPrefix(value, `"`) {
		f.fail(name, "must be a JSON string, not %.40s", value)
		return ""
	}
	if !strings.Contains(value, `\`) {
		return value[1 : len(value)-1]
	}
	unquoted, _ := jsontext.AppendUnquote(nil, value) // the decoder has checked it
	return string(unquoted)
}

func (f *fields) time(name string) time.Time {
	text := f.text(name)
	// RFC 3339 allows lower case and a space; Java leaves out zero seconds.
	normal := strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05Z0700"} {
		if at, err := time.Parse(layout, normal); err == nil {
			return at.UTC()
		}
	}
	f.fail(name, "is %.40q; write an RFC 3339 time with its zone, such as 2026-11-07T08:05:00Z", text)
	return time.Time{}
}

func (f *fields) temperature(name string) Temperature {
	value := f.require(name)
	if strings.HasPrefix(value, `"`) {
		f.fail(name, "must be a JSON number, not the string %.40s", value)
	}
	t, err := ParseTemperature(value, Celsius)
	if err != nil {
		f.fail(name, "%v: %.40s", err, value)
	}
	return t
}

func (f *fields) count(name string) int64 {
	value := f.require(name)
	n, err := strconv.ParseInt(value, 10, 64)
	if err != nil || n < 0 {
		f.fail(name, "must be a whole number from 0 up, not %.40s", value)
	}
	return n
}

func appendString(buf []byte, text string) []byte {
	buf, _ = jsontext.AppendQuote(buf, text) // invalid UTF-8, which Validate refuses, becomes U+FFFD
	return buf
}

func appendTime(buf []byte, at time.Time) []byte {
	return append(at.UTC().AppendFormat(append(buf, '"'), time.RFC3339Nano), '"')
}
