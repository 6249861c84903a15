package folder

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	probeInterval = time.Second
	// For this long after a write has failed, a probe asks for room for that write too.
	failedWriteMemory = time.Minute
)

// IsNoRoom reports whether an error means a full disk, an exhausted quota or a file at its largest size.
func IsNoRoom(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG)
}

// Disk remembers that a folder cannot be written to, until a probe shows that it can again. A small
// write may still succeed on a full disk, so going by the last write would make health flicker.
type Disk struct {
	kind      Kind
	path      string
	roomBytes int64
	log       *slog.Logger

	mu                 sync.Mutex
	err                error
	failedBytes        int64
	failedAt, probedAt time.Time
}

// Disk takes the room that the folder must have to count as writable.
func (k Kind) Disk(path string, roomBytes int64, log *slog.Logger) *Disk {
	return &Disk{kind: k, path: path, roomBytes: roomBytes, log: log}
}

// Fail records a write that failed, with its size if that is known, and returns the cause with its fix.
func (d *Disk) Fail(cause error, bytes int64) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failedBytes, d.failedAt = bytes, time.Now()
	d.set(cause)
	return d.err
}

// Err returns why the folder cannot be written to. It touches the disk only after a failure.
func (d *Disk) Err() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err != nil {
		d.probeIfDue()
	}
	return d.err
}

// Probe is Err for a caller that has a doubt. It tries the disk even if no write has failed.
func (d *Disk) Probe() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.probeIfDue()
	return d.err
}

func (d *Disk) set(cause error) {
	switch {
	case cause == nil && d.err != nil:
		d.log.Info("the " + d.kind.Name + " can be written to again")
		d.err = nil
	case cause != nil && d.err == nil:
		d.err, d.probedAt = d.kind.Explain(d.path, cause), time.Now()
		d.log.Error("a write has failed", "cause", d.err)
	}
}

func (d *Disk) probeIfDue() {
	if time.Since(d.probedAt) < probeInterval {
		return
	}
	bytes := d.roomBytes
	if time.Since(d.failedAt) < failedWriteMemory {
		bytes = max(bytes, d.failedBytes)
	}
	err := d.probe(bytes)
	d.probedAt = time.Now()
	d.set(err)
}

// probe repeats what made a write fail, as far as a file of its own can.
func (d *Disk) probe(bytes int64) error {
	failed, ok := errors.AsType[*fs.PathError](d.err)
	if !ok {
		return tryWriting(d.path, 0, bytes)
	}
	var offset int64
	if info, err := os.Stat(failed.Path); err == nil && errors.Is(failed, syscall.EFBIG) {
		offset = info.Size()
	}
	return cmp.Or(tryWriting(d.path, offset, bytes), tryOpening(failed.Path))
}

// tryWriting does not sync, so the bytes need not reach a medium that wears. They are random, for a file system that compresses.
func tryWriting(dir string, offset, bytes int64) error {
	file, err := os.CreateTemp(dir, "probe")
	if err != nil {
		return err
	}
	err = os.Remove(file.Name())
	if err == nil {
		_, err = io.CopyN(io.NewOffsetWriter(file, offset), rand.Reader, bytes)
	}
	return errors.Join(err, file.Close())
}

// tryOpening finds a file that is still closed to this process, in a folder that is not.
func tryOpening(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrPermission) {
		return err
	} else if err == nil {
		_ = file.Close() // nothing was written
	}
	return nil
}

// Explain adds the fix to an error of a file in the folder.
func (k Kind) Explain(path string, cause error) error {
	switch {
	case cause == nil:
		return nil
	case errors.Is(cause, syscall.EFBIG):
		return fmt.Errorf("the %s %s has a file that may grow no more; raise the limit on file sizes with ulimit -f (%w)", k.Name, path, cause)
	case IsNoRoom(cause):
		errno, _ := errors.AsType[syscall.Errno](cause) // the file that met the error first is of no interest
		return fmt.Errorf("the %s %s is on a full disk; free some space there (%w)", k.Name, path, errno)
	case errors.Is(cause, fs.ErrPermission):
		return fmt.Errorf("%w; let this user read and write all of the %s, or choose another with %s", cause, k.Name, k.Flag)
	default:
		return fmt.Errorf("%w; check that file and the disk of the %s, or choose another with %s", cause, k.Name, k.Flag)
	}
}
