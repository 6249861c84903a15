package table

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/rekap/rekap/internal/database"
)

// layout is what the database says of a table. It is replaced whole, never changed.
type layout struct {
	names, key []string
	// firstKey is the column by which the primary key's index sorts first.
	firstKey string
	// types are by folded name.
	types    map[string]columnType
	readable bool
}

func (t *Table) load(ctx context.Context, tx *sql.Tx) error {
	t.recordName = t.fold(t.offsetsName())
	if t.spec.Schema != "" {
		var current sql.NullString
		if err := tx.QueryRowContext(ctx, `SELECT current_schema()`).Scan(&current); err != nil {
			return err
		}
		if current.String == t.spec.Schema {
			t.recordName = t.spec.Name
		}
	}
	return t.reload(ctx, tx)
}

func (t *Table) reload(ctx context.Context, tx *sql.Tx) (err error) {
	t.layout, err = t.describeSelf(ctx, tx)
	return err
}

func (t *Table) describeSelf(ctx context.Context, tx *sql.Tx) (layout, error) {
	found, err := t.describe(ctx, tx, t.spec.Name)
	if err == nil && len(found.names) == 0 && t.spec.MustExist {
		err = fmt.Errorf("there is no table %s; create it, or set auto.create to true", t.Name())
	}
	return found, err
}

func (t *Table) describe(ctx context.Context, tx *sql.Tx, name string) (layout, error) {
	columns, err := t.dialect.columns(ctx, tx, &t.spec, name)
	found := layout{types: map[string]columnType{}}
	for _, c := range columns {
		found.names, found.types[t.fold(c.name)], found.readable = append(found.names, c.name), c.columnType, c.readable
		if c.inKey {
			found.key = append(found.key, c.name)
		}
		if c.firstInKey {
			found.firstKey = c.name
		}
	}
	return found, err
}

// describedColumn is a row of a dialect's query for a table's columns.
type describedColumn struct {
	columnType
	name                        string
	inKey, firstInKey, readable bool
}

func queryColumns(ctx context.Context, tx *sql.Tx, query, table string) (columns []describedColumn, err error) {
	err = database.Each(ctx, tx, query, []any{table}, func(rows *sql.Rows) error {
		var c describedColumn
		err := rows.Scan(&c.name, &c.inKey, &c.firstInKey, &c.readable, &c.declared, &c.cast, &c.base, &c.modifier, &c.isArray, &c.generated, &c.identity)
		columns = append(columns, c)
		return err
	})
	return columns, err
}
