package embedded

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/embedded/folder"
)

const countAgain = "count again what the topics still hold, and write the joins' results again"

// commitID names the last commit whose outputs went to the broker. A state.db that lacks it has lost commits.
type commitID struct {
	Outbox    string `json:"outbox"`
	Store     string `json:"store"`
	Partition int32  `json:"partition"`
	Sequence  int64  `json:"sequence"`
}

// OpenOutbox refuses a state.db that is damaged, and one that is older than the broker's topics unless takeOver is set.
// SQLite takes a missing file for an empty database, and a damaged write-ahead log for a shorter one.
func (f *Folder) OpenOutbox(ctx context.Context, takeOver bool) (_ *Outbox, err error) {
	path := StatePath(f.path)
	mustHaveState := exists(f.topicsPath()) && !takeOver
	if info, err := os.Stat(path); mustHaveState && (errors.Is(err, os.ErrNotExist) || err == nil && info.Size() == 0) {
		return nil, f.stateLost("is missing or empty")
	}
	db, err := database.OpenSQLite(path)
	if err != nil {
		return nil, dataFolder.Explain(f.path, err)
	}
	defer func() {
		if errors.Is(err, database.ErrDamaged) {
			err = fmt.Errorf("%w; without a backup, move it and its -wal file away, and add --take-over to %s", err, countAgain)
		}
		if err != nil {
			_ = db.Close() // the first error is the cause
		}
	}()
	tables, err := checkPages(ctx, db)
	if err != nil {
		return nil, db.Wrap("opening", err)
	}
	if mustHaveState && tables == 0 {
		return nil, f.stateLost("has lost all its commits with " + path + "-wal")
	}
	o, err := NewOutbox(ctx, db)
	if err != nil {
		return nil, db.Wrap("opening", err)
	}
	o.folder, o.lastOutput = f, folder.NewMark[commitID](filepath.Join(f.path, "last-commit"))
	return o, o.checkLastOutput(ctx, mustHaveState)
}

func (f *Folder) stateLost(how string) error {
	return fmt.Errorf("%s %s, though the broker's topics hold results of its state; restore the data folder from a backup, or add --take-over to %s",
		StatePath(f.path), how, countAgain)
}

// checkPages finds damage at the start, which would otherwise stall a task once it reads that page. It counts the tables too.
func checkPages(ctx context.Context, db *database.DB) (tables int, _ error) {
	var verdict string
	if err := db.Write.QueryRowContext(ctx, `PRAGMA quick_check(1)`).Scan(&verdict); err != nil {
		return 0, err
	}
	if verdict != "ok" {
		return 0, fmt.Errorf("the file %w (%.200q)", database.ErrDamaged, verdict)
	}
	err := db.Write.QueryRowContext(ctx, `SELECT count(*) FROM sqlite_schema`).Scan(&tables)
	return tables, err
}

func (o *Outbox) checkLastOutput(ctx context.Context, mustHaveIt bool) error {
	last := o.lastOutput.Read()
	var sequence int64
	const query = `SELECT sequence FROM outbox WHERE store = ? AND partition = ?`
	err := o.db.Read.QueryRowContext(ctx, query, last.Store, last.Partition).Scan(&sequence)
	// A job's rows may be deleted by hand while rekap is stopped.
	deleted := errors.Is(err, sql.ErrNoRows) && o.folder.closedCleanly
	switch {
	case err != nil && !errors.Is(err, sql.ErrNoRows):
		return o.db.Wrap("reading", err)
	case last.Outbox == o.id && sequence >= last.Sequence:
		return nil
	case last.Outbox == "" || !mustHaveIt || last.Outbox == o.id && deleted:
		return dataFolder.Explain(o.folder.path, o.lastOutput.Lower(commitID{}))
	default:
		return fmt.Errorf("%[1]s lacks its latest commits, as it is an older copy or %[1]s-wal is damaged or missing; "+
			"restore the whole data folder from a backup, or add --take-over to go on from that older state, "+
			"which counts no event twice, but writes the joins' results and the set-aside records since then again", StatePath(o.folder.path))
	}
}

// Close is for an Outbox from OpenOutbox.
func (o *Outbox) Close() error {
	o.lastOutput.Close()
	return o.db.Close()
}
