package table

import (
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/rekap/rekap/internal/serde"
)

// A value arrives unchanged or not at all. Both databases would round, cut or reinterpret some without
// an error, so each value is checked against its column's type before it is written.

// columnType is what the database says of a column.
type columnType struct {
	// declared is the type as people know it, and cast is the same without a length or a scale.
	declared, cast string
	// base is PostgreSQL's name for the type under any domain and array, or SQLite's affinity.
	base string
	// modifier is PostgreSQL's code for the base type's length, precision or scale, or -1.
	modifier int
	isArray  bool
	// generated columns take no value, and identity columns take one only in a new row.
	generated, identity bool
}

var (
	errLosesDigits = errors.New("would lose digits")
	errRespelled   = errors.New("is text, and would become a number that is spelled otherwise")
)

// MayBePlain reports whether a field is of a logical type for which Row.Plain is asked.
func MayBePlain(f serde.Field) bool { return f.Kind > serde.Instant }

// cell is what the database is given for a field. PostgreSQL takes the text, and SQLite the value. Keys are compared by their text.
type cell struct {
	pgtype.Text
	value any
}

// convert fills in what is stored for each of a row's fields, whose columns are given.
func (t *Table) convert(row *Row, columns []columnType) (err error) {
	for i, field := range row.Fields {
		column, inKey := &columns[i], i < row.Keys
		if !row.Delete && (column.generated || column.identity && !inKey && !t.spec.InsertOnly) {
			return misfitf("the database generates the column %q; make it a plain column, or leave the field out", field.Name)
		}
		if field.Null {
			continue
		}
		if MayBePlain(field) && row.Plain != nil && t.dialect.isPlain(*column) {
			if plain, ok := row.Plain(field.Name); ok {
				field = plain
			}
		}
		row.stored[i], err = t.dialect.value(field, column, inKey)
		if err != nil {
			change := "change the field"
			if errors.Is(err, errRoundedTime) {
				change += ", as the transform TimestampConverter does"
			}
			return misfitf("the column %q (%s) cannot hold %s, which %w; give the column the type %s, or %s",
				field.Name, column.declared, describeValue(field), err, t.dialect.typeToHold(field), change)
		}
	}
	return nil
}

func describeValue(f serde.Field) string {
	switch {
	case f.Kind == serde.Bytes:
		return "the value"
	case f.Kind.IsNumber() || f.Kind == serde.Boolean || f.Kind == serde.JSON:
		return fmt.Sprintf("%.100s", f.Text)
	default:
		return fmt.Sprintf("%.100q", f.Text)
	}
}
