package table

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/serde"
)

type postgres struct{}

const (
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

var postgresSystemColumns = []string{"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}

func (postgres) fold(name string) string { return name }

func (postgres) cast(expression string, column columnType) string {
	return fmt.Sprintf("CAST(%s::text AS %s)", expression, column.cast)
}

func (postgres) value(f serde.Field, column *columnType, inKey bool) (cell, error) {
	text, err := postgresValue(f, column, inKey)
	return cell{Text: pgtype.Text{String: text, Valid: true}}, err
}

func (postgres) isPlain(column columnType) bool {
	return !column.isArray && (numberBits[column.base] > 0 || column.base == "numeric" || column.base == "bytea")
}

func (postgres) constraintColumns(ctx context.Context, tx *sql.Tx, spec *Spec, name string) (columns []string, err error) {
	const query = `SELECT attname FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum IN (
		SELECT unnest(conkey) FROM pg_constraint WHERE conrelid = attrelid AND conname = $2
		UNION SELECT unnest(indkey) FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = attrelid AND relname = $2) ORDER BY attnum`
	err = database.Each(ctx, tx, query, []any{spec.Identifier(), name}, func(rows *sql.Rows) error {
		columns = append(columns, "")
		return rows.Scan(&columns[len(columns)-1])
	})
	return columns, err
}

func (postgres) typeToHold(f serde.Field) string {
	switch {
	case f.Kind.IsNumber():
		return "numeric"
	case f.Kind == serde.Bytes || hasNUL(f.Text):
		return "bytea"
	default:
		return "text"
	}
}

func (postgres) typeName(kind serde.Kind) string { return columnTypes[kind].postgres }

func (postgres) checkColumnName(name string) error {
	if slices.Contains(postgresSystemColumns, name) {
		return fmt.Errorf("PostgreSQL keeps the column name %q for itself", name)
	}
	return nil
}

func (postgres) keyedTableOptions() string { return "" }

func (postgres) nullableKey() string { return "UNIQUE" }

func (postgres) sortableTime(expression string) string { return expression }

func (postgres) indexesQuery(spec *Spec) (string, []any) {
	return `SELECT relname FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = to_regclass($1)`, []any{spec.Identifier()}
}

// PostgreSQL chooses a name that is free and short enough.
func (postgres) indexName(string) string { return "" }

func (postgres) columns(ctx context.Context, tx *sql.Tx, spec *Spec, name string) ([]describedColumn, error) {
	return queryColumns(ctx, tx, postgresColumns, spec.qualify(name))
}

func (postgres) ownTablesQuery() string {
	return `SELECT name FROM unnest(ARRAY['rekap_offsets', 'rekap_tables']) AS name WHERE to_regclass(name) IS NOT NULL`
}

func (postgres) viewedTablesQuery(spec *Spec) (string, []any) {
	return `SELECT DISTINCT relname FROM pg_rewrite AS rule
		JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = rule.oid
		JOIN pg_class AS viewed ON viewed.oid = refobjid AND relkind IN ('r', 'p')
		JOIN pg_attribute ON attrelid = viewed.oid AND attname = $2
		WHERE ev_class = to_regclass($1)`, []any{spec.qualify(spec.View), spec.Columns[0].Name}
}

func (postgres) anySpelling() string { return `table_name IN ($1, current_schema() || '.' || $1)` }

func (postgres) rowLock(clause string) string { return clause }

// A scan would first pass all the pages that deleted rows have left empty.
func (postgres) anyRowOrder(firstKey string) string {
	if firstKey == "" {
		return ""
	}
	return " ORDER BY " + database.Quote(firstKey)
}

// A deferred constraint fails at the commit, when it is too late to find the row that broke it.
func (postgres) beginWrite(ctx context.Context, tx *sql.Tx) error {
	_, err := tx.ExecContext(ctx, "SET CONSTRAINTS ALL IMMEDIATE")
	return err
}

// One array for each column makes one statement of any number of rows. An identity column takes the record's value too.
func (d postgres) input(columns []columnType) (insert, matchKey string) {
	var arrays, aliases, values []string
	for i, column := range columns {
		alias := fmt.Sprintf("c%d", i)
		arrays, aliases = append(arrays, fmt.Sprintf("$%d::text[]", i+1)), append(aliases, alias)
		values = append(values, d.cast("batch."+alias, column))
	}
	rows := fmt.Sprintf("SELECT %s FROM unnest(%s) AS batch (%s)", strings.Join(values, ", "), strings.Join(arrays, ", "), strings.Join(aliases, ", "))
	return "OVERRIDING SYSTEM VALUE " + rows, "IN (" + rows + ")"
}

func (postgres) execute(ctx context.Context, tx *sql.Tx, statement string, rows []*Row) error {
	arrays := make([]any, len(rows[0].stored))
	for i := range arrays {
		values := make(pgtype.FlatArray[*pgtype.Text], len(rows))
		for j, row := range rows {
			values[j] = &row.stored[i].Text
		}
		arrays[i] = values
	}
	_, err := tx.ExecContext(ctx, statement, arrays...)
	return err
}

func (postgres) writesAtOnce() bool { return true }

// refusedColumn returns "" if each value is one of its column's type, so that a constraint is the cause.
func (postgres) refusedColumn(ctx context.Context, tx *sql.Tx, l layout, row Row, _ error) (name string, err error) {
	if _, err := tx.ExecContext(ctx, "SAVEPOINT probe"); err != nil {
		return "", err
	}
	for _, field := range row.Fields {
		// A column that the row itself added is gone again.
		column, exists := l.types[field.Name]
		if !exists || field.Null || column.declared == "text" {
			continue
		}
		text, _ := postgresValue(field, &column, false) // the row has passed this check
		if _, err := tx.ExecContext(ctx, "SELECT CAST($1::text AS "+column.declared+")", text); database.IsDataError(err) {
			name = field.Name
			break
		} else if err != nil {
			return "", err
		}
	}
	_, err = tx.ExecContext(ctx, "ROLLBACK TO probe; RELEASE probe")
	return name, err
}
