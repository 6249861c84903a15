package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
)

// postgresTimeouts start each transaction. The first turns a wait for a lock into ErrLocked.
// The second ends the transaction of a frozen process, whose locks would hold up its successor.
const postgresTimeouts = `SET LOCAL lock_timeout = '5s'; SET LOCAL idle_in_transaction_session_timeout = '1min'`

// NameLockHolder adds to ErrLocked the PostgreSQL session that has the strongest lock on any of the
// tables, whose names are SQL identifiers. Other errors pass unchanged, as does one whose holder is gone.
func (db *DB) NameLockHolder(ctx context.Context, err error, tables ...string) error {
	if !db.IsPostgres() || !errors.Is(err, ErrLocked) {
		return err
	}
	// A session that waits for another is not the cause.
	const query = `SELECT pid, COALESCE(usename, ''), application_name, relation::regclass::text
		FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE granted AND datname = current_database() AND relation IN (SELECT to_regclass(unnest($1::text[])))
			AND cardinality(pg_blocking_pids(pid)) = 0
		ORDER BY mode = 'AccessShareLock', mode IN ('RowShareLock', 'RowExclusiveLock'), xact_start NULLS FIRST, relation LIMIT 1`
	var pid int
	var user, application, table string
	if db.Write.QueryRowContext(ctx, query, tables).Scan(&pid, &user, &application, &table) != nil {
		return err
	}
	return fmt.Errorf("%w; session %d (user %q, application %q) has a lock on %s, and `SELECT pg_terminate_backend(%[2]d)` ends it",
		err, pid, user, application, table)
}

// Identity tells the database from any other, even from a copy of it, however its address is spelled.
// A PostgreSQL standby has the identity of its primary.
func (db *DB) Identity(ctx context.Context) (identity string, err error) {
	if !db.IsPostgres() {
		return filepath.EvalSymlinks(db.path)
	}
	const insufficientPrivilege, here = "42501", `current_database() || '/' || COALESCE(current_schema(), '')`
	ask := func(query string) error {
		return db.View(ctx, func(tx *sql.Tx) error { return tx.QueryRowContext(ctx, query).Scan(&identity) })
	}
	err = ask(`SELECT system_identifier || '/' || ` + here + ` FROM pg_control_system()`)
	if postgresCode(err) == insufficientPrivilege {
		err = ask(`SELECT ` + here)
	}
	return identity, err
}
