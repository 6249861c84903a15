package table

import (
	"context"
	"database/sql"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/serde"
)

// dialect is all in which a table in PostgreSQL differs from one in SQLite.
type dialect interface {
	// fold gives one spelling to the names that the database takes for the same.
	fold(name string) string
	// cast turns an expression of text into one of the column's type.
	cast(expression string, column columnType) string
	// value returns what the database is given for a field that is not null, or why the column would change it.
	value(f serde.Field, column *columnType, inKey bool) (cell, error)
	// isPlain reports whether a column is for whole numbers or bytes, as Kafka Connect makes them for logical types that it does not know.
	isPlain(column columnType) bool
	// typeToHold names a column type that keeps the field as it is.
	typeToHold(f serde.Field) string

	typeName(kind serde.Kind) string
	// checkColumnName refuses a name that the database reserves.
	checkColumnName(name string) error
	// keyedTableOptions end the CREATE TABLE of a table with a primary key.
	keyedTableOptions() string
	// nullableKey names the kind of constraint whose columns may be null.
	nullableKey() string
	// sortableTime returns an expression that sorts by time, for a preset's time with any decimals.
	sortableTime(expression string) string
	// indexesQuery selects the names of a table's indexes.
	indexesQuery(spec *Spec) (query string, args []any)
	// indexName is "" if the database chooses one.
	indexName(table string) string
	// columns describes a table or view of the spec's schema. It returns none if there is no such table.
	columns(ctx context.Context, tx *sql.Tx, spec *Spec, name string) ([]describedColumn, error)

	// ownTablesQuery selects the names of those of the sink's own tables that exist.
	ownTablesQuery() string
	// viewedTablesQuery selects the names of the tables that the spec's view reads and that have its first column.
	viewedTablesQuery(spec *Spec) (query string, args []any)
	// anySpelling is the condition that table_name means the table whose recordName is $1.
	anySpelling() string
	// rowLock returns the clause, if the database has row locks.
	rowLock(clause string) string
	// anyRowOrder is an ORDER BY clause that makes it quick to find one row, or "".
	anyRowOrder(firstKey string) string

	// beginWrite prepares a transaction in which rows may be refused one by one.
	beginWrite(ctx context.Context, tx *sql.Tx) error
	// input returns what an INSERT takes after its columns, and the condition on the key with which a DELETE finds the rows.
	input(columns []columnType) (insert, matchKey string)
	// execute runs a statement that was built on input.
	execute(ctx context.Context, tx *sql.Tx, statement string, rows []*Row) error
	// writesAtOnce reports whether one statement takes all rows, and so must not meet a key twice.
	writesAtOnce() bool
	// constraintColumns returns those of a constraint or a unique index, if the database can tell.
	constraintColumns(ctx context.Context, tx *sql.Tx, spec *Spec, name string) ([]string, error)
	// refusedColumn returns the column whose value the database refused, or "" if that is not known.
	refusedColumn(ctx context.Context, tx *sql.Tx, l layout, row Row, refusal error) (string, error)
}

func dialectOf(db *database.DB) dialect {
	if db.IsPostgres() {
		return postgres{}
	}
	return sqlite{}
}
