package table

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/runtime/stream"
)

const offsetsTable = `CREATE TABLE IF NOT EXISTS rekap_offsets (
	connector   TEXT NOT NULL,
	table_name  TEXT NOT NULL,
	topic       TEXT NOT NULL,
	partition   INTEGER NOT NULL,
	topic_id    TEXT NOT NULL,
	next_offset BIGINT NOT NULL,
	set_aside   BIGINT NOT NULL,
	last_loss   TEXT NOT NULL,
	PRIMARY KEY (connector, table_name, topic, partition)
)`

// Source names what fills a table.
type Source struct {
	Connector, Topic string
}

// Progress is what the table has of one partition.
type Progress struct {
	stream.Position
	// SetAside counts the records that did not become rows.
	SetAside int64
	// LastLoss reports records that were gone before they were read.
	LastLoss string
}

// ErrMoved means that the stored offset is not the expected one, so the writer must read it again.
var ErrMoved = errors.New("the offset in the database has changed: another instance wrote, the table is to be filled again, or the database was restored")

// Progress returns the stored offsets, by partition.
func (t *Table) Progress(ctx context.Context, source Source) (map[int32]Progress, error) {
	progress := map[int32]Progress{}
	return progress, t.db.Wrap("reading from", t.db.View(ctx, func(tx *sql.Tx) error {
		const query = `SELECT partition, topic_id, next_offset, set_aside, last_loss FROM rekap_offsets
			WHERE connector = $1 AND table_name = $2 AND topic = $3`
		return database.Each(ctx, tx, query, []any{source.Connector, t.offsetsName(), source.Topic}, func(rows *sql.Rows) error {
			var partition int32
			p := Progress{Position: stream.Position{Topic: source.Topic}}
			err := rows.Scan(&partition, &p.TopicID, &p.Offset, &p.SetAside, &p.LastLoss)
			progress[partition] = p
			return err
		})
	}))
}

// resetID stands for a topic's id in the offset of a partition that is to be read from its start, whatever Kafka Connect has read.
const resetID = "reset"

// IsReset reports whether SetOffsets has made the writer start over.
func (p Progress) IsReset() bool { return p.TopicID == resetID }

// SetOffsets moves some partitions' offsets. A zero position is a reset. A writer that still runs meets ErrMoved.
func (t *Table) SetOffsets(ctx context.Context, source Source, positions map[int32]stream.Position) error {
	const upsert = `INSERT INTO rekap_offsets VALUES ($1, $2, $3, $4, $5, $6, 0, '')
		ON CONFLICT (connector, table_name, topic, partition) DO UPDATE SET topic_id = $5, next_offset = $6`
	return t.db.Wrap("writing to", t.db.Update(ctx, func(tx *sql.Tx) error {
		for _, partition := range slices.Sorted(maps.Keys(positions)) {
			to := positions[partition]
			if _, err := tx.ExecContext(ctx, upsert, source.Connector, t.offsetsName(), source.Topic, partition, cmp.Or(to.TopicID, resetID), to.Offset); err != nil {
				return err
			}
		}
		return nil
	}))
}

// RefillStatement is the SQL that makes the writers read their topics again from the start, for advice.
func (t *Table) RefillStatement() string {
	return fmt.Sprintf("DELETE FROM rekap_offsets WHERE table_name = '%s'", strings.ReplaceAll(t.offsetsName(), "'", "''"))
}

// advance moves the offset only from where the writer expects it, as a stamp
// does. It also locks the offset's row, so two writers cannot both go on.
func (t *Table) advance(ctx context.Context, tx *sql.Tx, b *Batch) error {
	statement := `INSERT INTO rekap_offsets VALUES ($1, $2, $3, $4, $5, $6, 0, $7) ON CONFLICT DO NOTHING`
	args := []any{b.Connector, t.offsetsName(), b.Topic, b.Partition, b.To.TopicID, b.To.Offset, b.Loss}
	if b.From != (stream.Position{}) {
		statement = `UPDATE rekap_offsets SET topic_id = $5, next_offset = $6, last_loss = COALESCE(NULLIF($7, ''), last_loss)
			WHERE connector = $1 AND table_name = $2 AND topic = $3 AND partition = $4 AND topic_id = $8 AND next_offset = $9`
		args = append(args, b.From.TopicID, b.From.Offset)
	}
	result, err := tx.ExecContext(ctx, statement, args...)
	if err != nil {
		return err
	}
	if changed, err := result.RowsAffected(); err != nil || changed == 1 {
		return err
	}
	return ErrMoved
}

func (t *Table) countSetAside(ctx context.Context, tx *sql.Tx, b *Batch, count int) error {
	const statement = `UPDATE rekap_offsets SET set_aside = CASE WHEN set_aside + $5 < 0 THEN 0 ELSE set_aside + $5 END
		WHERE connector = $1 AND table_name = $2 AND topic = $3 AND partition = $4`
	_, err := tx.ExecContext(ctx, statement, b.Connector, t.offsetsName(), b.Topic, b.Partition, count)
	return err
}
