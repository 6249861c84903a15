package database

import (
	"context"
	"fmt"
	"os"
	"time"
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
		db.truncateWAL(ctx)
	}
}

// truncateWAL makes short tries, because one that waits for a reader's slot goes on waiting when newer readers share that slot.
// It ignores errors: the commit stands, and the next one meets any disk error.
func (db *DB) truncateWAL(ctx context.Context) {
	writer, err := db.Write.Conn(ctx)
	if err != nil {
		return
	}
	defer writer.Close()
	setTimeout := func(timeout time.Duration) {
		_, _ = writer.ExecContext(context.WithoutCancel(ctx), fmt.Sprintf("PRAGMA busy_timeout = %d", timeout.Milliseconds()))
	}
	setTimeout(100 * time.Millisecond)
	defer setTimeout(busyTimeout)
	for busy, deadline := true, time.Now().Add(busyTimeout); busy && err == nil && time.Now().Before(deadline); {
		err = writer.QueryRowContext(ctx, `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, new(int), new(int))
	}
}
