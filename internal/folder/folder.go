// Package folder gives one process a folder of a known format to itself.
package folder

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2/maybe"
)

// Kind describes a folder, and words its errors.
type Kind struct {
	// Name is as in "the data folder", and Flag is the one that chooses it.
	Name, Flag string
	// Format is the content of the folder's "format" file.
	Format string
	// IfTaken is the advice when another process has the folder.
	IfTaken string
}

// Claim creates the folder if need be, and locks it until release is called or the process ends.
func (k Kind) Claim(path string) (release func() error, err error) {
	if err := os.MkdirAll(path, 0o750); err != nil {
		return nil, fmt.Errorf("cannot use the %s; choose another with %s: %w", k.Name, k.Flag, err)
	}
	lock := flock.New(filepath.Join(path, "lock"))
	// Taken holds the lock for a moment, which must not look like another rekap.
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	locked, err := lock.TryLockContext(ctx, 20*time.Millisecond)
	if err != nil && ctx.Err() == nil {
		return nil, fmt.Errorf("cannot lock the %s; choose another with %s: %w", k.Name, k.Flag, err)
	}
	if !locked {
		return nil, fmt.Errorf("another rekap is using %s; %s, or choose another %s", path, k.IfTaken, k.Flag)
	}
	if err := k.checkFormat(filepath.Join(path, "format")); err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}
	return lock.Unlock, nil
}

// Taken reports whether a live process has claimed the folder. It creates and changes nothing.
func (k Kind) Taken(path string) (bool, error) {
	lock := flock.New(filepath.Join(path, "lock"), flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err != nil:
		return false, fmt.Errorf("cannot tell whether the %s is in use; check %s: %w", k.Name, k.Flag, err)
	case free:
		return false, lock.Unlock()
	default:
		return true, nil
	}
}

func (k Kind) checkFormat(name string) error {
	content, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return maybe.WriteFile(name, []byte(k.Format+"\n"), 0o640)
	}
	if err != nil {
		return err
	}
	if format := strings.TrimSpace(string(content)); format != k.Format {
		return fmt.Errorf("%s says %.60q, and this rekap knows only %q; run the newer rekap, or choose another %s", name, format, k.Format, k.Flag)
	}
	return nil
}
