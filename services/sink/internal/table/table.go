package table

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/runtime/stream"
)

// Table is a table, whoever created it. Unless it is a preset, the first row
// creates it, and only one goroutine may write through a Table.
type Table struct {
	db      *database.DB
	dialect dialect
	spec    Spec
	// recordName is the one spelling of its name under which rekap_tables knows it.
	recordName string
	layout
}

// migrations make the sink's own tables. Each can be repeated, which brings back one that was dropped.
var migrations = []string{offsetsTable, recordsTable}

// Ensure creates a preset's table, key and view if they are missing, and alters no row or column that exists.
func Ensure(ctx context.Context, db *database.DB, spec Spec) (*Table, error) {
	if err := db.Migrate(ctx, "sink", migrations...); err != nil {
		return nil, db.Wrap("preparing", err)
	}
	t := &Table{db: db, dialect: dialectOf(db), spec: spec}
	if err := db.Update(ctx, func(tx *sql.Tx) error { return t.ensure(ctx, tx) }); err != nil {
		return nil, db.Wrap("preparing table "+t.Name()+" of", err)
	}
	return t, nil
}

// Open creates nothing, and fails if the table is missing.
func Open(ctx context.Context, db *database.DB, spec Spec) (*Table, error) {
	if err := db.Ping(ctx); err != nil {
		return nil, err
	}
	t := &Table{db: db, dialect: dialectOf(db), spec: spec}
	if err := db.View(ctx, func(tx *sql.Tx) error { return t.load(ctx, tx) }); err != nil {
		return nil, db.Wrap("reading", err)
	}
	if !t.Exists() {
		return nil, fmt.Errorf("%s has no table %s: %w", db.Name, t.Name(), ErrMissing)
	}
	return t, nil
}

// ErrMissing is wrapped by the error of Open for a table that does not exist.
var ErrMissing = errors.New("start the sink, which creates it, or check --db and --table")

func (t *Table) ensure(ctx context.Context, tx *sql.Tx) error {
	if err := t.db.LockSchema(ctx, tx); err != nil {
		return err
	}
	own, err := t.ownTables(ctx, tx)
	if err == nil && len(own) < len(migrations) {
		_, err = tx.ExecContext(ctx, strings.Join(migrations, ";"))
	}
	if err != nil {
		return err
	}
	if err := t.load(ctx, tx); err != nil || !t.spec.IsPreset() {
		return err
	}
	isIndexed, err := t.checkShape(ctx, tx)
	if err != nil {
		return err
	}
	if !t.Exists() {
		if err := t.create(ctx, tx, t.spec.Columns, t.spec.KeyColumns); err != nil {
			return err
		}
		// Offsets that outlived their table would keep the new one from being filled.
		if _, err := tx.ExecContext(ctx, `DELETE FROM rekap_offsets WHERE `+t.dialect.anySpelling(), t.recordName); err != nil {
			return err
		}
	}
	for _, column := range t.spec.Columns {
		if !column.Optional && !t.Has(column.Name) {
			return stream.Fatalf("it exists without the column %s; add the column, or name another table", database.Quote(column.Name))
		}
	}
	if !isIndexed {
		if err := t.createKeyIndex(ctx, tx); err != nil {
			return err
		}
	}
	return t.ensureView(ctx, tx)
}

// ownTables returns those of the sink's own tables that exist.
func (t *Table) ownTables(ctx context.Context, tx *sql.Tx) (map[string]bool, error) {
	own := map[string]bool{}
	return own, database.Each(ctx, tx, t.dialect.ownTablesQuery(), nil, func(rows *sql.Rows) error {
		var name string
		err := rows.Scan(&name)
		own[name] = true
		return err
	})
}

func (t *Table) create(ctx context.Context, tx *sql.Tx, columns []Column, keyColumns int) error {
	var definitions, key []string
	for i, column := range columns {
		definitions = append(definitions, t.define(column))
		if i < keyColumns {
			key = append(key, column.Name)
		}
	}
	options := ""
	if len(key) > 0 && t.spec.NullsInKey {
		definitions = append(definitions, t.dialect.nullableKey()+" ("+quotedList(key)+")")
	} else if len(key) > 0 {
		definitions = append(definitions, "PRIMARY KEY ("+quotedList(key)+")")
		options = t.dialect.keyedTableOptions()
	}
	statement := fmt.Sprintf("CREATE TABLE %s (%s)%s", t.Name(), strings.Join(definitions, ", "), options)
	if len(t.spec.Index) > 0 {
		statement += fmt.Sprintf("; CREATE INDEX %s ON %s (%s)", t.dialect.indexName(t.spec.Name), t.Name(), quotedList(t.spec.Index))
	}
	if _, err := tx.ExecContext(ctx, statement); err != nil {
		return t.explainFailure(err, nil)
	}
	return t.reload(ctx, tx)
}

func (t *Table) addColumns(ctx context.Context, tx *sql.Tx, columns []Column) error {
	for _, column := range columns {
		if _, err := tx.ExecContext(ctx, fmt.Sprintf("ALTER TABLE %s ADD COLUMN %s", t.Name(), t.define(column))); err != nil {
			return err
		}
	}
	return t.reload(ctx, tx)
}

func (t *Table) define(column Column) string {
	typeName := t.dialect.typeName(column.Kind)
	if !column.Optional && !column.Nullable {
		typeName += " NOT NULL"
	}
	return strings.TrimSpace(database.Quote(column.Name) + " " + typeName)
}

// Name is the table's name as an SQL identifier.
func (t *Table) Name() string { return t.spec.Identifier() }

// offsetsName is the table's name in rekap_offsets.
func (t *Table) offsetsName() string {
	if t.spec.Schema == "" {
		return t.spec.Name
	}
	return t.spec.Schema + "." + t.spec.Name
}

// Identity tells the table from any other, in any database.
func (t *Table) Identity(ctx context.Context) (string, error) {
	identity, err := t.db.Identity(ctx)
	return identity + "/" + t.recordName, err
}

// DB is the table's database.
func (t *Table) DB() *database.DB { return t.db }

// Exists reports whether the table was there when it was last looked at.
func (t *Table) Exists() bool { return len(t.names) > 0 }

// Has reports whether the table has a column.
func (t *Table) Has(column string) bool {
	_, ok := t.types[t.fold(column)]
	return ok
}

func (t *Table) fold(name string) string { return t.dialect.fold(name) }

// Cast turns an SQL expression of text into one of a column's type. Values travel
// as text, so a table that another program created keeps its own types.
func (t *Table) Cast(expression, column string) string {
	return t.dialect.cast(expression, t.types[column])
}

func quotedList(names []string) string {
	quoted := slices.Clone(names)
	for i, name := range names {
		quoted[i] = database.Quote(name)
	}
	return strings.Join(quoted, ", ")
}
