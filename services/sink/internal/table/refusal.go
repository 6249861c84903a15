package table

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/serde"
)

var constraintCures = map[database.ConstraintKind]string{
	0:                   "change the table or the record",
	database.NotNull:    "let the column be null, give it a default, or send a value",
	database.Unique:     "delete the row that has those values or, if it should be replaced, set insert.mode to upsert with that key",
	database.ForeignKey: "write the row that it refers to first (or delete those that refer to it), or drop the foreign key",
	database.Check:      "change the constraint or the record",
	database.Trigger:    "change the trigger or the record",
}

// explainRefusal names the columns of a row that the database refused, where the database's own message may not.
func (t *Table) explainRefusal(ctx context.Context, tx *sql.Tx, row Row, refusal error) (explained, err error) {
	broken := database.BrokenConstraint(refusal)
	if broken.Kind == 0 {
		if column, err := t.dialect.refusedColumn(ctx, tx, t.layout, row, refusal); column != "" || err != nil {
			return fmt.Errorf("the database refused its value for the column %q (%s): %w; change the column's type or the field",
				column, t.types[t.fold(column)].declared, refusal), err
		}
	}
	var columns []string
	if broken.Column != "" {
		columns = []string{broken.Column}
	} else if broken.Name != "" {
		columns, err = t.dialect.constraintColumns(ctx, tx, &t.spec, broken.Name)
	}
	where, cure := "", constraintCures[broken.Kind]
	if len(columns) > 0 {
		where = " for the column " + quotedList(columns)
	}
	if row.MustBeNew && broken.Kind == database.Unique {
		cure = "the topic no longer shows whether that row is newer; delete the row if it is not, or clear the record"
	}
	return fmt.Errorf("the database refused it%s: %w; %s", where, refusal, cure), err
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
