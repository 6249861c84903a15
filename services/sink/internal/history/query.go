package history

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/pkg/event"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// Query selects summaries. Its zero values leave a side open.
type Query struct {
	// Devices are sorted.
	Devices []string
	// Window starts lie in [From, To).
	From, To *time.Time
	Outside  Range
	// After is where the last page ended, or nil for the first.
	After *Key
	// Limit is the size of a page.
	Limit int
}

// Key is a summary's place in a list: by window, then device.
type Key struct {
	Window time.Time
	Device string
}

func keyOf(s *event.Summary) Key { return Key{s.WindowStart, s.Device} }

// Page is part of a list. The work for it is bounded, so it may be short without being the last.
type Page struct {
	Summaries []event.Summary
	// Next is the next page's Query.After, or nil if there is none.
	Next *Key
}

// cut ends the page at the limit if it has more summaries than that, and reports whether it had.
func (p *Page) cut(limit int) bool {
	if len(p.Summaries) <= limit {
		return false
	}
	p.Summaries, p.Next = p.Summaries[:limit], new(keyOf(&p.Summaries[limit-1]))
	return true
}

// Summaries seeks by key, so a late page costs what the first does. It does not look at Query.Outside.
func Summaries(ctx context.Context, t *table.Table, q Query) (page Page, err error) {
	err = t.DB().View(ctx, func(tx *sql.Tx) error {
		s := newSelection(ctx, tx, t).ofDevices(q.Devices).within(q.From, q.To).after(q.After)
		return s.summaries(fmt.Sprintf("%s LIMIT %d", s.sorted(), q.Limit+1), page.add)
	})
	page.cut(q.Limit)
	return page, err
}

func (p *Page) add(found *event.Summary) { p.Summaries = append(p.Summaries, *found) }

// Device is a device with the span of its history.
type Device struct {
	ID                      string
	FirstWindow, LastWindow time.Time
}

// Devices returns those that sort after the given one.
func Devices(ctx context.Context, t *table.Table, after string, limit int) (devices []Device, err error) {
	query := hopOverDevices(t, limit, fmt.Sprintf(
		"id, (SELECT MIN(%[3]s) FROM %[1]s WHERE %[2]s = hop.id), (SELECT MAX(%[3]s) FROM %[1]s WHERE %[2]s = hop.id)",
		t.Name(), sqlDevice, sqlWindow))
	err = t.DB().View(ctx, func(tx *sql.Tx) error {
		return database.Each(ctx, tx, query, []any{after}, func(rows *sql.Rows) error {
			var d Device
			err := rows.Scan(&d.ID, instant{&d.FirstWindow}, instant{&d.LastWindow})
			devices = append(devices, d)
			return err
		})
	})
	return devices, err
}

// hopOverDevices goes along the primary key from one device after $1 to the next, instead of reading every row.
func hopOverDevices(t *table.Table, limit int, selected string) string {
	return fmt.Sprintf(`
		WITH RECURSIVE hop (id, n) AS (
			SELECT (SELECT MIN(%[2]s) FROM %[1]s WHERE %[2]s > $1), 1
			UNION ALL
			SELECT (SELECT MIN(%[2]s) FROM %[1]s WHERE %[2]s > hop.id), n + 1 FROM hop WHERE id IS NOT NULL AND n < %[3]d
		)
		SELECT %[4]s FROM hop WHERE id IS NOT NULL ORDER BY n`,
		t.Name(), sqlDevice, limit, selected)
}
