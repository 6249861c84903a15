// Package input reads a file or a pipe as lines of text, from its start as often as needed.
package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
)

// Of a pipe, at most this much is kept to be read again.
const maxGatheredBytes = 2 << 20

// ErrPending ends a pass over what has been gathered of a pipe that goes on.
var ErrPending = errors.New("the rest of the input has not arrived")

// File is a regular file, or a pipe whose gathered start can be read again until Release.
type File struct {
	opened  *os.File // nil for standard input
	regular *io.SectionReader
	offset  atomic.Int64

	pipe     io.Reader
	gathered []byte
	pipeErr  error
	released bool
	growing  bool
}

// Open opens path, or takes stdin for "-".
func Open(path string, stdin io.Reader) (*File, error) {
	if redirected, isFile := stdin.(*os.File); path == "-" && isFile {
		return &File{pipe: stdin, regular: rest(redirected)}, nil
	} else if path == "-" {
		return &File{pipe: stdin}, nil
	}
	opened, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if info, err := opened.Stat(); err == nil && info.IsDir() {
		return nil, errors.Join(errors.New("this is a folder; name the files in it"), opened.Close())
	}
	return &File{opened: opened, pipe: opened, regular: rest(opened)}, nil
}

// Growing reads a file while it is written. Its last line is invalid unless it has its end.
func Growing(content io.Reader) *File { return &File{pipe: content, growing: true} }

// rest returns the unread part of a regular file, and nil for anything else. It
// ends where the file ends now, so that every pass sees the same rows.
func rest(file *os.File) *io.SectionReader {
	info, statErr := file.Stat()
	start, seekErr := file.Seek(0, io.SeekCurrent)
	if statErr != nil || seekErr != nil || !info.Mode().IsRegular() {
		return nil
	}
	return io.NewSectionReader(file, start, info.Size()-start)
}

// IsPipe reports whether the input can be read to its end only once.
func (f *File) IsPipe() bool { return f.regular == nil }

// Progress returns the bytes read in this pass and the size, which is -1 for a pipe.
func (f *File) Progress() (read, total int64) {
	if f.IsPipe() {
		return f.offset.Load(), -1
	}
	return f.offset.Load(), f.regular.Size()
}

// Gather waits for more of a pipe, and keeps what has arrived. It reports whether another call could bring more.
func (f *File) Gather() (more bool) {
	if f.IsPipe() && f.pipeErr == nil {
		data := make([]byte, maxGatheredBytes/4)
		n, err := f.pipe.Read(data)
		f.pipeErr = err
		if isHole := f.growing && n == len(data) && len(bytes.Trim(data, "\x00")) == 0; !isHole { // a truncation may leave one of any size
			f.gathered = append(f.gathered, data[:n]...)
		}
	}
	return f.IsPipe() && f.pipeErr == nil && len(f.gathered) < maxGatheredBytes
}

// Release says that the next pass is the last, and goes on past what was gathered.
func (f *File) Release() { f.released = true }

func (f *File) Read(p []byte) (n int, err error) {
	offset := f.offset.Load()
	switch {
	case !f.IsPipe():
		n, err = f.regular.ReadAt(p, offset)
	case offset < int64(len(f.gathered)):
		n = copy(p, f.gathered[offset:])
	case f.pipeErr != nil:
		err = f.pipeErr // a terminal says that it has ended only once
	case !f.released:
		err = ErrPending
	default:
		n, err = f.pipe.Read(p)
		f.pipeErr = err
	}
	f.offset.Add(int64(n))
	return n, err
}

// Bytes returns all of the file, or fails if that is over the limit.
func (f *File) Bytes(limit int64) ([]byte, error) {
	f.offset.Store(0)
	f.Release()
	all, err := io.ReadAll(io.LimitReader(f, limit+1))
	if int64(len(all)) > limit {
		return nil, fmt.Errorf("it is over %d MiB", limit>>20)
	}
	f.regular = io.NewSectionReader(bytes.NewReader(all), 0, int64(len(all)))
	return all, err
}

// Close leaves standard input open.
func (f *File) Close() error {
	if f.opened == nil {
		return nil
	}
	return f.opened.Close()
}
