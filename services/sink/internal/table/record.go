package table

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
)

const recordsTable = `CREATE TABLE IF NOT EXISTS rekap_tables (
	table_name  TEXT NOT NULL PRIMARY KEY,
	owner_job   TEXT NOT NULL,
	owner_state TEXT NOT NULL,
	contents    INTEGER NOT NULL, -- as rekap left them: 0 no table, 1 no rows, 2 rows
	last_loss   TEXT NOT NULL
)`

// Contents is what there is of a table. Less than the writers left means that it was dropped or truncated.
type Contents int

// The values are stored.
const (
	Missing Contents = iota
	Empty
	Filled
)

// Record is a table's row of rekap_tables.
type Record struct {
	// Owner is the job whose summaries the table holds. It is zero for any other table, and while no job has claimed the topic.
	Owner    kafka.Owner
	Contents Contents
	// LastLoss reports rows that someone else removed.
	LastLoss string
}

// Offset is a row of rekap_offsets.
type Offset struct {
	stream.Position
	Partition            int32
	connector, tableName string
}

// State is one snapshot of what the database knows of a table.
type State struct {
	// Record is zero if there is none.
	Record Record
	// Found is what there is of the table now.
	Found Contents
	// Offsets are those of every connector that has written the table.
	Offsets []Offset
}

// ErrChanged means that a table is not as its record says, or that the record is not the expected one.
var ErrChanged = errors.New("the table was dropped, truncated or taken over meanwhile")

// State fails if a preset's table is gone or has other columns, since it then needs Ensure again.
func (t *Table) State(ctx context.Context) (s State, err error) {
	err = t.db.View(ctx, func(tx *sql.Tx) error {
		// A database that no sink has prepared yet, which checks may read, lacks these tables.
		switch own, err := t.ownTables(ctx, tx); {
		case err != nil:
			return err
		case own["rekap_tables"]:
			if s.Record, err = t.readRecord(ctx, tx, ""); err != nil {
				return err
			}
			fallthrough
		case own["rekap_offsets"]:
			if s.Offsets, err = t.allOffsets(ctx, tx); err != nil {
				return err
			}
		}
		s.Found, err = t.findContentsAnew(ctx, tx)
		return err
	})
	return s, t.db.Wrap("reading from", err)
}

// SetRecord replaces the record and deletes some offsets, if the record and the contents are still those of seen.
func (t *Table) SetRecord(ctx context.Context, seen State, next Record, forget []Offset) error {
	return t.db.Wrap("writing to", t.db.Update(ctx, func(tx *sql.Tx) error {
		record, err := t.lockRecord(ctx, tx)
		if err != nil {
			return err
		}
		found, err := t.findContentsAnew(ctx, tx)
		if err != nil {
			return err
		}
		if record != seen.Record || found != seen.Found {
			return ErrChanged
		}
		for _, o := range forget {
			const remove = `DELETE FROM rekap_offsets WHERE connector = $1 AND table_name = $2 AND topic = $3 AND partition = $4`
			if _, err := tx.ExecContext(ctx, remove, o.connector, o.tableName, o.Topic, o.Partition); err != nil {
				return err
			}
		}
		return t.writeRecord(ctx, tx, next)
	}))
}

// LastLoss is that of the record. It does not wait for a lock on the table.
func (t *Table) LastLoss(ctx context.Context) (loss string, err error) {
	err = t.db.View(ctx, func(tx *sql.Tx) error {
		record, err := t.readRecord(ctx, tx, "")
		loss = record.LastLoss
		return err
	})
	return loss, err
}

// guarded runs write only if the table is the owner's and has lost nothing, and then records what write left of it.
func (t *Table) guarded(ctx context.Context, tx *sql.Tx, owner kafka.Owner, rows []Row, write func() error) error {
	if len(rows) == 0 {
		return write()
	}
	// Writers that can change the recorded contents take turns. The others only keep the owner from changing.
	mayChange := slices.ContainsFunc(rows, func(r Row) bool { return r.Delete })
	var record Record
	var err error
	if !mayChange {
		lock := ""
		if t.spec.Owned {
			lock = fmt.Sprintf("AND contents = %d FOR SHARE", Filled)
		}
		if record, err = t.readRecord(ctx, tx, lock); err != nil {
			return err
		}
		mayChange = record.Contents != Filled
	}
	if mayChange {
		if record, err = t.lockRecord(ctx, tx); err != nil {
			return err
		}
	}
	found, err := t.findContents(ctx, tx, t.layout)
	if err != nil {
		return err
	}
	if found < record.Contents || t.spec.Owned && record.Owner != owner {
		return ErrChanged
	}
	if err := write(); err != nil || !mayChange {
		return err
	}
	if found, err = t.findContents(ctx, tx, t.layout); err != nil || found == record.Contents {
		return err
	}
	record.Contents = found
	return t.writeRecord(ctx, tx, record)
}

// readRecord takes the end of the statement that locks the row.
func (t *Table) readRecord(ctx context.Context, tx *sql.Tx, lock string) (r Record, err error) {
	query := `SELECT owner_job, owner_state, contents, last_loss FROM rekap_tables WHERE table_name = $1 ` + t.dialect.rowLock(lock)
	err = tx.QueryRowContext(ctx, query, t.recordName).Scan(&r.Owner.Job, &r.Owner.State, &r.Contents, &r.LastLoss)
	if errors.Is(err, sql.ErrNoRows) {
		return r, nil
	}
	return r, err
}

func (t *Table) lockRecord(ctx context.Context, tx *sql.Tx) (Record, error) {
	const create = `INSERT INTO rekap_tables VALUES ($1, '', '', 0, '') ON CONFLICT DO NOTHING`
	if _, err := tx.ExecContext(ctx, create, t.recordName); err != nil {
		return Record{}, err
	}
	return t.readRecord(ctx, tx, "FOR UPDATE")
}

func (t *Table) writeRecord(ctx context.Context, tx *sql.Tx, r Record) error {
	const update = `UPDATE rekap_tables SET owner_job = $2, owner_state = $3, contents = $4, last_loss = $5 WHERE table_name = $1`
	_, err := tx.ExecContext(ctx, update, t.recordName, r.Owner.Job, r.Owner.State, int(r.Contents), r.LastLoss)
	return err
}

func (t *Table) allOffsets(ctx context.Context, tx *sql.Tx) (offsets []Offset, err error) {
	query := `SELECT connector, table_name, topic, partition, topic_id, next_offset FROM rekap_offsets WHERE ` + t.dialect.anySpelling()
	err = database.Each(ctx, tx, query, []any{t.recordName}, func(rows *sql.Rows) error {
		var o Offset
		err := rows.Scan(&o.connector, &o.tableName, &o.Topic, &o.Partition, &o.TopicID, &o.Offset)
		offsets = append(offsets, o)
		return err
	})
	return offsets, err
}

func (t *Table) findContentsAnew(ctx context.Context, tx *sql.Tx) (Contents, error) {
	now, err := t.describeSelf(ctx, tx)
	if err != nil {
		return Missing, err
	}
	if t.spec.IsPreset() && !maps.Equal(now.types, t.types) {
		return Missing, fmt.Errorf("table %s was dropped or altered", t.Name())
	}
	return t.findContents(ctx, tx, now)
}

func (t *Table) findContents(ctx context.Context, tx *sql.Tx, l layout) (Contents, error) {
	switch {
	case len(l.names) == 0:
		return Missing, nil
	case !l.readable: // a user who may only insert
		return Filled, nil
	}
	query := "SELECT 1 FROM " + t.Name() + t.dialect.anyRowOrder(l.firstKey)
	err := tx.QueryRowContext(ctx, query+" LIMIT 1").Scan(new(int))
	if errors.Is(err, sql.ErrNoRows) {
		return Empty, nil
	}
	return Filled, err
}
