package table

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/runtime/stream"
)

func (t *Table) ensureView(ctx context.Context, tx *sql.Tx) error {
	if t.spec.View == "" {
		return nil
	}
	existing, err := t.describe(ctx, tx, t.spec.View)
	if err != nil {
		return err
	}
	if len(existing.names) > 0 {
		return t.checkView(ctx, tx)
	}
	var columns []string
	for _, column := range t.spec.Columns {
		if column.Alias != "" {
			columns = append(columns, database.Quote(column.Name)+" AS "+database.Quote(column.Alias))
		}
	}
	_, err = tx.ExecContext(ctx, fmt.Sprintf("CREATE VIEW %s AS SELECT %s FROM %s", t.spec.qualify(t.spec.View), strings.Join(columns, ", "), t.Name()))
	return err
}

// checkView refuses a view that shows another table of the same preset instead of this one. Any other is the user's own.
func (t *Table) checkView(ctx context.Context, tx *sql.Tx) error {
	var tables []string
	query, args := t.dialect.viewedTablesQuery(&t.spec)
	err := database.Each(ctx, tx, query, args, func(rows *sql.Rows) error {
		tables = append(tables, "")
		return rows.Scan(&tables[len(tables)-1])
	})
	if err != nil || len(tables) == 0 || slices.ContainsFunc(tables, func(name string) bool { return t.dialect.fold(name) == t.dialect.fold(t.spec.Name) }) {
		return err
	}
	return stream.Fatalf(`the view %[1]s shows table %[2]s, so its readers would miss these summaries; name another with --view (or none, with --view ""), `+
		"or run `DROP VIEW %[1]s` on the database, and the sink creates it for this table", t.spec.qualify(t.spec.View), database.Quote(tables[0]))
}
