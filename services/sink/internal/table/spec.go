// Package table writes rows into any SQL table, together with the Kafka offsets that they came from.
package table

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/runtime/stream"
)

// Kind is what a value is. It decides the type of a column that is created for it.
type Kind int

// The kinds. A Field holds a value of any of them as text.
const (
	// Unknown is the kind of a null without a schema. No column is created for it.
	Unknown Kind = iota
	Text
	// Integer has 64 bits.
	Integer
	Int32
	Decimal
	// Number is any JSON number, as the next value of a field may have the fraction that the first lacked.
	Number
	Float32
	Float64
	// Boolean is "true" or "false".
	Boolean
	// Bytes is hexadecimal.
	Bytes
	JSON
	Instant
	// Timestamp is in UTC, and stored without a zone, as Kafka Connect does.
	Timestamp
	Date
	TimeOfDay
)

// Text sorts by bytes in both databases, so that lists come in one order everywhere.
// A Number has no type in SQLite, since only such a column keeps as text what 64 bits cannot hold.
var columnTypes = map[Kind]struct{ postgres, sqlite string }{
	Text:      {`TEXT COLLATE "C"`, "TEXT"},
	Integer:   {"BIGINT", "INTEGER"},
	Int32:     {"INT", "INTEGER"},
	Decimal:   {"NUMERIC", "REAL"},
	Number:    {"NUMERIC", ""},
	Float32:   {"REAL", "REAL"},
	Float64:   {"DOUBLE PRECISION", "REAL"},
	Boolean:   {"BOOLEAN", "INTEGER"},
	Bytes:     {"BYTEA", "BLOB"},
	JSON:      {"JSONB", "TEXT"},
	Instant:   {"TIMESTAMPTZ", "TEXT"},
	Timestamp: {"TIMESTAMP", "TEXT"},
	Date:      {"DATE", "TEXT"},
	TimeOfDay: {"TIME", "TEXT"},
}

// Column is a column to be created.
type Column struct {
	Name string
	Kind Kind
	// Optional columns may be null, and an existing table may lack them.
	Optional bool
	// Alias, if set, is the column's name in the view.
	Alias string
}

// Spec describes a table.
type Spec struct {
	// Schema is PostgreSQL's, and may be empty.
	Schema, Name string
	// Columns are those of a preset. Without them, the rows decide.
	Columns []Column
	// KeyColumns is how many of the first Columns are the primary key.
	KeyColumns int
	// MustExist forbids creating the table, and Evolve lets rows add columns to it.
	MustExist, Evolve bool
	// InsertOnly refuses a row whose key is taken, instead of replacing the stored one.
	InsertOnly bool
	// KeyVaries means that each row says which columns are its key, so they are compared with the table's.
	KeyVaries bool
	// Rising, if set, names an integer column: a row is never replaced by one in which it is lower, unless that is a correction.
	Rising string
	// Index, if set, is a second index for a new table.
	Index []string
	// View, if set, names a view of the columns that have an alias.
	View string
}

// Identifier is the table's name in SQL.
func (s *Spec) Identifier() string { return s.qualify(s.Name) }

func (s *Spec) qualify(name string) string {
	if s.Schema == "" {
		return database.Quote(name)
	}
	return database.Quote(s.Schema) + "." + database.Quote(name)
}

// IsPreset reports whether the columns are fixed.
func (s *Spec) IsPreset() bool { return len(s.Columns) > 0 }

// HoldsSummaries reports whether the table belongs to one job, whose counts only rise.
func (s *Spec) HoldsSummaries() bool { return s.Rising != "" }

// Field is the value for one column.
type Field struct {
	Name, Text string
	Kind       Kind
	Null       bool
	// stored is what the database is given. The table sets it.
	stored any
}

var jsonKinds = map[gjson.Type]Kind{gjson.String: Text, gjson.Number: Number, gjson.True: Boolean, gjson.False: Boolean, gjson.JSON: JSON}

// JSONField is a value that has no schema. A number keeps its digits as they are written.
func JSONField(value gjson.Result) Field {
	field := Field{Kind: jsonKinds[value.Type], Text: strings.TrimSpace(value.Raw), Null: value.Type == gjson.Null}
	if value.Type == gjson.String {
		field.Text = value.Str
	}
	return field
}

// Row is one record. Columns that it does not name keep their values or defaults.
type Row struct {
	Fields []Field
	// Keys is how many of the first fields are the key.
	Keys int
	// Delete removes the row that has the key.
	Delete bool
	// Replaces are prefixes. A column that starts with one becomes null unless the row names it.
	Replaces []string
	Record   *stream.Record
}

// IsCorrection reports whether `rekap replay --apply` sent a record.
func IsCorrection(r *stream.Record) bool {
	if r == nil {
		return false
	}
	_, marked := r.Header(stream.HeaderReplay)
	return marked
}
