package history

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/pkg/event"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// Ranked is all of a device's selected windows in one summary, which starts with the first of them.
type Ranked struct {
	event.Summary
	// Outside counts the windows that left the query's range.
	Outside int64
}

// Rank is a device's place: the highest score first, then by name.
type Rank struct {
	Score  int64
	Device string
}

func (r Rank) compare(other Rank) int {
	return cmp.Or(cmp.Compare(other.Score, r.Score), strings.Compare(r.Device, other.Device))
}

// Worst returns the first Query.Limit devices that rank after a place, which may be nil. Query.Outside filters nothing.
// It fails with a TooManyRowsError if the query selects too much.
func Worst(ctx context.Context, t *table.Table, q Query, score func(*Ranked) int64, after *Rank) (worst []Ranked, err error) {
	rankOf := func(r *Ranked) Rank { return Rank{score(r), r.Device} }
	keepWorst := func() {
		slices.SortFunc(worst, func(a, b Ranked) int { return rankOf(&a).compare(rankOf(&b)) })
		worst = worst[:min(len(worst), q.Limit)]
	}
	err = t.DB().View(ctx, func(tx *sql.Tx) error {
		rows := newSelection(ctx, tx, t).ofDevices(q.Devices).within(q.From, q.To)
		if err := rows.checkRows(); err != nil {
			return err
		}
		return rows.byDevice(q.Outside, func(r Ranked) {
			if after == nil || after.compare(rankOf(&r)) < 0 {
				worst = append(worst, r)
			}
			if len(worst) > 2*q.Limit {
				keepWorst()
			}
		})
	})
	keepWorst()
	return worst, err
}

// byDevice has the database add up whole hundredths of a degree, which is exact whatever the columns' types.
func (s selection) byDevice(outside Range, visit func(Ranked)) error {
	const hundredth = event.Degree / 100
	hundredths := func(column string) string {
		return "CAST(ROUND(CAST(" + database.Quote(column) + " AS NUMERIC) * 100) AS BIGINT)"
	}
	count, left := database.Quote(columnCount), "FALSE"
	if outside.Above != nil {
		left += fmt.Sprintf(" OR %s * %d > %d", hundredths(columnMax), int64(hundredth), int64(*outside.Above))
	}
	if outside.Below != nil {
		left += fmt.Sprintf(" OR %s * %d < %d", hundredths(columnMin), int64(hundredth), int64(*outside.Below))
	}
	// As an expression, the device cannot tempt the planner to walk the whole primary key.
	query := fmt.Sprintf(`SELECT %[1]s || '', MIN(%[2]s), CAST(SUM(%[3]s) AS BIGINT), CAST(SUM(%[3]s * %[4]s) AS BIGINT), MIN(%[5]s), MAX(%[6]s),
		COUNT(CASE WHEN %[7]s THEN 1 END) FROM %[8]s AND %[3]s > 0 GROUP BY 1`,
		sqlDevice, sqlWindow, count, hundredths(columnMean), hundredths(columnMin), hundredths(columnMax), left, s.unsorted())
	return database.Each(s.ctx, s.tx, query, s.args, func(rows *sql.Rows) error {
		var r Ranked
		var weighted, lowest, highest int64
		if err := rows.Scan(&r.Device, instant{&r.WindowStart}, &r.Count, &weighted, &lowest, &highest, &r.Outside); err != nil {
			return err
		}
		// What the division drops is under a thousandth, which cannot change the rounding.
		r.Mean = (event.Temperature(weighted/r.Count)*hundredth + event.Temperature(weighted%r.Count*10/r.Count)*hundredth/10).Round()
		r.Min, r.Max = event.Temperature(lowest)*hundredth, event.Temperature(highest)*hundredth
		visit(r)
		return nil
	})
}
