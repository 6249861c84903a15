package table

import (
	"errors"
	"fmt"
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

// convert sets what is stored for each of a row's fields.
func (t *Table) convert(row Row) (err error) {
	for i := range row.Fields {
		field, inKey := &row.Fields[i], i < row.Keys
		column := t.types[t.fold(field.Name)]
		switch {
		case !row.Delete && (column.generated || column.identity && !inKey && !t.spec.InsertOnly):
			return misfitf("the database generates the column %q; make it a plain column, or leave the field out", field.Name)
		case field.Null:
			field.stored, err = nil, nil
		case t.db.IsPostgres():
			field.stored, err = postgresValue(*field, column, inKey)
		default:
			field.stored, err = sqliteValue(*field, column, inKey)
		}
		if err != nil {
			return misfitf("the column %q (%s) cannot hold %s, which %w; %s", field.Name, column.declared, field.describe(), err, t.cure(*field))
		}
	}
	return nil
}

func (t *Table) cure(f Field) string {
	switch {
	case f.Kind == Bytes:
		return "give the column the type bytea, or change the field"
	case f.Kind.isNumber() && t.db.IsPostgres():
		return "give the column the type numeric, or change the field"
	case hasNUL(f.Text) && t.db.IsPostgres():
		return "give the column the type bytea, or change the field"
	default:
		return "give the column the type text, or change the field"
	}
}

func (k Kind) isNumber() bool {
	return k == Integer || k == Int32 || k == Decimal || k == Number || k == Float32 || k == Float64
}

func (f Field) describe() string {
	switch {
	case f.Kind == Bytes:
		return "the value"
	case f.Kind.isNumber() || f.Kind == Boolean || f.Kind == JSON:
		return fmt.Sprintf("%.100s", f.Text)
	default:
		return fmt.Sprintf("%.100q", f.Text)
	}
}
