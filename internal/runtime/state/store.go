// Package state holds the working copy of each task's state: in the process, in
// Redis or in SQLite. A stamp says which commit a copy reflects.
package state

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// Stamp is a place in a task's journal. An empty store has the zero Stamp.
type Stamp struct {
	// Journal is the journal's id; for a changelog, the topic id.
	Journal string
	// Offset is the first offset that the store does not reflect.
	Offset int64
	// TimeMs is when the store was last whole, or when its rebuild began.
	TimeMs int64
	// Restoring means that the store is between commits, and must not be queried.
	Restoring bool
	// Damaged means that something else has deleted or added keys, so the store must be cleared. It is found out, never stored.
	Damaged bool
}

// Whole reports whether the store reflects a commit exactly.
func (s Stamp) Whole() bool { return s.Journal != "" && !s.Restoring && !s.Damaged }

// String is the form in which a stamp is stored.
func (s Stamp) String() string {
	if s == (Stamp{}) {
		return ""
	}
	return fmt.Sprintf("%s %d %d %t", s.Journal, s.Offset, s.TimeMs, s.Restoring)
}

// ParseStamp is the inverse of String.
func ParseStamp(text string) (Stamp, error) {
	if text == "" {
		return Stamp{}, nil
	}
	if parts := strings.Split(text, " "); len(parts) == 4 {
		offset, offsetErr := strconv.ParseInt(parts[1], 10, 64)
		timeMs, timeErr := strconv.ParseInt(parts[2], 10, 64)
		if offsetErr == nil && timeErr == nil {
			return Stamp{Journal: parts[0], Offset: offset, TimeMs: timeMs, Restoring: parts[3] == "true"}, nil
		}
	}
	return Stamp{}, stream.Fatalf("the state has a stamp that this rekap cannot read (%.80q); run the rekap that wrote it", text)
}

// Change gives a key a value, or deletes the key if Value is nil.
type Change struct {
	Key   string
	Value []byte
	// Replaces may be set if the store has the key already, which saves listing it again.
	Replaces bool
}

// ErrStampMismatch means that the store is not at the commit that the caller
// expected: it was emptied, rolled back or damaged, or another owner wrote to it.
var ErrStampMismatch = errors.New("the working copy of the state was emptied, rolled back, damaged or taken over")

// Store is the working copy of one task's state. Reads return the stamp under
// which they were made. Writes are atomic, and apply only on top of the stamp
// that they expect; repeating one that has applied does nothing and is no error.
type Store interface {
	// Get returns nil for a key without a value. With no keys, it reads the stamp alone.
	Get(ctx context.Context, keys []string) ([][]byte, Stamp, error)
	// List returns up to limit keys with stream.ListedPrefix that sort after the given one.
	List(ctx context.Context, after string, limit int) ([]string, Stamp, error)
	// Search returns some of the keys that end with a suffix, perhaps none or some again, and the cursor from which
	// to go on. That is empty at the start and at the end.
	Search(ctx context.Context, suffix, cursor string) (keys []string, next string, stamp Stamp, err error)
	// Apply makes changes, of which no two have the same key. It may keep their bytes.
	Apply(ctx context.Context, expect, next Stamp, changes []Change) error
	// Clear deletes every key.
	Clear(ctx context.Context, expect, next Stamp) error
}

// Stores is a place that holds the stores of many tasks.
type Stores interface {
	// Open returns a task's store. Name tells one job from another.
	Open(name string, partition int32) Store
	// Release says that the task has moved to another instance.
	Release(name string, partition int32)
	// Shared reports whether other instances see the same stores.
	Shared() bool
}

// admit decides a write. It returns false and no error for one that has already applied.
func admit(current, expect, next Stamp) (bool, error) {
	switch current {
	case expect:
		return true, nil
	case next:
		return false, nil
	default:
		return false, ErrStampMismatch
	}
}

func isListed(key string) bool { return key != "" && key[0] == stream.ListedPrefix }
