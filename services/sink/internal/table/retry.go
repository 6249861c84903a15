package table

import (
	"context"
	"database/sql"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/runtime/stream"
)

// Retry is a stretch of a set-aside topic, whose records are to become rows after all.
type Retry struct {
	// Batch has the stretch's place, and all rows that may be written.
	Batch
	// Choose returns the rows to write. It is given how far the connector has written each topic, and the writers wait meanwhile.
	Choose func(written map[string]map[int32]stream.Position) ([]Row, error)
	// Done is given the rows that the database refuses again, before the commit. It returns the records that are no longer set aside.
	Done func(refused []Rejection) (settled []*stream.Record, _ error)
}

// WriteAgain moves the retry's own offset in the transaction of its rows, so that no record is retried twice.
func (t *Table) WriteAgain(ctx context.Context, r *Retry) error {
	return t.db.Update(ctx, func(tx *sql.Tx) error {
		if err := t.prepareFor(ctx, tx, r.Rows); err != nil {
			return err
		}
		return t.guarded(ctx, tx, r.Owner, r.Rows, func() error {
			if err := t.advance(ctx, tx, &r.Batch); err != nil {
				return err
			}
			written, err := t.lockOffsets(ctx, tx, r.Connector)
			if err != nil {
				return err
			}
			rows, err := r.Choose(written)
			if err == nil {
				err = t.dialect.beginWrite(ctx, tx)
			}
			if err != nil {
				return err
			}
			refused, err := t.applyOrSplit(ctx, tx, rows, false)
			if err != nil {
				return err
			}
			settled, err := r.Done(refused)
			if err != nil {
				return err
			}
			return t.uncountSetAside(ctx, tx, r.Connector, settled)
		})
	})
}

func (t *Table) lockOffsets(ctx context.Context, tx *sql.Tx, connector string) (map[string]map[int32]stream.Position, error) {
	written := map[string]map[int32]stream.Position{}
	query := `SELECT topic, partition, topic_id, next_offset FROM rekap_offsets WHERE connector = $1 AND table_name = $2 ORDER BY topic, partition ` +
		t.dialect.rowLock("FOR UPDATE")
	return written, database.Each(ctx, tx, query, []any{connector, t.offsetsName()}, func(rows *sql.Rows) error {
		var partition int32
		var p stream.Position
		err := rows.Scan(&p.Topic, &partition, &p.TopicID, &p.Offset)
		if written[p.Topic] == nil {
			written[p.Topic] = map[int32]stream.Position{}
		}
		written[p.Topic][partition] = p
		return err
	})
}

func (t *Table) uncountSetAside(ctx context.Context, tx *sql.Tx, connector string, settled []*stream.Record) error {
	type place struct {
		topic     string
		partition int32
	}
	counts := map[place]int{}
	for _, r := range settled {
		counts[place{r.Topic, r.Partition}]++
	}
	for at, count := range counts {
		if err := t.countSetAside(ctx, tx, &Batch{Source: Source{connector, at.topic}, Partition: at.partition}, -count); err != nil {
			return err
		}
	}
	return nil
}
