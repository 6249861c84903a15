package table

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rekap/rekap/internal/serde"
)

const (
	// Records add no columns to a table that has this many.
	maxColumns = 200
	// PostgreSQL would cut a longer name short, and so could give two fields one column.
	maxNameBytes = 63
)

// misfit is a row that the table cannot take.
type misfit struct{ error }

func misfitf(format string, args ...any) error { return misfit{fmt.Errorf(format, args...)} }

// CheckName says why a name cannot be that of a new table or column.
func CheckName(name string) error {
	if name == "" || len(name) > maxNameBytes || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("%.100q cannot be a name in SQL, which takes 1 to %d bytes and no control characters", name, maxNameBytes)
	}
	return nil
}

// prepareFor looks at the table again, as others may have altered it. If rows will alter it, the
// lock comes before any row is written, so that two writers do not wait for each other.
func (t *Table) prepareFor(ctx context.Context, tx *sql.Tx, rows []Row) error {
	if t.spec.IsPreset() || len(rows) == 0 {
		return nil
	}
	if err := t.reload(ctx, tx); err != nil {
		return err
	}
	if t.Exists() && (!t.spec.Evolve || !slices.ContainsFunc(rows, func(r Row) bool { return len(t.missing(r)) > 0 })) {
		return nil
	}
	if err := t.db.LockSchema(ctx, tx); err != nil {
		return err
	}
	return t.reload(ctx, tx)
}

// fit makes a row what the table takes, and adds the columns that it may. It returns those of the row's fields.
func (t *Table) fit(ctx context.Context, tx *sql.Tx, row *Row) (columns []columnType, err error) {
	if !t.spec.IsPreset() {
		if err := t.checkFields(*row); err != nil {
			return nil, err
		}
		if err := t.makeRoom(ctx, tx, *row); err != nil {
			return nil, err
		}
	}
	// What still has no column is null, or optional in a preset.
	if lacksColumn := func(f serde.Field) bool { return !t.Has(f.Name) }; slices.ContainsFunc(row.Fields, lacksColumn) {
		row.Fields = slices.DeleteFunc(slices.Clone(row.Fields), lacksColumn)
	}
	if len(row.Replaces) > 0 {
		row.Fields = slices.Concat(row.Fields, t.replacedColumns(*row))
	}
	if len(row.Fields) == 0 && !row.Delete {
		return nil, misfitf("it has no value for any column")
	}
	for _, field := range row.Fields {
		columns = append(columns, t.types[t.fold(field.Name)])
	}
	return columns, nil
}

func (t *Table) checkFields(row Row) error {
	seen := make(map[string]bool, len(row.Fields))
	for _, field := range row.Fields {
		if seen[t.fold(field.Name)] {
			return misfitf("two of its fields belong in the column %.100q", field.Name)
		}
		seen[t.fold(field.Name)] = true
	}
	key := row.Fields[:row.Keys]
	if t.spec.KeyVaries && len(t.key) > 0 &&
		(len(key) != len(t.key) || slices.ContainsFunc(t.key, func(column string) bool { return !t.among(key, column) })) {
		return misfitf("the fields of its key are not those of the table's key, %s; name them in pk.fields", quotedList(t.key))
	}
	for _, field := range key {
		if t.Exists() && !t.Has(field.Name) {
			return misfitf("the table has no column %.100q for its key; check pk.fields", field.Name)
		}
	}
	return nil
}

func (t *Table) among(fields []serde.Field, column string) bool {
	column = t.fold(column)
	return slices.ContainsFunc(fields, func(f serde.Field) bool { return t.fold(f.Name) == column })
}

func (t *Table) missing(row Row) (columns []Column) {
	for i, field := range row.Fields {
		mayBeLeftOut := field.Kind == serde.Unknown || field.Null && t.Exists() && !t.spec.Evolve
		if !row.Delete && !mayBeLeftOut && !t.Has(field.Name) {
			columns = append(columns, Column{Name: field.Name, Kind: field.Kind, Optional: i >= row.Keys})
		}
	}
	return columns
}

func (t *Table) makeRoom(ctx context.Context, tx *sql.Tx, row Row) error {
	columns := t.missing(row)
	for _, column := range columns {
		isTwin := func(name string) bool { return strings.EqualFold(name, column.Name) && !t.among(row.Fields, name) }
		if i := slices.IndexFunc(t.names, isTwin); i >= 0 {
			return misfitf("the table has no column %.100q, but has %q, which differs only in case; rename that, or add this one by hand", column.Name, t.names[i])
		}
	}
	switch {
	case len(columns) == 0:
		return nil
	case t.Exists() && !t.spec.Evolve:
		return misfitf("the table has no column %.100q; add it, or set auto.evolve to true", columns[0].Name)
	case len(t.names)+len(columns) > maxColumns:
		return misfitf("its new fields, such as %.100q, would give the table over %d columns; add those that you want by hand", columns[0].Name, maxColumns)
	}
	for _, column := range columns {
		if err := cmp.Or(CheckName(column.Name), t.dialect.checkColumnName(column.Name)); err != nil {
			return misfit{err}
		}
	}
	if !t.Exists() {
		return t.create(ctx, tx, columns, row.Keys)
	}
	return t.addColumns(ctx, tx, columns)
}

func (t *Table) replacedColumns(row Row) (nulls []serde.Field) {
	for _, column := range t.names {
		covers := func(prefix string) bool { return strings.HasPrefix(t.fold(column), t.fold(prefix)) }
		if slices.ContainsFunc(row.Replaces, covers) && !t.among(row.Fields, column) && !t.types[t.fold(column)].generated {
			nulls = append(nulls, serde.Field{Name: column, Null: true})
		}
	}
	return nulls
}
