// Package objects turns the rows of any table into JSON objects, each with an id that stays the same when the file is read again.
package objects

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/zeebo/xxh3"
	"golang.org/x/text/encoding"

	"github.com/rekap/rekap/internal/importer/readings/input"
	"github.com/rekap/rekap/internal/importer/readings/table"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/settings"
	"github.com/rekap/rekap/internal/settings/summary"
)

// Each different row takes about 20 bytes of memory.
const maxDifferentRows = 20_000_000

// Options says how to read a file.
type Options struct {
	KeyColumn string
	// Encoding is for text without a byte order mark.
	Encoding encoding.Encoding
}

// Row is one object, or a bad line.
type Row struct {
	Line int64
	// Key is nil if the cell is blank, or no column is named.
	Key   *string
	Value string
	// ID stands for the row's cells, and for how many equal rows came before it. File stands for the file's name and its rows up to here.
	ID, File string
	// Err says why the line has no object. Reading goes on after it.
	Err error
}

// Reader reads one file. Only Progress may be called while Next runs.
type Reader struct {
	*input.File
	options Options
	table   *table.Table
	rows    *table.Rows
	// byName has the columns' places, sorted by their names.
	byName  []int
	key     *serde.Picker
	copies  map[uint64]uint32
	history *xxh3.Hasher
}

// Open finds the table of a file, which is stdin if path is "-".
func Open(path string, stdin io.Reader, options Options) (*Reader, error) {
	file, err := input.Open(path, stdin)
	if err != nil {
		return nil, err
	}
	r := &Reader{File: file, options: options, copies: map[uint64]uint32{}, history: xxh3.NewSeed(xxh3.HashString(filepath.Base(path)))}
	if err = r.findTable(); err == nil {
		err = r.checkNames()
	}
	if err == nil {
		file.Release()
		r.rows, err = r.table.Rows()
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return r, nil
}

func (r *Reader) findTable() (err error) {
	var tables []*table.Table
	for more := true; more; more = more && err != nil {
		more = r.Gather()
		tables, err = table.Open(r.File, table.Options{Encoding: r.options.Encoding, Plain: true})
	}
	switch {
	case errors.Is(err, table.ErrNoRows):
		return errors.New("it has no rows below a header that names the columns")
	case err != nil:
		return err
	case len(tables) > 1:
		return fmt.Errorf("the sheets %.40q and %.40q both hold tables; save the one that you want as a file of its own", tables[0].Sheet, tables[1].Sheet)
	}
	r.table = tables[0]
	return nil
}

func (r *Reader) checkNames() error {
	names, keyColumn := r.table.Names, r.options.KeyColumn
	for i, name := range names {
		names[i], r.byName = cmp.Or(name, fmt.Sprintf("column_%d", i+1)), append(r.byName, i)
		if slices.Contains(names[:i], names[i]) {
			return fmt.Errorf("two columns are named %.60q; rename one", name)
		}
	}
	slices.SortFunc(r.byName, func(a, b int) int { return strings.Compare(names[a], names[b]) })
	if err := r.checkDecoded(r.table.HeaderLine, names...); err != nil || keyColumn == "" {
		return err
	}
	if !r.table.IsJSON && !slices.Contains(names, keyColumn) {
		return fmt.Errorf("--key-column %.60q is not a column%s; they are %.300s", keyColumn, settings.Hint(keyColumn, names), strings.Join(names, ", "))
	}
	paths := []serde.FieldPath{{keyColumn}}
	if strings.Contains(keyColumn, ".") {
		paths = append(paths, strings.Split(keyColumn, "."))
	}
	r.key = serde.NewPicker(nil, paths)
	return nil
}

func (r *Reader) checkDecoded(line int64, texts ...string) error {
	i := slices.IndexFunc(texts, func(text string) bool { return strings.Contains(text, "\ufffd") })
	if i < 0 || r.options.Encoding != encoding.Nop {
		return nil
	}
	return fmt.Errorf("%.60q on line %d is not UTF-8; pass --encoding, such as windows-1252, shift_jis or, if it is right, utf-8", texts[i], line)
}

// Note says how the file is read.
func (r *Reader) Note() string {
	if r.table.IsJSON {
		return "format: JSON"
	}
	return fmt.Sprintf("format: %s; header on line %d; columns: %.300s", r.table.Format, r.table.HeaderLine, strings.Join(r.table.Names, ", "))
}

// Skipped counts the lines so far that are no rows: titles, comments, and the header once more.
func (r *Reader) Skipped() int64 { return r.rows.Skipped + int64(len(r.table.Preamble)) }

// Next returns the next row, or io.EOF at the end. Any error is final.
func (r *Reader) Next() (Row, error) {
	record, err := r.rows.Next()
	if err != nil || record.Err != nil {
		return Row{Line: record.Line, Err: record.Err}, err
	}
	if err := cmp.Or(r.checkDecoded(record.Line, record.Cells...), r.checkDecoded(record.Line, record.JSON)); err != nil {
		return Row{}, err
	}
	row, content := Row{Line: record.Line, Value: record.JSON}, jsontext.Value(record.JSON)
	switch {
	case !r.table.IsJSON:
		row.Value, content = r.objectOf(&record)
	case content.Kind() != '{':
		row.Err = fmt.Errorf("the line is not a JSON object: %.40q", record.JSON)
	case content.Format(jsontext.ReorderRawObjects(true), jsontext.AllowDuplicateNames(false), jsontext.AllowInvalidUTF8(false)) != nil:
		row.Err = table.SyntaxError(record.JSON)
	}
	if row.Err == nil && r.key != nil {
		row.Key, row.Err = r.readKey(row.Value)
	}
	if row.Err != nil {
		return row, nil //nolint:nilerr // reading goes on
	}
	return row, r.identify(&row, content)
}

// objectOf also returns the cells in a form that does not depend on the columns' order, or on blank ones.
func (r *Reader) objectOf(record *table.Record) (value string, content []byte) {
	fields := make([]serde.Field, len(r.byName))
	for i, name := range r.table.Names {
		fields[i] = serde.Field{Name: name, Kind: serde.Text, Text: record.Cell(i), Null: record.Cell(i) == ""}
	}
	filled := make([]serde.Field, 0, len(fields))
	for _, i := range r.byName {
		if !fields[i].Null {
			filled = append(filled, fields[i])
		}
	}
	return string(summary.AppendObject(nil, fields)), summary.AppendObject(nil, filled)
}

func (r *Reader) readKey(value string) (key *string, _ error) {
	var found [2]serde.Field
	fields := found[:1+min(1, strings.Count(r.options.KeyColumn, "."))]
	if err := r.key.Pick(value, fields); err != nil {
		return nil, fmt.Errorf("the object %w", err)
	}
	if i := slices.IndexFunc(fields, func(f serde.Field) bool { return !f.Null }); i >= 0 {
		key = &fields[i].Text
	}
	return key, nil
}

// identify must never change: a file that was imported before would be counted again.
// Two rows that share half a digest only skip a number, and do so each time.
func (r *Reader) identify(row *Row, content []byte) error {
	digest := xxh3.Hash128(content)
	row.ID = fmt.Sprintf("%016x%016x-%d", digest.Hi, digest.Lo, r.copies[digest.Lo])
	_, _ = r.history.WriteString(row.ID) // a hash takes anything
	row.File = fmt.Sprintf("%016x", r.history.Sum64())
	if r.copies[digest.Lo]++; len(r.copies) > maxDifferentRows {
		return fmt.Errorf("the file has over %d different rows; split it", maxDifferentRows)
	}
	return nil
}
