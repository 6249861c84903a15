package table

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/runtime/stream"
)

// To a constraint, no null equals another. So a table with nulls in its key also has a unique index on
// expressions that are never null. It sorts by time first, and its name tells for which columns it was made.
const keyIndexPrefix = "rekap_key_"

// KeyOrder lists the expressions of that index.
func (t *Table) KeyOrder() string {
	if t.spec.KeyColumns == 0 { // one value for the only row
		return "(" + database.Quote(t.spec.Columns[slices.IndexFunc(t.spec.Columns, func(c Column) bool { return !c.Nullable })].Name) + " IS NULL)"
	}
	return strings.Join(t.sortKey(t.columnName), ", ")
}

// ReverseKeyOrder is the opposite order, for ORDER BY.
func (t *Table) ReverseKeyOrder() string {
	if t.spec.KeyColumns == 0 {
		return t.KeyOrder()
	}
	return strings.Join(t.sortKey(t.columnName), " DESC, ") + " DESC"
}

func (t *Table) columnName(column int) string { return database.Quote(t.spec.Columns[column].Name) }

func (t *Table) sortKey(value func(column int) string) []string {
	var expressions []string
	for i, column := range t.spec.Columns[:t.spec.KeyColumns] {
		if column.Nullable {
			expressions = append(expressions, "COALESCE('=' || "+value(i)+", '')")
		} else {
			expressions = slices.Insert(expressions, 0, t.dialect.sortableTime(value(i)))
		}
	}
	return expressions
}

func (t *Table) keyIndexName() string {
	var columns []string
	for i, column := range t.spec.Columns {
		columns = append(columns, fmt.Sprint(t.define(column), i < t.spec.KeyColumns))
	}
	slices.Sort(columns[t.spec.KeyColumns:]) // the measures may be put in another order
	return fmt.Sprintf("%s%.6x_", keyIndexPrefix, sha256.Sum256([]byte(strings.Join(columns, ","))))
}

// checkShape reports whether the table needs no key index, or has it. It drops one without rows that was made for other columns.
func (t *Table) checkShape(ctx context.Context, tx *sql.Tx) (isIndexed bool, err error) {
	if !t.spec.NullsInKey {
		return true, nil
	}
	isOwn := false
	query, args := t.dialect.indexesQuery(&t.spec)
	err = database.Each(ctx, tx, query, args, func(rows *sql.Rows) error {
		var name string
		err := rows.Scan(&name)
		isOwn, isIndexed = isOwn || strings.HasPrefix(name, keyIndexPrefix), isIndexed || strings.HasPrefix(name, t.keyIndexName())
		return err
	})
	if err != nil || isIndexed || !isOwn {
		return isIndexed, err
	}
	switch found, err := t.findContents(ctx, tx, t.layout); {
	case err != nil:
		return false, err
	case found == Filled:
		return false, stream.Fatalf("its rows have other groups or measures than the job's file has now; change the file back, or give the job a new name")
	}
	if _, err := tx.ExecContext(ctx, "DROP TABLE "+t.Name()); err != nil {
		return false, err
	}
	return false, t.reload(ctx, tx)
}

// createKeyIndex ends the name at random, since a table that was renamed keeps its indexes.
func (t *Table) createKeyIndex(ctx context.Context, tx *sql.Tx) error {
	name := database.Quote(t.keyIndexName() + strings.ToLower(rand.Text()[:8]))
	_, err := tx.ExecContext(ctx, fmt.Sprintf("CREATE UNIQUE INDEX %s ON %s (%s)", name, t.Name(), t.KeyOrder()))
	return err
}
