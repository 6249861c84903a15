package state

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/runtime/stream"
)

const sqliteTables = `
CREATE TABLE stamps (task TEXT PRIMARY KEY, stamp TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE state (task TEXT NOT NULL, key BLOB NOT NULL, value BLOB NOT NULL, PRIMARY KEY (task, key)) WITHOUT ROWID`

// SQLite keeps stores in a file.
type SQLite struct{ db *database.DB }

// NewSQLite creates the tables if they are missing.
func NewSQLite(ctx context.Context, db *database.DB) (*SQLite, error) {
	return &SQLite{db}, db.Migrate(ctx, "state", sqliteTables)
}

// Open implements Stores.
func (s *SQLite) Open(name string, partition int32) Store { return s.OpenSQLite(name, partition) }

// OpenSQLite is Open for a caller that shares transactions with the store.
func (s *SQLite) OpenSQLite(name string, partition int32) *SQLiteStore {
	return &SQLiteStore{db: s.db, task: fmt.Sprintf("%s:%d", name, partition)}
}

// Release keeps the store.
func (s *SQLite) Release(string, int32) {}

// Shared implements Stores.
func (s *SQLite) Shared() bool { return false }

// SQLiteStore is one task's rows.
type SQLiteStore struct {
	db   *database.DB
	task string
}

// Get implements Store.
func (s *SQLiteStore) Get(ctx context.Context, keys []string) (values [][]byte, stamp Stamp, err error) {
	values = make([][]byte, len(keys))
	err = s.db.View(ctx, func(tx *sql.Tx) error {
		if stamp, err = s.StampIn(ctx, tx); err != nil || len(keys) == 0 {
			return err
		}
		get, err := tx.PrepareContext(ctx, `SELECT value FROM state WHERE task = ? AND key = ?`)
		if err != nil {
			return err
		}
		for i, key := range keys {
			if err := get.QueryRow(s.task, []byte(key)).Scan(&values[i]); err != nil && !errors.Is(err, sql.ErrNoRows) {
				return err
			}
		}
		return nil
	})
	return values, stamp, err
}

// List implements Store.
func (s *SQLiteStore) List(ctx context.Context, after string, limit int) (keys []string, stamp Stamp, err error) {
	from := max(after+"\x00", string(stream.ListedPrefix))
	err = s.db.View(ctx, func(tx *sql.Tx) error {
		if stamp, err = s.StampIn(ctx, tx); err != nil {
			return err
		}
		const query = `SELECT key FROM state WHERE task = ? AND key >= ? AND key < ? ORDER BY key LIMIT ?`
		args := []any{s.task, []byte(from), []byte{stream.ListedPrefix + 1}, limit}
		return database.Each(ctx, tx, query, args, func(rows *sql.Rows) error {
			keys = append(keys, "")
			return rows.Scan(&keys[len(keys)-1])
		})
	})
	return keys, stamp, err
}

// Search implements Store. Its cursor is the last key that it found.
func (s *SQLiteStore) Search(ctx context.Context, suffix, cursor string) (keys []string, next string, stamp Stamp, err error) {
	const keysPerPage = 4096
	err = s.db.View(ctx, func(tx *sql.Tx) error {
		if stamp, err = s.StampIn(ctx, tx); err != nil {
			return err
		}
		const query = `SELECT key FROM state WHERE task = ? AND key >= ? AND substr(key, ?) = ? ORDER BY key LIMIT ?`
		return database.Each(ctx, tx, query, []any{s.task, []byte(cursor + "\x00"), -len(suffix), []byte(suffix), keysPerPage}, func(rows *sql.Rows) error {
			keys = append(keys, "")
			return rows.Scan(&keys[len(keys)-1])
		})
	})
	if len(keys) == keysPerPage {
		next = keys[keysPerPage-1]
	}
	return keys, next, stamp, err
}

// Export returns up to limit entries, listed or not, whose keys sort after the given one.
func (s *SQLiteStore) Export(ctx context.Context, after string, limit int) (entries []Change, err error) {
	err = s.db.View(ctx, func(tx *sql.Tx) error {
		const query = `SELECT key, value FROM state WHERE task = ? AND key >= ? ORDER BY key LIMIT ?`
		return database.Each(ctx, tx, query, []any{s.task, []byte(after + "\x00"), limit}, func(rows *sql.Rows) error {
			entries = append(entries, Change{})
			entry := &entries[len(entries)-1]
			return rows.Scan(&entry.Key, &entry.Value)
		})
	})
	return entries, err
}

// Apply implements Store.
func (s *SQLiteStore) Apply(ctx context.Context, expect, next Stamp, changes []Change) error {
	return s.db.Update(ctx, func(tx *sql.Tx) error { return s.ApplyIn(ctx, tx, expect, next, changes) })
}

// ApplyIn is Apply within the caller's transaction.
func (s *SQLiteStore) ApplyIn(ctx context.Context, tx *sql.Tx, expect, next Stamp, changes []Change) error {
	if ok, err := s.restamp(ctx, tx, expect, next); !ok {
		return err
	}
	put, err := tx.PrepareContext(ctx, `INSERT OR REPLACE INTO state VALUES (?, ?, ?)`)
	if err != nil {
		return err
	}
	remove, err := tx.PrepareContext(ctx, `DELETE FROM state WHERE task = ? AND key = ?`)
	if err != nil {
		return err
	}
	for _, c := range changes {
		if c.Value == nil {
			_, err = remove.Exec(s.task, []byte(c.Key))
		} else {
			_, err = put.Exec(s.task, []byte(c.Key), c.Value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Clear implements Store.
func (s *SQLiteStore) Clear(ctx context.Context, expect, next Stamp) error {
	return s.db.Update(ctx, func(tx *sql.Tx) error {
		if ok, err := s.restamp(ctx, tx, expect, next); !ok {
			return err
		}
		_, err := tx.ExecContext(ctx, `DELETE FROM state WHERE task = ?`, s.task)
		return err
	})
}

// StampIn reads the stamp within the caller's transaction.
func (s *SQLiteStore) StampIn(ctx context.Context, tx *sql.Tx) (Stamp, error) {
	var text string
	err := tx.QueryRowContext(ctx, `SELECT stamp FROM stamps WHERE task = ?`, s.task).Scan(&text)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return Stamp{}, err
	}
	return ParseStamp(text)
}

func (s *SQLiteStore) restamp(ctx context.Context, tx *sql.Tx, expect, next Stamp) (bool, error) {
	current, err := s.StampIn(ctx, tx)
	if err != nil {
		return false, err
	}
	if ok, err := admit(current, expect, next); !ok {
		return false, err
	}
	_, err = tx.ExecContext(ctx, `INSERT OR REPLACE INTO stamps VALUES (?, ?)`, s.task, next.String())
	return err == nil, err
}
