package database_test

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/testing/testenv"
)

func open(t *testing.T, address string) *database.DB {
	t.Helper()
	db, err := database.Open(address)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func update(t *testing.T, db *database.DB, statement string) error {
	return db.Update(t.Context(), func(tx *sql.Tx) error {
		_, err := tx.ExecContext(t.Context(), statement)
		return err
	})
}

func expectFailure(t *testing.T, db *database.DB, err, want error) {
	t.Helper()
	if err = db.Wrap("using", err); !errors.Is(err, want) || strings.Count(err.Error(), db.Name) != 1 || database.IsDataError(err) {
		t.Errorf("got %v, want %s %v", err, db.Name, want)
	}
}

func TestAFullSQLiteIsExplainedAndGoesOnOnceItHasRoom(t *testing.T) {
	db := open(t, "sqlite:"+filepath.Join(t.TempDir(), "full.db"))
	const grow = `INSERT INTO t VALUES (zeroblob(100000))`
	testenv.Must(t, update(t, db, `CREATE TABLE t (b); PRAGMA max_page_count = 5`))
	expectFailure(t, db, update(t, db, grow), database.ErrFull)
	testenv.Must(t, update(t, db, `PRAGMA max_page_count = 1000;`+grow))
}

func TestADamagedSQLiteIsExplained(t *testing.T) {
	for name, from := range map[string]int{"header": 0, "table": 4096} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "damaged.db")
			db := open(t, "sqlite:"+path)
			testenv.Must(t, errors.Join(update(t, db, `CREATE TABLE t (n); INSERT INTO t VALUES (1)`), db.Close()))
			content, err := os.ReadFile(path)
			testenv.Must(t, err)
			copy(content[from:], bytes.Repeat([]byte{0x55}, 100))
			testenv.Must(t, os.WriteFile(path, content, 0o600))

			db = open(t, "sqlite:"+path)
			expectFailure(t, db, update(t, db, `INSERT INTO t VALUES (2)`), database.ErrDamaged)
			expectFailure(t, db, db.View(t.Context(), func(tx *sql.Tx) error {
				return tx.QueryRowContext(t.Context(), `SELECT n FROM t`).Scan(new(int))
			}), database.ErrDamaged)
		})
	}
}

// The server raises each condition by its name, which checks our codes against its own.
func TestPostgresFailuresAreExplained(t *testing.T) {
	db := open(t, testenv.Postgres(t))
	_, err := db.CreateIfMissing(t.Context())
	testenv.Must(t, err)
	for condition, want := range map[string]error{
		"disk_full": database.ErrFull, "io_error": database.ErrDisk, "lock_not_available": database.ErrLocked, "read_only_sql_transaction": database.ErrReadOnly,
		"data_corrupted": database.ErrDamaged, "index_corrupted": database.ErrDamaged, "undefined_file": database.ErrDamaged,
	} {
		expectFailure(t, db, update(t, db, fmt.Sprintf(`DO $$ BEGIN RAISE %s; END $$`, condition)), want)
	}
}
