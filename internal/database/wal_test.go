//go:build !race

// SQLite, translated to Go, takes minutes to write this much under the race detector.

package database

import (
	"database/sql"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/testing/testenv"
)

func TestTheWALIsBoundedWhileReadersOverlap(t *testing.T) {
	testenv.SkipIfShort(t)
	path := filepath.Join(t.TempDir(), "history.db")
	db, err := OpenSQLite(path)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	write := func(statement string) {
		if err := db.Update(t.Context(), func(tx *sql.Tx) error { _, err := tx.Exec(statement); return err }); err != nil {
			t.Fatal(err)
		}
	}
	write("CREATE TABLE t (value BLOB); INSERT INTO t VALUES (NULL)")
	var done atomic.Bool
	var readers sync.WaitGroup
	defer readers.Wait()
	defer done.Store(true)
	for i := range 3 {
		readers.Go(func() {
			for !done.Load() {
				if err := db.View(t.Context(), func(tx *sql.Tx) error {
					defer time.Sleep(time.Duration(100+37*i) * time.Millisecond) // as long as a roll-up takes
					return tx.QueryRow("SELECT count(*) FROM t").Scan(new(int))
				}); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	var peak int64
	for range 4 * maxWALBytes >> 20 {
		write("UPDATE t SET value = randomblob(1 << 20)")
		if info, err := os.Stat(path + "-wal"); err == nil {
			peak = max(peak, info.Size())
		}
	}
	if t.Logf("peak: %d MB", peak/1e6); peak > maxWALBytes+4<<20 {
		t.Error("that is over the bound")
	}
}
