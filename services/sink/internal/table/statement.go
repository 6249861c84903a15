package table

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/rekap/rekap/internal/database"
)

// execute writes rows of one shape. Names go into the statement quoted, and values only as parameters.
func (t *Table) execute(ctx context.Context, tx *sql.Tx, rows []*Row) error {
	if len(rows) == 0 {
		return nil
	}
	err := t.dialect.execute(ctx, tx, t.statement(rows[0]), rows)
	return t.explainFailure(err, rows[0].Fields[:rows[0].Keys])
}

func (t *Table) deleteAlone(ctx context.Context, tx *sql.Tx, row Row) error {
	where, key := t.Where(), row.Fields[:row.Keys]
	if row.Span != nil {
		where.Within(key[len(key)-1].Name, *row.Span)
		key = key[:len(key)-1]
	}
	for _, field := range key {
		where.OneOf(field)
	}
	_, err := tx.ExecContext(ctx, "DELETE FROM "+t.Name()+where.String(), where.Args...)
	return err
}

// statement takes one parameter for each of the row's fields.
func (t *Table) statement(shape *Row) string {
	var names, updates []string
	var types []columnType
	for i, field := range shape.Fields {
		name := database.Quote(field.Name)
		names, types = append(names, name), append(types, t.types[field.Name])
		if i >= shape.Keys {
			updates = append(updates, name+" = excluded."+name)
		}
	}
	source, matchKey := t.dialect.input(types)
	key := strings.Join(names[:shape.Keys], ", ")
	if t.spec.NullsInKey {
		key = t.KeyOrder()
	}
	if shape.Delete {
		return fmt.Sprintf("DELETE FROM %s WHERE (%s) %s", t.Name(), key, matchKey)
	}
	insert := fmt.Sprintf("INSERT INTO %s AS stored (%s) %s", t.Name(), strings.Join(names, ", "), source)
	switch {
	case t.spec.InsertOnly || shape.MustBeNew:
		return insert
	case len(updates) == 0:
		return fmt.Sprintf("%s ON CONFLICT (%s) DO NOTHING", insert, key)
	}
	upsert := fmt.Sprintf("%s ON CONFLICT (%s) DO UPDATE SET %s", insert, key, strings.Join(updates, ", "))
	if risingField(shape) >= 0 {
		upsert += fmt.Sprintf(" WHERE stored.%[1]s IS NULL OR excluded.%[1]s >= stored.%[1]s", database.Quote(shape.Rising))
	}
	return upsert
}
