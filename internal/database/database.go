// Package database opens PostgreSQL and SQLite with the settings that rekap relies on.
package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

// DefaultName is the PostgreSQL database that is used when the URL names none.
const DefaultName = "rangkuman_suhu"

const (
	maxReaders = 8
	// busyTimeout is how long SQLite waits for a lock.
	busyTimeout = 10 * time.Second
)

var errUnreadableURL = errors.New("the PostgreSQL URL cannot be read; check its port and options, and percent-encode the password and any other @")

// cutPassword finds an @ in the host, the database or an option's name. It shows that a password
// with an @ or a slash was cut in two, and its second half would appear in every message.
var cutPassword = regexp.MustCompile(`^[a-z]+://[^@/]*[@/][^?]*(\?([^&]*&)*[^=&]*)?@`)

// DB is a database. Both kinds take $1 placeholders.
type DB struct {
	// Read and Write are separate pools, so that queries cannot starve the writer.
	Read, Write *sql.DB
	Location
	walAtLastTry atomic.Int64
}

// Location is where a database is, and how to log in.
type Location struct {
	// Name says where the database is, without its password.
	Name      string
	path      string
	namesUser bool
	postgres  *pgx.ConnConfig
}

// Open takes "postgres://…" or "sqlite:PATH". It does not connect yet.
func Open(address string) (*DB, error) {
	location, err := locate(address)
	if err != nil {
		return nil, err
	}
	return location.Open()
}

// OpenSQLite opens a file, creating it and its folder if need be. Commits are synced to disk.
func OpenSQLite(path string) (*DB, error) { return Open("sqlite:" + path) }

func locate(address string) (Location, error) {
	if path, ok := strings.CutPrefix(address, "sqlite:"); ok && path != "" {
		path, err := filepath.Abs(path)
		return Location{Name: "SQLite at " + path, path: path}, err
	}
	if !strings.HasPrefix(address, "postgres://") && !strings.HasPrefix(address, "postgresql://") {
		return Location{}, errors.New("write postgres://USER:PASSWORD@HOST/NAME or sqlite:PATH")
	}
	config, err := pgx.ParseConfig(address)
	if err != nil || cutPassword.MatchString(address) {
		// The parser's message can quote the password.
		return Location{}, errUnreadableURL
	}
	if config.Database == "" {
		config.Database = DefaultName
	}
	if config.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe // a pooler in transaction mode mixes up named statements
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 5 * time.Second
	}
	return Location{Name: fmt.Sprintf("PostgreSQL at %s:%d/%s", config.Host, config.Port, config.Database), postgres: config}, nil
}

// IsPostgres tells the two kinds apart.
func (l Location) IsPostgres() bool { return l.postgres != nil }

// SameAs reports whether two locations name one database, as far as their spelling shows.
func (l Location) SameAs(other Location) bool {
	if !l.IsPostgres() || !other.IsPostgres() {
		return l.path == other.path
	}
	plain := strings.NewReplacer(" localhost:", " 127.0.0.1:")
	return plain.Replace(l.Name) == plain.Replace(other.Name) &&
		l.postgres.RuntimeParams["search_path"] == other.postgres.RuntimeParams["search_path"]
}

// Open does not connect yet.
func (l Location) Open() (*DB, error) {
	if !l.IsPostgres() {
		return l.openSQLite()
	}
	db := &DB{Read: stdlib.OpenDB(*l.postgres), Write: stdlib.OpenDB(*l.postgres), Location: l}
	limit(db.Read, maxReaders)
	limit(db.Write, 4)
	return db, nil
}

func (l Location) openSQLite() (*DB, error) {
	if err := os.MkdirAll(filepath.Dir(l.path), 0o700); err != nil {
		return nil, err
	}
	address := (&url.URL{Scheme: "file", Path: filepath.ToSlash(l.path)}).String() + fmt.Sprintf("?_pragma=busy_timeout(%d)", busyTimeout.Milliseconds())
	write, err := sql.Open("sqlite", address+"&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)&_txlock=immediate")
	if err != nil {
		return nil, err
	}
	// A read in the order of time needs a page for each device. The cache takes up to 8 MiB for each reader, as it is used.
	read, err := sql.Open("sqlite", address+"&_pragma=query_only(1)&_pragma=cache_size(-8192)")
	if err != nil {
		return nil, errors.Join(err, write.Close())
	}
	limit(read, maxReaders)
	limit(write, 1) // writers queue here instead of polling SQLite's lock
	return &DB{Read: read, Write: write, Location: l}, nil
}

func limit(pool *sql.DB, connections int) {
	pool.SetMaxOpenConns(connections)
	pool.SetMaxIdleConns(connections)
}

// Ping checks that the database answers.
func (db *DB) Ping(ctx context.Context) error {
	if err := db.Read.PingContext(ctx); err != nil {
		return db.unreachable(err)
	}
	return nil
}

// CreateIfMissing connects, and creates the database if its server lacks it.
func (db *DB) CreateIfMissing(ctx context.Context) (created bool, err error) {
	const unknownDatabase = "3D000"
	err = db.Write.PingContext(ctx)
	if err == nil {
		return false, nil
	}
	if postgresCode(err) != unknownDatabase {
		return false, db.unreachable(err)
	}
	config := db.postgres.Copy()
	config.Database = "postgres"
	maintenance := stdlib.OpenDB(*config)
	defer maintenance.Close()
	if _, err := maintenance.ExecContext(ctx, "CREATE DATABASE "+Quote(db.postgres.Database)); err != nil {
		return false, fmt.Errorf("%s does not exist and could not be created; create it by hand: %w", db.Name, err)
	}
	return true, nil
}

// Update runs work in a transaction that commits if work returns nil.
func (db *DB) Update(ctx context.Context, work func(*sql.Tx) error) error {
	err := db.transact(ctx, db.Write, nil, work)
	if err == nil && !db.IsPostgres() {
		db.boundWAL(ctx)
	}
	return db.Explain(err)
}

// View runs work on one snapshot of the database.
func (db *DB) View(ctx context.Context, work func(*sql.Tx) error) error {
	options := &sql.TxOptions{ReadOnly: true}
	if db.IsPostgres() {
		options.Isolation = sql.LevelRepeatableRead
	}
	return db.Explain(db.transact(ctx, db.Read, options, work))
}

func (db *DB) transact(ctx context.Context, pool *sql.DB, options *sql.TxOptions, work func(*sql.Tx) error) error {
	tx, err := pool.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	if db.IsPostgres() {
		_, err = tx.ExecContext(ctx, postgresTimeouts)
	}
	if err == nil {
		err = work(tx)
	}
	if err != nil {
		_ = tx.Rollback() // the first error is the cause
		return err
	}
	return tx.Commit()
}

// Close closes both pools.
func (db *DB) Close() error { return errors.Join(db.Read.Close(), db.Write.Close()) }

// Quote makes an identifier of any name.
func Quote(name string) string { return pgx.Identifier{name}.Sanitize() }

// Each runs a query and calls scan for each row.
func Each(ctx context.Context, tx *sql.Tx, query string, args []any, scan func(*sql.Rows) error) error {
	rows, err := tx.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
