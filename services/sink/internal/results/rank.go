package results

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"math/big"
	"regexp"
	"slices"

	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/services/sink/internal/table"
)

const maxRankedRows = 10_000_000

// ErrTooManyRows refuses a ranking.
var ErrTooManyRows = fmt.Errorf("a ranking takes up to %d rows; select a shorter span, or fewer groups", maxRankedRows)

// Ranking sorts rows by a measure. SQLite could not, as it holds the longest numbers as text.
type Ranking struct {
	// Measure is a place among the job's.
	Measure     int
	LowestFirst bool
	// After, if set, is the last rank of the page before.
	After *Rank
}

// Rank is a row's place in a ranking.
type Rank struct {
	score *big.Rat
	id    summary.RowID
}

var plainNumber = regexp.MustCompile(`^-?\d{1,80}(\.\d{1,80})?$`)

// NewRank returns nil for a value that is no number.
func NewRank(value string, id summary.RowID) *Rank {
	if !plainNumber.MatchString(value) {
		return nil
	}
	score, _ := new(big.Rat).SetString(value)
	return &Rank{score, id}
}

func (r Ranking) compare(a, b *Rank) int {
	order := b.score.Cmp(a.score)
	if r.LowestFirst {
		order = -order
	}
	return cmp.Or(order, a.id.Compare(b.id))
}

// Top is Page in the order of a ranking.
func (p *Preset) Top(ctx context.Context, t *table.Table, q Query, ranking Ranking, limit, bytes int) (rows []summary.Row, more bool, err error) {
	type ranked struct {
		*Rank
		row summary.Row
	}
	var best []ranked
	seen := 0
	err = t.DB().View(ctx, func(tx *sql.Tx) error {
		return p.each(ctx, tx, t, p.where(t, q), "", func(row summary.Row) error {
			if seen++; seen > maxRankedRows {
				return ErrTooManyRows
			}
			rank := NewRank(row.Measures[ranking.Measure].Text, row.ID())
			if rank == nil || ranking.After != nil && ranking.compare(rank, ranking.After) <= 0 {
				return nil
			}
			place, _ := slices.BinarySearchFunc(best, rank, func(a ranked, b *Rank) int { return ranking.compare(a.Rank, b) })
			if more && place == len(best) {
				return nil
			}
			best, bytes = slices.Insert(best, place, ranked{rank, row}), bytes-p.size(&row)
			for last := len(best) - 1; last >= limit || bytes < 0 && last > 0; last-- {
				bytes += p.size(&best[last].row)
				best, more = best[:last], true
			}
			return nil
		})
	})
	for _, r := range best {
		rows = append(rows, r.row)
	}
	return rows, more, err
}
