package table

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/rekap/rekap/internal/database"
)

// execute writes rows of one shape. Names go into the statement quoted, and values only as parameters.
func (t *Table) execute(ctx context.Context, tx *sql.Tx, rows []Row) (err error) {
	if len(rows) == 0 {
		return nil
	}
	defer func() { err = t.explainFailure(err, rows[0].Fields[:rows[0].Keys]) }()
	statement, args := t.statement(rows[0]), make([]any, len(rows[0].Fields))
	if t.db.IsPostgres() {
		// One array for each column makes one statement of any number of rows.
		for i := range args {
			values := make(pgtype.FlatArray[pgtype.Text], len(rows))
			for j, row := range rows {
				values[j].String, values[j].Valid = row.Fields[i].stored.(string)
			}
			args[i] = values
		}
		_, err := tx.ExecContext(ctx, statement, args...)
		return err
	}
	prepared, err := tx.PrepareContext(ctx, statement)
	if err != nil {
		return err
	}
	defer prepared.Close()
	for _, row := range rows {
		for i, field := range row.Fields {
			args[i] = field.stored
		}
		if _, err := prepared.Exec(args...); err != nil {
			return err
		}
	}
	return nil
}

// statement takes one parameter for each of the row's fields.
func (t *Table) statement(shape Row) string {
	var names, values, arrays, aliases, updates []string
	for i, field := range shape.Fields {
		name, value := database.Quote(field.Name), fmt.Sprintf("$%d", i+1)
		if t.db.IsPostgres() {
			arrays, aliases = append(arrays, value+"::text[]"), append(aliases, fmt.Sprintf("c%d", i))
			value = "batch." + aliases[i]
		}
		names, values = append(names, name), append(values, t.Cast(value, field.Name))
		if i >= shape.Keys {
			updates = append(updates, name+" = excluded."+name)
		}
	}
	source := "VALUES (" + strings.Join(values, ", ") + ")"
	if t.db.IsPostgres() {
		source = fmt.Sprintf("SELECT %s FROM unnest(%s) AS batch (%s)",
			strings.Join(values, ", "), strings.Join(arrays, ", "), strings.Join(aliases, ", "))
	}
	key := strings.Join(names[:shape.Keys], ", ")
	if shape.Delete {
		if !t.db.IsPostgres() {
			source = strings.TrimPrefix(source, "VALUES ")
			return fmt.Sprintf("DELETE FROM %s WHERE (%s) = %s", t.Name(), key, source)
		}
		return fmt.Sprintf("DELETE FROM %s WHERE (%s) IN (%s)", t.Name(), key, source)
	}
	if t.db.IsPostgres() { // an identity column takes the record's value too
		source = "OVERRIDING SYSTEM VALUE " + source
	}
	insert := fmt.Sprintf("INSERT INTO %s AS stored (%s) %s", t.Name(), strings.Join(names, ", "), source)
	switch {
	case t.spec.InsertOnly:
		return insert
	case len(updates) == 0:
		return fmt.Sprintf("%s ON CONFLICT (%s) DO NOTHING", insert, key)
	}
	upsert := fmt.Sprintf("%s ON CONFLICT (%s) DO UPDATE SET %s", insert, key, strings.Join(updates, ", "))
	if t.risingField(shape) >= 0 {
		upsert += fmt.Sprintf(" WHERE stored.%[1]s IS NULL OR excluded.%[1]s >= stored.%[1]s", database.Quote(t.spec.Rising))
	}
	return upsert
}
