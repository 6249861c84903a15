// Package follow reads a file as it grows, through rotations, truncations and restarts.
//
// A file is known by its content, not by its name or inode, so a copy that a
// rotation made can take its place. Every pass starts at the file's first byte,
// which lets a reader see the header again, and skips what was taken before.
package follow

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"strings"
	"time"
)

const pollInterval = 100 * time.Millisecond

// ErrNotFollowable is wrapped by the error for a file that is not plain text in a regular file.
var ErrNotFollowable = errors.New("only a plain text file can be followed")

// ErrIdle ends a pass, and Follow, for a file that is read to its end and has not changed for as long as File.Idle.
var ErrIdle = errors.New("the file has been still for a long time")

// File is a name to follow.
type File struct {
	// FS holds the file. Its files must be io.ReaderAts, as those of the os package are.
	FS   fs.FS
	Name string
	// Notify is told what a user would want to know: waits, rotations and possible losses.
	Notify func(notice string)
	// Idle is 0 to wait for more forever.
	Idle time.Duration
}

// Follow gives consume one pass for each file that comes to have the name, until ctx ends or
// there is an error. Consume reads the pass to its end, and need not wait for its own readers.
func (f File) Follow(ctx context.Context, from Position, consume func(*Pass) error) error {
	pass, err := f.begin(ctx, from)
	for err == nil {
		err = consume(pass)
		pass.close()
		switch {
		case err != nil:
		case pass.successor != "":
			pass, err = f.beginMissed(ctx, pass.successor)
		default:
			pass, err = f.begin(ctx, Position{})
		}
	}
	return err
}

func (f File) beginMissed(ctx context.Context, name string) (*Pass, error) {
	missed, err := f.open(name)
	if err != nil {
		f.Notify(fmt.Sprintf("%s is from a rotation that was missed, and cannot be read: %v", name, err))
		return f.begin(ctx, Position{})
	}
	f.Notify(fmt.Sprintf("reading %s, from a rotation that was missed", name))
	return newPass(ctx, f, missed, Position{}), nil
}

func (f File) begin(ctx context.Context, from Position) (*Pass, error) {
	if from.Offset > 0 {
		if earlier := f.locate(from.mark); earlier != nil {
			f.Notify(fmt.Sprintf("resuming after line %d of %s", from.Line, earlier.name))
			return newPass(ctx, f, earlier, from), nil
		}
		f.Notify(fmt.Sprintf("the file that was read up to line %d is gone, with any lines that it had after that; starting on the present one", from.Line))
	}
	for said := false; ; said = true {
		opened, err := f.open(f.Name)
		if err == nil {
			return newPass(ctx, f, opened, Position{}), nil
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if f.Idle > 0 {
			return nil, ErrIdle
		}
		if !said {
			f.Notify("waiting for the file to appear")
		}
		if err := pause(ctx); err != nil {
			return nil, err
		}
	}
}

func pause(ctx context.Context) error {
	select {
	case <-time.After(pollInterval):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (f File) open(name string) (*handle, error) {
	// Opening a named pipe would block.
	if info, err := fs.Stat(f.FS, name); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%w, not a folder, pipe or device", ErrNotFollowable)
	}
	file, err := f.FS.Open(name)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	at, _ := file.(io.ReaderAt)
	return &handle{File: file, ReaderAt: at, name: name, info: info}, nil
}

// locate returns the file that has the marked content, under the name or rotated beside it, or else nil.
func (f File) locate(m mark) *handle {
	prefix := path.Base(f.Name)
	// Little content, such as a header, does not tell fridge-1.csv from another logger's file.
	if m.Offset >= edgeBytes {
		prefix = strings.TrimSuffix(prefix, path.Ext(prefix))
	}
	for _, name := range append([]string{f.Name}, f.siblings(prefix)...) {
		if candidate := f.openMarked(name, m); candidate != nil {
			return candidate
		}
	}
	return nil
}

func (f File) openMarked(name string, m mark) *handle {
	candidate, err := f.open(name)
	if err != nil {
		return nil
	}
	if !m.isIn(candidate) {
		_ = candidate.Close() // closing a file that was only read loses nothing
		return nil
	}
	return candidate
}

func (f File) siblings(prefix string) (names []string) {
	entries, _ := fs.ReadDir(f.FS, path.Dir(f.Name)) // a folder that cannot be listed has none to offer
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) && entry.Name() != path.Base(f.Name) {
			names = append(names, path.Join(path.Dir(f.Name), entry.Name()))
		}
	}
	return names
}

// rotationSuffix is what logrotate and its like add to a name: .1, -20261107.
var rotationSuffix = regexp.MustCompile(`^[._-]\d[\d._-]*$`)

// missedAfter returns the oldest file that had the name between a finished one and the present one, if any.
// It reports those that may have had it, but are compressed or named in another way.
func (f File) missedAfter(finished *handle) (oldest string) {
	last, err := finished.Stat()
	if err != nil {
		return ""
	}
	var oldestAt time.Time
	for _, name := range f.siblings(path.Base(f.Name)) {
		switch info, err := fs.Stat(f.FS, name); {
		case err != nil || info.Size() == 0 || !info.ModTime().After(last.ModTime()):
		case !rotationSuffix.MatchString(strings.TrimPrefix(path.Base(name), path.Base(f.Name))):
			f.Notify(fmt.Sprintf("%s is not read; if it is from a rotation that was missed, import it with `rekap import`", name))
		case oldest == "" || info.ModTime().Before(oldestAt):
			oldest, oldestAt = name, info.ModTime()
		}
	}
	return oldest
}
