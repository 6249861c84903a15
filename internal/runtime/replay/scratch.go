// Package replay runs logic over a fixed stretch of its inputs, apart from the live job.
// Its state is in a temporary file, so memory is bounded whatever the log holds.
package replay

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strings"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/runtime/state"
)

// PageKeys is how many entries are read from a Table at a time.
const PageKeys = 1000

// Scratch is a temporary database.
type Scratch struct {
	// Stores serves a task that needs a working copy.
	Stores *state.SQLite
	dir    string
	db     *database.DB
}

// NewScratch creates one in the system's temporary folder. Close removes it.
func NewScratch(ctx context.Context) (_ *Scratch, err error) {
	s := new(Scratch)
	if s.dir, err = os.MkdirTemp("", "rekap-replay-"); err != nil {
		return nil, fmt.Errorf("a replay needs room on disk; point TMPDIR to a folder that can be written: %w", err)
	}
	if s.db, err = database.OpenSQLite(filepath.Join(s.dir, "scratch.db")); err != nil {
		return nil, errors.Join(err, os.RemoveAll(s.dir))
	}
	// Nothing here has to outlive a crash.
	if _, err = s.db.Write.ExecContext(ctx, "PRAGMA synchronous = OFF; PRAGMA cache_size = -16384"); err == nil {
		s.Stores, err = state.NewSQLite(ctx, s.db)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close deletes all that was stored.
func (s *Scratch) Close() error { return errors.Join(s.db.Close(), os.RemoveAll(s.dir)) }

// Table returns the sorted map of that name, which is empty at first.
func (s *Scratch) Table(name string) Table { return Table{s.Stores.OpenSQLite("scratch:"+name, 0)} }

// Table maps keys to values.
type Table struct{ store *state.SQLiteStore }

// Get returns nil for a key without a value.
func (t Table) Get(ctx context.Context, keys ...string) ([][]byte, error) {
	values, _, err := t.store.Get(ctx, keys)
	return values, err
}

// Put makes changes in order.
func (t Table) Put(ctx context.Context, changes []state.Change) error {
	if len(changes) == 0 {
		return nil
	}
	_, stamp, err := t.store.Get(ctx, nil) // a Run leaves one
	if err == nil {
		err = t.store.Apply(ctx, stamp, stamp, changes)
	}
	if err != nil {
		return fmt.Errorf("writing to the temporary folder (TMPDIR): %w", err)
	}
	return nil
}

// Pages yields the entries whose keys start with a prefix, in order. An error comes last.
func (t Table) Pages(ctx context.Context, prefix string) iter.Seq2[[]state.Change, error] {
	return func(yield func([]state.Change, error) bool) {
		for after := prefix; ; {
			page, err := t.After(ctx, prefix, after)
			if err == nil && len(page) == 0 || !yield(page, err) || err != nil {
				return
			}
			after = page[len(page)-1].Key
		}
	}
}

// After returns one such page: that of the keys after the given one.
func (t Table) After(ctx context.Context, prefix, after string) ([]state.Change, error) {
	page, err := t.store.Export(ctx, max(prefix, after), PageKeys)
	for len(page) > 0 && !strings.HasPrefix(page[len(page)-1].Key, prefix) {
		page = page[:len(page)-1]
	}
	return page, err
}

// Merge visits, in order, each key with a prefix that either table has. The value of the one that lacks it is nil.
func Merge(ctx context.Context, prefix string, a, b Table, visit func(key string, inA, inB []byte) error) error {
	tables, after := [2]Table{a, b}, ""
	var pages [2][]state.Change
	for ended := [2]bool{}; ; {
		key := ""
		for i, table := range tables {
			if len(pages[i]) == 0 && !ended[i] {
				var err error
				if pages[i], err = table.After(ctx, prefix, after); err != nil {
					return err
				}
			}
			if ended[i] = len(pages[i]) == 0; !ended[i] && (key == "" || pages[i][0].Key < key) {
				key = pages[i][0].Key
			}
		}
		if key == "" {
			return nil
		}
		var values [2][]byte
		for i, page := range pages {
			if len(page) > 0 && page[0].Key == key {
				values[i], pages[i] = page[0].Value, page[1:]
			}
		}
		if err := visit(key, values[0], values[1]); err != nil {
			return err
		}
		after = key
	}
}
