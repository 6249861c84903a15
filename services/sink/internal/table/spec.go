// Package table writes rows into any SQL table, together with the Kafka offsets that they came from.
package table

import (
	"fmt"
	"strings"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
)

// A field of the Unknown kind gets a column only in a preset, where it takes text and numbers. Text sorts by bytes in both databases, so that lists come in one order everywhere.
// A Number has no type in SQLite, since only such a column keeps as text what 64 bits cannot hold.
var columnTypes = map[serde.Kind]struct{ postgres, sqlite string }{
	serde.Unknown:   {`TEXT COLLATE "C"`, ""},
	serde.Text:      {`TEXT COLLATE "C"`, "TEXT"},
	serde.Integer:   {"BIGINT", "INTEGER"},
	serde.Int32:     {"INT", "INTEGER"},
	serde.Decimal:   {"NUMERIC", "REAL"},
	serde.Number:    {"NUMERIC", ""},
	serde.Float32:   {"REAL", "REAL"},
	serde.Float64:   {"DOUBLE PRECISION", "REAL"},
	serde.Boolean:   {"BOOLEAN", "INTEGER"},
	serde.Bytes:     {"BYTEA", "BLOB"},
	serde.JSON:      {"JSONB", "TEXT"},
	serde.Instant:   {"TIMESTAMPTZ", "TEXT"},
	serde.Timestamp: {"TIMESTAMP", "TEXT"},
	serde.Date:      {"DATE", "TEXT"},
	serde.TimeOfDay: {"TIME", "TEXT"},

	serde.ZonedTimestamp: {"TIMESTAMPTZ", "TEXT"},
	serde.LocalTimestamp: {"TIMESTAMP", "TEXT"},
	serde.ZonedTime:      {"TIMETZ", "TEXT"},
	serde.Duration:       {"INTERVAL", "TEXT"},
	serde.UUID:           {"UUID", "TEXT"},
	serde.Bits:           {"VARBIT", "TEXT"},
	serde.Point:          {"POINT", "TEXT"},
}

// Column is a column to be created.
type Column struct {
	Name string
	Kind serde.Kind
	// Optional columns may be null, and an existing table may lack them.
	Optional bool
	// Nullable columns may be null, even in the key, where null is then a value like any other.
	Nullable bool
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
	// Owned means that the table holds the summaries of one job.
	Owned bool
	// NullsInKey gives a preset a key that may have nulls, or no columns at all. Its last column may be a time.
	NullsInKey bool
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

// CheckName says why the table cannot have its name.
func (s *Spec) CheckName() error {
	for _, reserved := range []string{"rekap_offsets", "rekap_schema", "rekap_tables", "sqlite_", "pg_"} {
		if strings.HasPrefix(strings.ToLower(s.Name), reserved) || strings.HasPrefix(s.Schema, reserved) {
			return fmt.Errorf("names that start with %s are reserved; choose another", reserved)
		}
	}
	return CheckName(s.Name)
}

// IsPreset reports whether the columns are fixed.
func (s *Spec) IsPreset() bool { return len(s.Columns) > 0 }

// Row is one record. Columns that it does not name keep their values or defaults.
type Row struct {
	Fields []serde.Field
	// Keys is how many of the first fields are the key.
	Keys int
	// Rising, if set, names an integer field: no row is replaced by one in which that is lower, unless this is a correction.
	Rising string
	// Delete removes the row that has the key.
	Delete bool
	// Span, if set, makes Delete remove every row whose last key column lies in it.
	Span *stream.Span
	// Replaces are prefixes. A column that starts with one becomes null unless the row names it.
	Replaces []string
	// MustBeNew refuses the row if its key is taken.
	MustBeNew bool
	// Plain, if set, may have a field as the number or the bytes that it was written as, for a column that was made for those.
	Plain  func(column string) (serde.Field, bool)
	Record *stream.Record

	// The table sets these: what the database is given for each field, and the row's place in its statement.
	stored []cell
	place  int
}

// IsCorrection reports whether a repair or a retraction sent a record.
func IsCorrection(r *stream.Record) bool {
	if r == nil {
		return false
	}
	_, marked := r.Header(stream.HeaderReplay)
	return marked
}
