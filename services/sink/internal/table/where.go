package table

import (
	"fmt"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
)

// Where builds the conditions of a statement on a preset. Values go only into Args.
type Where struct {
	Args       []any
	table      *Table
	conditions []string
}

// Where starts without conditions.
func (t *Table) Where() *Where { return &Where{table: t} }

func (w *Where) parameter(f serde.Field) string {
	if w.Args = append(w.Args, f.Text); f.Null {
		w.Args[len(w.Args)-1] = nil
	}
	return w.table.Cast(fmt.Sprintf("$%d", len(w.Args)), f.Name)
}

// OneOf takes values of one column. None means any.
func (w *Where) OneOf(values ...serde.Field) {
	var options, parameters []string
	for _, value := range values {
		if value.Null {
			options = append(options, database.Quote(value.Name)+" IS NULL")
		} else {
			parameters = append(parameters, w.parameter(value))
		}
	}
	if len(parameters) > 0 {
		options = append(options, database.Quote(values[0].Name)+" IN ("+strings.Join(parameters, ", ")+")")
	}
	if len(options) > 0 {
		w.conditions = append(w.conditions, "("+strings.Join(options, " OR ")+")")
	}
}

// Within takes a column of times.
func (w *Where) Within(column string, span stream.Span) {
	sortable := w.table.dialect.sortableTime
	add := func(operator string, at *time.Time) {
		if at != nil {
			bound := w.parameter(serde.Field{Name: column, Text: at.UTC().Format(time.RFC3339Nano)})
			w.conditions = append(w.conditions, sortable(database.Quote(column))+operator+sortable(bound))
		}
	}
	add(" >= ", span.From)
	add(" < ", span.To)
}

// After selects the rows that follow a key in KeyOrder, or in ReverseKeyOrder.
func (w *Where) After(key []serde.Field, reverse bool) {
	if len(key) == 0 {
		w.conditions = append(w.conditions, "FALSE")
		return
	}
	past := ">"
	if reverse {
		past = "<"
	}
	bound := w.table.sortKey(func(column int) string { return w.parameter(key[column]) })
	w.conditions = append(w.conditions, "("+w.table.KeyOrder()+") "+past+" ("+strings.Join(bound, ", ")+")")
	// SQLite seeks in an index on expressions only by a single comparison.
	if last := key[len(key)-1]; last.Kind == serde.Instant {
		sortable := w.table.dialect.sortableTime
		w.conditions = append(w.conditions, sortable(database.Quote(last.Name))+" "+past+"= "+sortable(w.parameter(last)))
	} else {
		w.conditions = append(w.conditions, fmt.Sprintf("COALESCE('=' || %s, '') %s= COALESCE('=' || %s, '')", database.Quote(key[0].Name), past, w.parameter(key[0])))
	}
}

func (w *Where) String() string {
	if len(w.conditions) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(w.conditions, " AND ")
}
