package history

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/rekap/rekap/services/sink/internal/table"
)

// A page looks at no more rows than this for those that left a range. Tests lower it.
var maxRowsSearched = 200_000

// Search is Summaries for the windows that left Query.Outside.
func Search(ctx context.Context, t *table.Table, q Query, window time.Duration) (page Page, err error) {
	err = t.DB().View(ctx, func(tx *sql.Tx) error {
		rows := newSelection(ctx, tx, t)
		if len(q.Devices) == 0 {
			page, err = searchAll(rows.within(q.From, q.To).after(q.After), q)
		} else {
			page, err = (&rollUp{Query: q, window: window, rows: rows}).searchChosen()
		}
		return err
	})
	page.Summaries = q.Outside.filter(page.Summaries)
	return page, err
}

// searchAll follows the windows' index, and stops as soon as the page is full.
func searchAll(s selection, q Query) (page Page, err error) {
	query := fmt.Sprintf("(SELECT * FROM %s LIMIT %d) AS searched WHERE %s ORDER BY %s LIMIT %d",
		s.sorted(), maxRowsSearched, q.Outside.roughCondition(), listOrder, q.Limit+1)
	if err := s.summaries(query, page.add); err != nil || page.cut(q.Limit) {
		return page, err
	}
	page.Next, err = s.keyAt(maxRowsSearched - 1)
	return page, err
}

// searchChosen reads a stretch of time after another, since the rows of several devices must be sorted before the first is known.
// Each is twice as long as the last, so a page that soon fills reads little more than it returns.
func (r *rollUp) searchChosen() (page Page, err error) {
	done := Key{Window: firstInstant}
	if r.After != nil {
		done = *r.After
	}
	for rows, left := r.Limit+1, maxRowsSearched; left > 0; rows, left = 2*rows, left-rows {
		first, err := r.between(done.Window, nil).firstWindow(r.Devices)
		if err != nil || first == nil {
			return page, err
		}
		end := time.Unix(first.Unix()+int64(min(rows, left)/len(r.Devices)+1)*int64(r.window/time.Second), 0).UTC()
		s := r.between(*first, &end).ofDevices(r.Devices).after(r.After)
		query := fmt.Sprintf("%s AND (%s) ORDER BY %s LIMIT %d", s.unsorted(), r.Outside.roughCondition(), listOrder, r.Limit+1-len(page.Summaries))
		if err := s.summaries(query, page.add); err != nil || page.cut(r.Limit) || end.After(lastInstant) {
			return page, err
		}
		done = Key{Window: end}
	}
	page.Next = &done
	return page, nil
}
