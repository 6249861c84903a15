package table

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/serde"
)

type sqlite struct{}

const (
	sqliteColumns = `SELECT name, pk > 0, pk = 1, TRUE, type, '', '', -1, FALSE, hidden > 1, FALSE FROM pragma_table_xinfo($1) WHERE hidden <> 1`
	sqliteStrict  = `SELECT EXISTS (SELECT 1 FROM pragma_table_list($1) WHERE strict)`
)

func (sqlite) fold(name string) string { return LowerASCII(name) }

// LowerASCII is how SQLite compares names, and what PostgreSQL makes of one without quotes.
func LowerASCII(name string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r - 'A' + 'a'
		}
		return r
	}, name)
}

// SQLite converts by the column's affinity.
func (sqlite) cast(expression string, _ columnType) string { return expression }

func (sqlite) value(f serde.Field, column *columnType, inKey bool) (cell, error) {
	value, err := sqliteValue(f, *column, inKey)
	text, isText := value.(string)
	if !isText {
		text = f.Text
	}
	return cell{pgtype.Text{String: text, Valid: true}, value}, err
}

func (sqlite) isPlain(column columnType) bool {
	declared := strings.ToUpper(column.declared)
	return declared == "BLOB" || strings.HasSuffix(declared, "INT") && declared != "POINT" || declared == "INTEGER"
}

func (sqlite) constraintColumns(context.Context, *sql.Tx, *Spec, string) ([]string, error) {
	return nil, nil
}

func (sqlite) typeToHold(serde.Field) string { return "text" }

func (sqlite) typeName(kind serde.Kind) string { return columnTypes[kind].sqlite }

func (sqlite) checkColumnName(string) error { return nil }

func (sqlite) keyedTableOptions() string { return " WITHOUT ROWID" }

func (sqlite) nullableKey() string { return "PRIMARY KEY" }

// The Z of a whole second would sort after the point of a fraction.
func (sqlite) sortableTime(expression string) string { return "rtrim(" + expression + ", 'Z')" }

func (sqlite) indexesQuery(spec *Spec) (string, []any) {
	return `SELECT name FROM pragma_index_list($1)`, []any{spec.Name}
}

func (sqlite) indexName(table string) string { return database.Quote(table + "_index") }

func (sqlite) columns(ctx context.Context, tx *sql.Tx, _ *Spec, name string) ([]describedColumn, error) {
	var strict bool
	if err := tx.QueryRowContext(ctx, sqliteStrict, name).Scan(&strict); err != nil {
		return nil, err
	}
	columns, err := queryColumns(ctx, tx, sqliteColumns, name)
	for i := range columns {
		columns[i].base = affinity(columns[i].declared, strict)
	}
	return columns, err
}

func (sqlite) ownTablesQuery() string {
	return `SELECT name FROM sqlite_schema WHERE name IN ('rekap_offsets', 'rekap_tables')`
}

// SQLite keeps only a view's text, in which rekap has quoted the table's name.
func (sqlite) viewedTablesQuery(spec *Spec) (string, []any) {
	return `SELECT viewed.name FROM sqlite_schema AS shown, sqlite_schema AS viewed
		WHERE shown.type = 'view' AND shown.name = $1 COLLATE NOCASE AND viewed.type = 'table'
		AND instr(lower(shown.sql), lower('"' || viewed.name || '"')) > 0
		AND EXISTS (SELECT 1 FROM pragma_table_info(viewed.name) WHERE name = $2)`, []any{spec.View, spec.Columns[0].Name}
}

func (sqlite) anySpelling() string { return `lower(table_name) = $1` }

// SQLite admits one writer at a time.
func (sqlite) rowLock(string) string { return "" }

func (sqlite) anyRowOrder(string) string { return "" }

func (sqlite) beginWrite(context.Context, *sql.Tx) error { return nil }

func (sqlite) input(columns []columnType) (insert, matchKey string) {
	parameters := make([]string, len(columns))
	for i := range parameters {
		parameters[i] = fmt.Sprintf("$%d", i+1)
	}
	row := "(" + strings.Join(parameters, ", ") + ")"
	return "VALUES " + row, "= " + row
}

func (sqlite) execute(ctx context.Context, tx *sql.Tx, statement string, rows []*Row) error {
	prepared, err := tx.PrepareContext(ctx, statement)
	if err != nil {
		return err
	}
	defer prepared.Close()
	values := make([]any, len(rows[0].stored))
	for _, row := range rows {
		for i := range values {
			values[i] = row.stored[i].value
		}
		if _, err := prepared.Exec(values...); err != nil {
			return err
		}
	}
	return nil
}

func (sqlite) writesAtOnce() bool { return false }

func (sqlite) refusedColumn(_ context.Context, _ *sql.Tx, l layout, _ Row, refusal error) (string, error) {
	if database.IsNotRowID(refusal) {
		return l.firstKey, nil
	}
	return "", nil
}
