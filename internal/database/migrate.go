package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// Migrate brings one component's tables up to date. Step i takes them from
// version i to i+1, so steps are only ever appended. Tables of a later version
// are refused untouched.
func (db *DB) Migrate(ctx context.Context, component string, steps ...string) error {
	return db.Update(ctx, func(tx *sql.Tx) error {
		if err := db.LockSchema(ctx, tx); err != nil {
			return err
		}
		if err := db.createSchemaTable(ctx, tx); err != nil {
			return err
		}
		var version int
		err := tx.QueryRowContext(ctx, `SELECT version FROM rekap_schema WHERE component = $1`, component).Scan(&version)
		if err != nil && !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		if version > len(steps) {
			return stream.Fatalf("%s has version %d of the %s tables, and this rekap knows only up to %d; run the newer rekap",
				db.Name, version, component, len(steps))
		}
		if version == len(steps) {
			return nil
		}
		for i, step := range steps[version:] {
			if _, err := tx.ExecContext(ctx, step); err != nil {
				return fmt.Errorf("migrating the %s tables to version %d: %w", component, version+i+1, err)
			}
		}
		_, err = tx.ExecContext(ctx, `INSERT INTO rekap_schema VALUES ($1, $2)
			ON CONFLICT (component) DO UPDATE SET version = excluded.version`, component, len(steps))
		return err
	})
}

// createSchemaTable looks first, because PostgreSQL wants the right to create even for a table that exists.
func (db *DB) createSchemaTable(ctx context.Context, tx *sql.Tx) error {
	if db.IsPostgres() {
		var exists bool
		if err := tx.QueryRowContext(ctx, `SELECT to_regclass('rekap_schema') IS NOT NULL`).Scan(&exists); err != nil || exists {
			return err
		}
	}
	_, err := tx.ExecContext(ctx, `CREATE TABLE IF NOT EXISTS rekap_schema (component TEXT PRIMARY KEY, version INTEGER NOT NULL)`)
	return err
}

// LockSchema makes instances that start together change the schema in turn.
func (db *DB) LockSchema(ctx context.Context, tx *sql.Tx) error {
	if !db.IsPostgres() {
		return nil // SQLite admits one writer
	}
	const rekapInASCII = 0x72656b6170
	_, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock($1)`, int64(rekapInASCII))
	return err
}
