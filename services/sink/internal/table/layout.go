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

const (
	sqliteColumns = `SELECT name, pk > 0, pk = 1, TRUE, type, '', '', -1, FALSE, hidden > 1, FALSE FROM pragma_table_xinfo($1) WHERE hidden <> 1`
	sqliteStrict  = `SELECT EXISTS (SELECT 1 FROM pragma_table_list($1) WHERE strict)`
	// The chain leads from the column's type through domains and arrays to the base type.
	postgresColumns = `SELECT attname, COALESCE(attnum = ANY (indkey), FALSE), COALESCE(attnum = indkey[0], FALSE), has_table_privilege(attrelid, 'SELECT'),
			format_type(atttypid, atttypmod), format_type(atttypid, -1), base.name, base.modifier, base.is_array, attgenerated <> '', attidentity = 'a'
		FROM pg_attribute LEFT JOIN pg_index ON indrelid = attrelid AND indisprimary, LATERAL (
			WITH RECURSIVE chain (id, modifier, is_array, depth) AS (
				SELECT atttypid, atttypmod, FALSE, 0
				UNION ALL
				SELECT CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END,
					is_array OR typtype <> 'd', depth + 1
				FROM chain, LATERAL (SELECT * FROM pg_type WHERE oid = id LIMIT 1) AS link WHERE typtype = 'd' OR typcategory = 'A')
			SELECT (SELECT typname FROM pg_type WHERE oid = id) AS name, modifier, is_array FROM chain ORDER BY depth DESC LIMIT 1) AS base
		WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum`
)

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
	query, strict := sqliteColumns, false
	if t.db.IsPostgres() {
		query, name = postgresColumns, t.spec.qualify(name)
	} else if err := tx.QueryRowContext(ctx, sqliteStrict, name).Scan(&strict); err != nil {
		return layout{}, err
	}
	found := layout{types: map[string]columnType{}}
	err := database.Each(ctx, tx, query, []any{name}, func(rows *sql.Rows) error {
		var column string
		var c columnType
		var inKey, firstInKey bool
		err := rows.Scan(&column, &inKey, &firstInKey, &found.readable, &c.declared, &c.cast, &c.base, &c.modifier, &c.isArray, &c.generated, &c.identity)
		if !t.db.IsPostgres() {
			c.base = affinity(c.declared, strict)
		}
		found.names, found.types[t.fold(column)] = append(found.names, column), c
		if inKey {
			found.key = append(found.key, column)
		}
		if firstInKey {
			found.firstKey = column
		}
		return err
	})
	return found, err
}
