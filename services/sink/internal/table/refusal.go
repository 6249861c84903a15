package table

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/serde"
)

// explainRefusal names the column of a value that the database refused, where the database's own message may not.
func (t *Table) explainRefusal(ctx context.Context, tx *sql.Tx, row Row, refusal error) (explained, err error) {
	column, err := t.dialect.refusedColumn(ctx, tx, t.layout, row, refusal)
	if column == "" {
		return fmt.Errorf("the database refused it: %w", refusal), err
	}
	return fmt.Errorf("the database refused its value for the column %q (%s): %w; change the column's type or the field",
		column, t.types[t.fold(column)].declared, refusal), err
}

// explainFailure adds the fix to an error that no row can get past.
func (t *Table) explainFailure(err error, key []serde.Field) error {
	switch {
	case database.IsMissingSchema(err):
		return fmt.Errorf("what stands before the first dot of the table's name is its schema; create that, or set table.name.format: %w", err)
	case database.IsMissingUniqueKey(err):
		var names []string
		for _, field := range key {
			names = append(names, field.Name)
		}
		return fmt.Errorf("an upsert needs a unique key on (%s) of table %s; run `CREATE UNIQUE INDEX %s ON %[2]s (%[1]s)`, or change pk.fields: %[4]w",
			quotedList(names), t.Name(), database.Quote(t.spec.Name+"_key"), err)
	default:
		return err
	}
}
