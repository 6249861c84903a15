package database

import (
	"context"
	"os"
)

// maxWALBytes is how far SQLite's write-ahead log may grow before the writer waits for the readers.
const maxWALBytes = 32 << 20

// boundWAL is needed because SQLite never starts its log again while readers overlap. A checkpoint that truncates waits
// only for those that have begun. If one outlasts the busy timeout, the next try comes when the log has grown as much again.
func (db *DB) boundWAL(ctx context.Context) {
	info, err := os.Stat(db.path + "-wal")
	if err != nil {
		return
	}
	if info.Size() < db.walAtLastTry.Load() {
		db.walAtLastTry.Store(0)
	}
	if info.Size() > db.walAtLastTry.Load()+maxWALBytes {
		db.walAtLastTry.Store(info.Size())
		_, _ = db.Write.ExecContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`) // the commit stands, and the next one meets any fault of the disk
	}
}
