package spool

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/rekap/rekap/pkg/event"
)

// openFile is a file that takes lines until it is sealed.
type openFile struct {
	segment
	path string
	// sincePath is an empty file whose modification time is the segment's since.
	sincePath string
	file      *os.File // nil until it is appended to
	// unterminated means that the last line lacks its end.
	unterminated bool
}

// recover takes the file as it is on disk, and returns the torn last line that it cuts off.
func (f *openFile) recover() (torn []byte, _ error) {
	file, err := os.OpenFile(f.path, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		f.segment, f.unterminated = segment{}, false
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	f.segment = segment{since: info.ModTime(), bytes: info.Size()}
	if marker, err := os.Stat(f.sincePath); err == nil {
		f.since = marker.ModTime()
	}
	tail := make([]byte, min(info.Size(), event.MaxBytes+1))
	if _, err := file.ReadAt(tail, info.Size()-int64(len(tail))); err != nil {
		return nil, err
	}
	last := tail[bytes.LastIndexByte(tail, '\n')+1:]
	f.unterminated = json.Valid(last) || len(last) > event.MaxBytes
	if f.unterminated || len(last) == 0 {
		return nil, nil
	}
	f.bytes -= int64(len(last))
	return last, file.Truncate(f.bytes)
}

// append keeps all of the lines or none. If they are the file's first, it is as old as since.
func (f *openFile) append(lines []byte, since time.Time) error {
	if err := f.open(since); err != nil {
		return err
	}
	if f.unterminated {
		lines = append([]byte{'\n'}, lines...)
	}
	_, err := f.file.WriteAt(lines, f.bytes)
	if err == nil {
		err = f.file.Sync()
	}
	if err != nil {
		// Should this cut fail too, the next open makes it.
		_ = f.file.Truncate(f.bytes)
		_ = f.close()
		return err
	}
	f.bytes += int64(len(lines))
	f.unterminated = false
	return nil
}

func (f *openFile) open(since time.Time) error {
	if f.file != nil {
		return nil
	}
	if f.bytes == 0 {
		f.since = since
		// Only the age that status shows after a restart depends on the marker.
		_ = os.WriteFile(f.sincePath, nil, 0o600)
		_ = os.Chtimes(f.sincePath, since, since)
	}
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(file.Truncate(f.bytes), syncFolder(filepath.Dir(f.path))); err != nil {
		return errors.Join(err, file.Close())
	}
	f.file = file
	return nil
}

func (f *openFile) close() (err error) {
	if f.file != nil {
		err, f.file = f.file.Close(), nil
	}
	return err
}

func syncFolder(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
