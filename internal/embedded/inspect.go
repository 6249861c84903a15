package embedded

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/retry"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/task"
)

// Inspect implements engine.Journals.
func (o *Outbox) Inspect(config *engine.Config) engine.Inspector {
	return inspector{db: o.db, store: config.StoreName(), anyStore: config.Store == ""}
}

// Groups implements engine.Journals. A store's name starts with its group, which has no colon.
func (o *Outbox) Groups(ctx context.Context, _ *kafka.Cluster) (groups []string, err error) {
	err = o.db.View(ctx, func(tx *sql.Tx) error {
		return database.Each(ctx, tx, `SELECT DISTINCT substr(store, 1, instr(store, ':') - 1) FROM outbox ORDER BY 1`, nil, func(rows *sql.Rows) error {
			groups = append(groups, "")
			return rows.Scan(&groups[len(groups)-1])
		})
	})
	return groups, err
}

type inspector struct {
	db    *database.DB
	store string
	// anyStore makes Sample take the group's store, whatever its name.
	anyStore bool
}

func (i inspector) task(partition int32) string { return fmt.Sprintf("%s:%d", i.store, partition) }

// settle waits for the commit that is under way: its outputs can be read before its state.
func (i inspector) settle(ctx context.Context, partition int32) error {
	const query = `SELECT sequence FROM outbox WHERE store = ? AND partition = ? AND pending IS NOT NULL`
	first := int64(-1)
	err := retry.Poll(ctx, 10*time.Millisecond, 10*time.Second, func() (bool, error) {
		var pending int64
		err := i.db.Read.QueryRowContext(ctx, query, i.store, partition).Scan(&pending)
		if errors.Is(err, sql.ErrNoRows) {
			return true, nil
		}
		if first < 0 {
			first = pending
		}
		return pending != first, err
	})
	if errors.Is(err, retry.ErrTimeout) {
		return errors.New("the last commit was cut short; start `rekap up`, which finishes it")
	}
	return err
}

func (i inspector) Checkpoint(ctx context.Context, partition int32) (task.Checkpoint, error) {
	if err := i.settle(ctx, partition); err != nil {
		return task.Checkpoint{}, err
	}
	return i.Sample(ctx, partition)
}

func (i inspector) Sample(ctx context.Context, partition int32) (task.Checkpoint, error) {
	if i.anyStore {
		const query = `SELECT COALESCE(MIN(store), '') FROM outbox WHERE substr(store, 1, instr(store, ':')) = ?`
		if err := i.db.Read.QueryRowContext(ctx, query, i.store).Scan(&i.store); err != nil {
			return task.Checkpoint{}, err
		}
	}
	var data []byte
	const query = `SELECT value FROM state WHERE task = ? AND key = ?`
	err := i.db.Read.QueryRowContext(ctx, query, i.task(partition), []byte(task.CheckpointKey)).Scan(&data)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return task.Checkpoint{}, err
	}
	return task.DecodeCheckpoint(data)
}

func (i inspector) State(ctx context.Context, partition int32, apply func([]state.Change) error) error {
	const pieceKeys = 2000
	if err := i.settle(ctx, partition); err != nil {
		return err
	}
	var piece []state.Change
	err := i.db.View(ctx, func(tx *sql.Tx) error {
		return database.Each(ctx, tx, `SELECT key, value FROM state WHERE task = ?`, []any{i.task(partition)}, func(rows *sql.Rows) error {
			var entry state.Change
			if err := rows.Scan(&entry.Key, &entry.Value); err != nil {
				return err
			}
			piece = append(piece, entry)
			if len(piece) < pieceKeys {
				return nil
			}
			full := piece
			piece = nil
			return apply(full)
		})
	})
	if err != nil {
		return err
	}
	return apply(piece)
}
