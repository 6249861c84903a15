package results

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// Query selects rows.
type Query struct {
	Filter summary.Filter
	// Span is that of the windows' starts.
	Span stream.Span
	// After, if set, is the last row of the page before.
	After   *summary.RowID
	Reverse bool
}

func (p *Preset) where(t *table.Table, q Query) *table.Where {
	where := t.Where()
	for _, values := range q.Filter {
		where.OneOf(values...)
	}
	where.Within(summary.WindowStart, q.Span)
	if q.After != nil {
		where.After(p.key(*q.After), q.Reverse)
	}
	return where
}

// Page returns rows by window and then by group, until it has the limit or the bytes. It reports whether more follow.
func (p *Preset) Page(ctx context.Context, t *table.Table, q Query, limit, bytes int) (rows []summary.Row, more bool, err error) {
	errFull, order := errors.New("the page is full"), t.KeyOrder()
	if q.Reverse {
		order = t.ReverseKeyOrder()
	}
	err = t.DB().View(ctx, func(tx *sql.Tx) error {
		return p.each(ctx, tx, t, p.where(t, q), fmt.Sprintf(" ORDER BY %s LIMIT %d", order, limit+1), func(row summary.Row) error {
			if more = len(rows) == limit || bytes < 0; more {
				return errFull
			}
			rows, bytes = append(rows, row), bytes-p.size(&row)
			return nil
		})
	})
	if errors.Is(err, errFull) {
		err = nil
	}
	return rows, more, err
}

// size is at least what a row takes in a message.
func (p *Preset) size(row *summary.Row) int {
	const fieldBytes = 48
	size := len(row.Key)
	for _, column := range p.Spec.Columns {
		size += len(column.Name) + fieldBytes
	}
	for _, measure := range row.Measures {
		size += len(measure.Text)
	}
	return size
}

// Find returns the stored row of each id, or nil.
func (p *Preset) Find(ctx context.Context, t *table.Table, ids []summary.RowID) ([]*summary.Row, error) {
	found := make([]*summary.Row, len(ids))
	return found, t.DB().View(ctx, func(tx *sql.Tx) (err error) {
		for i := 0; i < len(ids) && err == nil; i++ {
			where := t.Where()
			for _, field := range p.key(ids[i]) {
				where.OneOf(field)
			}
			err = p.each(ctx, tx, t, where, "", func(row summary.Row) error { found[i] = &row; return nil })
		}
		return err
	})
}

// Export adds a record of the job's output for each row.
func (p *Preset) Export(ctx context.Context, t *table.Table, add func(*stream.Record) error) error {
	return t.DB().View(ctx, func(tx *sql.Tx) error {
		return p.each(ctx, tx, t, t.Where(), "", func(row summary.Row) error { return add(new(p.Job.Record(&row))) })
	})
}

func (p *Preset) each(ctx context.Context, tx *sql.Tx, t *table.Table, where *table.Where, ending string, visit func(summary.Row) error) error {
	columns := p.Spec.Columns
	names, cells, targets := make([]string, len(columns)), make([]any, len(columns)), make([]any, len(columns))
	for i, column := range columns {
		names[i], targets[i] = database.Quote(column.Name), &cells[i]
	}
	return database.Each(ctx, tx, "SELECT "+strings.Join(names, ", ")+" FROM "+t.Name()+where.String()+ending, where.Args, func(rows *sql.Rows) error {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		values := make([]serde.Field, len(columns))
		for i, column := range columns {
			values[i] = readCell(column, cells[i])
		}
		events, badCount := strconv.ParseInt(values[p.count].Text, 10, 64)
		row, err := p.Job.RowOf(values[:p.fields], events)
		if badCount != nil || events <= 0 {
			err = fmt.Errorf("has no count in %s", names[p.count])
		}
		if err != nil {
			return fmt.Errorf("table %s has a row that %w; delete what rekap did not write", t.Name(), err)
		}
		return visit(row)
	})
}

func readCell(column table.Column, cell any) serde.Field {
	field := serde.Field{Name: column.Name, Kind: column.Kind}
	number := cmp.Or(column.Kind, serde.Number)
	switch value := cell.(type) {
	case nil:
		field.Null = true
	case int64:
		field.Kind, field.Text = number, strconv.FormatInt(value, 10)
	case float64:
		field.Kind, field.Text = number, strconv.FormatFloat(value, 'f', -1, 64)
	case time.Time:
		field.Text = summary.FormatTime(value)
	default:
		field.Kind, field.Text = cmp.Or(column.Kind, serde.Text), fmt.Sprintf("%s", value)
	}
	return field
}
