package summary

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
)

// Row is the result of one group in one window. The built-in job has such rows too, with a device as the key.
type Row struct {
	Key string
	// Start and End are zero for running totals.
	Start, End time.Time
	// Events is the number behind the row. It is zero where there is no row, or it is removed.
	Events   int64
	Measures []serde.Field
}

// RowID tells one of a job's rows from the others.
type RowID struct {
	Key     string
	StartMs int64
}

// ID returns the row's.
func (r *Row) ID() RowID { return RowID{r.Key, r.Start.UnixMilli()} }

// Compare sorts by window, then by group.
func (id RowID) Compare(other RowID) int {
	return cmp.Or(cmp.Compare(id.StartMs, other.StartMs), strings.Compare(id.Key, other.Key))
}

// Equal reports whether two rows with one id have the same figures.
func (r *Row) Equal(other *Row) bool {
	sameValue := func(a, b serde.Field) bool { return a.Null == b.Null && (a.Null || a.Text == b.Text) }
	return r.Events == other.Events && (r.Events == 0 || r.End.Equal(other.End) && slices.EqualFunc(r.Measures, other.Measures, sameValue))
}

// FormatTime writes the start or the end of a window.
func FormatTime(at time.Time) string { return at.UTC().Format(time.RFC3339Nano) }

// Values returns a row's, in the order of the Columns. A row of no events has only those of its key.
func (j *Job) Values(row *Row) []serde.Field {
	fields := slices.Grow(j.GroupOf(row.Key), 2+len(row.Measures))
	if j.IsWindowed() {
		fields = append(fields,
			serde.Field{Name: WindowStart, Kind: serde.Instant, Text: FormatTime(row.Start)}, serde.Field{Name: WindowEnd, Kind: serde.Instant, Text: FormatTime(row.End)})
	}
	if row.Events == 0 {
		return fields[:j.KeyColumns()]
	}
	return append(fields, row.Measures...)
}

// RowOf is the inverse of Values.
func (j *Job) RowOf(values []serde.Field, events int64) (row Row, err error) {
	for _, value := range values[:len(j.Groups)] {
		if !value.Null && (value.Kind != serde.Text || strings.Contains(value.Text, keySeparator)) {
			return row, errors.New("has a group value that is not plain text")
		}
	}
	row, values = Row{Key: KeyOf(values[:len(j.Groups)]), Events: events}, values[len(j.Groups):]
	for _, at := range []*time.Time{&row.Start, &row.End} {
		if j.IsWindowed() && len(values) > 0 {
			if *at, err = time.Parse(time.RFC3339, values[0].Text); err != nil {
				return row, fmt.Errorf("lacks the times %s and %s", WindowStart, WindowEnd)
			}
			*at, values = at.UTC(), values[1:]
		}
	}
	row.Measures = values
	for i := range values {
		values[i].Name = j.Measures[i].Name
	}
	return row, nil
}

// Record is a row's form on the output topic. That of a row of no events is a tombstone.
func (j *Job) Record(row *Row) stream.Record {
	const usualFieldBytes = 40
	values := j.Values(row)
	key := AppendObject(make([]byte, 0, usualFieldBytes*(len(values)+j.KeyColumns())), values[:j.KeyColumns()])
	r := stream.Record{Topic: j.OutTopic, Partition: stream.ByKey, Key: slices.Clip(key), Headers: stream.ResultHeaders(row.Events, j.CountName(), !j.Final)}
	if row.Events > 0 {
		r.Value = AppendObject(key, values)[len(key):]
	}
	return r
}

// AppendObject appends fields as a flat JSON object.
func AppendObject(buf []byte, fields []serde.Field) []byte {
	buf = append(buf, '{')
	for i, field := range fields {
		if i > 0 {
			buf = append(buf, ',')
		}
		buf, _ = jsontext.AppendQuote(buf, field.Name) // it fails only for what is not UTF-8, which no reader lets through
		switch buf = append(buf, ':'); {
		case field.Null:
			buf = append(buf, "null"...)
		case field.Kind.IsNumber() || field.Kind == serde.Boolean:
			buf = append(buf, field.Text...)
		default:
			buf, _ = jsontext.AppendQuote(buf, field.Text)
		}
	}
	return append(buf, '}')
}

// RowReader returns the inverse of Record, which is safe for concurrent use. Its rows share the records' memory.
func (j *Job) RowReader() func(*stream.Record) (Row, error) {
	var paths []serde.FieldPath
	for _, column := range j.Columns() {
		paths = append(paths, serde.FieldPath{column.Name})
	}
	whole, keyOnly := serde.NewPicker(nil, paths), serde.NewPicker(nil, paths[:j.KeyColumns()])
	return func(r *stream.Record) (row Row, err error) {
		header, _ := r.Header(stream.HeaderEvents)
		events, err := strconv.ParseInt(string(header), 10, 64)
		values := make([]serde.Field, len(paths))
		switch {
		case r.Value == nil:
			values, events = values[:j.KeyColumns()], 0
			err = keyOnly.Pick(string(r.Key), values)
		case err != nil || events <= 0:
			err = fmt.Errorf("lacks the header %s", stream.HeaderEvents)
		default:
			err = whole.Pick(r.Text(), values)
		}
		if err == nil {
			row, err = j.RowOf(values, events)
		}
		if err != nil {
			return row, fmt.Errorf("the record is no result of job %s: it %w; let nothing else write to %s", j.Name, err, j.OutTopic)
		}
		return row, nil
	}
}
