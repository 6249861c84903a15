// Package folder gives one process a folder of a known format to itself, and tells when its disk is full or its files are damaged.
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
	// Format is the content of the folder's "format" file. It ends with the version's number.
	Format string
	// IfTaken is the advice when another process has the folder.
	IfTaken string
	// Migrations are by the earlier format that they take to this one. Each can be repeated.
	Migrations map[string]func(path string) error
}

// Claim creates the folder if need be, and locks it until release is called or the process ends.
func (k Kind) Claim(path string) (release func() error, err error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("cannot use the %s: %w", k.Name, k.Explain(path, err))
	}
	lock := flock.New(filepath.Join(path, "lock"))
	// Taken holds the lock for a moment, which must not look like another rekap.
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	locked, err := lock.TryLockContext(ctx, 20*time.Millisecond)
	if err != nil && ctx.Err() == nil {
		return nil, fmt.Errorf("cannot lock the %s: %w", k.Name, k.Explain(path, err))
	}
	if !locked {
		return nil, fmt.Errorf("another rekap is using %s; %s, or choose another %s", path, k.IfTaken, k.Flag)
	}
	if err := k.checkFormat(path); err != nil {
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

// checkFormat writes the file again if it says nothing, as after a power cut.
func (k Kind) checkFormat(path string) error {
	name := filepath.Join(path, "format")
	content, err := os.ReadFile(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return k.Explain(path, err)
	}
	const digits = "0123456789"
	switch format := strings.Trim(string(content), " \r\n\x00"); {
	case format == k.Format:
		return nil
	case format == "", k.Migrations[format] != nil:
		if migrate := k.Migrations[format]; migrate != nil {
			if err := migrate(path); err != nil {
				return k.Explain(path, err)
			}
		}
		return k.Explain(path, maybe.WriteFile(name, []byte(k.Format+"\n"), 0o600))
	case strings.TrimRight(format, digits) == strings.TrimRight(k.Format, digits):
		return fmt.Errorf("%s says %.60q, and this rekap knows only %q; run the newer rekap, or choose another %s", name, format, k.Format, k.Flag)
	default:
		return fmt.Errorf("%s says %.60q instead of %q; if this is a %s, that file is damaged, so delete it; otherwise choose another %s",
			name, format, k.Format, k.Name, k.Flag)
	}
}
