package history

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/pkg/event"
	"github.com/rekap/rekap/services/sink/internal/table"
)

var (
	sqlDevice, sqlWindow = database.Quote(columnDevice), database.Quote(columnWindow)
	listOrder            = sqlWindow + ", " + sqlDevice

	// No time outside these can be written as SQL takes it.
	firstInstant, lastInstant = time.Time{}, time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC)
)

// selection is some rows of the table, in one snapshot. Narrowing it gives a copy.
type selection struct {
	ctx        context.Context
	tx         *sql.Tx
	table      *table.Table
	conditions string
	args       []any
}

func newSelection(ctx context.Context, tx *sql.Tx, t *table.Table) selection {
	return selection{ctx: ctx, tx: tx, table: t, conditions: "TRUE"}
}

// bind returns the SQL for values of a column.
func (s *selection) bind(column string, values ...string) []string {
	s.args = slices.Clip(s.args)
	bound := make([]string, len(values))
	for i, value := range values {
		s.args = append(s.args, value)
		bound[i] = s.table.Cast(fmt.Sprintf("$%d", len(s.args)), column)
	}
	return bound
}

// ofDevices takes none to mean all.
func (s selection) ofDevices(devices []string) selection {
	if len(devices) > 0 {
		list := strings.Join(s.bind(columnDevice, devices...), ", ")
		s.conditions += " AND " + sqlDevice + " IN (" + list + ")"
	}
	return s
}

// within keeps the windows that start in [from, to).
func (s selection) within(from, to *time.Time) selection {
	// Windows start on whole seconds, so a bound between two is compared with the earlier.
	bound := func(at time.Time, operator, betweenSeconds string) {
		if at.Nanosecond() != 0 {
			operator = betweenSeconds
		}
		value := s.bind(columnWindow, formatWindow(at))[0]
		s.conditions += " AND " + sqlWindow + operator + value
	}
	if from != nil && from.After(firstInstant) {
		bound(*from, " >= ", " > ")
	}
	if to != nil && !to.After(lastInstant) {
		bound(*to, " < ", " <= ")
	}
	return s
}

func (s selection) after(key *Key) selection {
	if key != nil {
		window, device := s.bind(columnWindow, formatWindow(key.Window))[0], s.bind(columnDevice, key.Device)[0]
		// The first condition repeats part of the second in a form that the primary key can serve.
		s.conditions += fmt.Sprintf(" AND %[1]s >= %[3]s AND (%[1]s, %[2]s) > (%[3]s, %[4]s)", sqlWindow, sqlDevice, window, device)
	}
	return s
}

// unsorted and sorted are what follows FROM.
func (s selection) unsorted() string { return s.table.Name() + " WHERE " + s.conditions }
func (s selection) sorted() string   { return s.unsorted() + " ORDER BY " + listOrder }

// summaries reads what follows FROM. The visitor may not keep its pointer.
func (s selection) summaries(from string, visit func(*event.Summary)) error {
	lastEvent := "NULL"
	if s.table.Has(columnLastEvent) {
		lastEvent = database.Quote(columnLastEvent)
	}
	query := fmt.Sprintf("SELECT %s, %s, %s, %s, %s, %s, %s FROM %s",
		sqlDevice, sqlWindow, database.Quote(columnCount), asText(columnMean), asText(columnMin), asText(columnMax), lastEvent, from)
	var row event.Summary
	targets := []any{
		&row.Device, instant{&row.WindowStart}, &row.Count, temperature{&row.Mean}, temperature{&row.Min}, temperature{&row.Max}, instant{&row.LastEventAt},
	}
	return database.Each(s.ctx, s.tx, query, s.args, func(rows *sql.Rows) error {
		row = event.Summary{}
		err := rows.Scan(targets...)
		if err == nil {
			visit(&row)
		}
		return err
	})
}

// keyAt returns the key that has so many before it, or nil. It reads only an index.
func (s selection) keyAt(offset int) (key *Key, err error) {
	query := fmt.Sprintf("SELECT %s FROM %s LIMIT 1 OFFSET %d", listOrder, s.sorted(), offset)
	err = database.Each(s.ctx, s.tx, query, s.args, func(rows *sql.Rows) error {
		key = new(Key)
		return rows.Scan(instant{&key.Window}, &key.Device)
	})
	return key, err
}

// firstWindow returns the earliest window of the devices, or nil. It takes one seek for each.
func (s selection) firstWindow(devices []string) (first *time.Time, err error) {
	query := fmt.Sprintf("SELECT MIN(%s) FROM %s", sqlWindow, s.unsorted())
	if len(devices) > 0 {
		list := strings.Join(s.bind(columnDevice, devices...), "), (")
		query = fmt.Sprintf("SELECT MIN((%s AND %s = chosen.column1)) FROM (VALUES (%s)) AS chosen", query, sqlDevice, list)
	}
	// A condition on the result would keep SQLite from finding the minimum by a seek.
	var earliest any
	if err := s.tx.QueryRowContext(s.ctx, query, s.args...).Scan(&earliest); err != nil || earliest == nil {
		return nil, err
	}
	first = new(time.Time)
	return first, instant{first}.Scan(earliest)
}

// devicesAfter lists the whole table's devices, however the selection was narrowed.
func (s selection) devicesAfter(after string, limit int) (devices []string, err error) {
	err = database.Each(s.ctx, s.tx, hopOverDevices(s.table, limit, "id"), []any{after}, func(rows *sql.Rows) error {
		devices = append(devices, "")
		return rows.Scan(&devices[len(devices)-1])
	})
	return devices, err
}

func asText(column string) string { return "CAST(" + database.Quote(column) + " AS TEXT)" }

// instant scans a timestamp or its text, as the table may have either.
type instant struct{ target *time.Time }

func (i instant) Scan(source any) (err error) {
	switch value := source.(type) {
	case nil:
	case time.Time:
		*i.target = value.UTC()
	case string:
		*i.target, err = time.Parse(time.RFC3339, value)
	default:
		err = fmt.Errorf("%v is not a time", source)
	}
	return err
}

// temperature scans a number's text, and keeps the two decimals that a summary shows.
type temperature struct{ target *event.Temperature }

func (t temperature) Scan(source any) error {
	text, _ := source.(string)
	exact, err := event.ParseTemperature(text, event.Celsius)
	if err != nil {
		return fmt.Errorf("%v %w", source, err)
	}
	*t.target = exact.Round()
	return nil
}
