package follow

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"time"
)

// A rotated file is left once it has been still for this long while its successor has content.
const rotationGrace = time.Second

// Pass reads one file from its start, and waits at its end. It ends once another file has taken its place.
// It gives whole lines, but ends with the last one as it is, which the reader must not trust unless it has its end.
// One goroutine may call Read while another calls the rest.
type Pass struct {
	followed File
	ctx      context.Context
	cancel   context.CancelFunc

	mu   sync.Mutex
	file *handle
	read edges
	// unended is the start of the line that is being written.
	unended []byte
	// replacedAt is when the name was first seen on another file, since this one last grew.
	replacedAt time.Time
	rotated    bool
	ended      bool
	// successor is the file to read next, unless that is the one with the name.
	successor string

	from  Position
	taken cursor
}

func newPass(ctx context.Context, followed File, file *handle, from Position) *Pass {
	p := &Pass{followed: followed, file: file, from: from}
	p.ctx, p.cancel = context.WithCancel(ctx)
	return p
}

func (p *Pass) close() {
	p.cancel()
	p.mu.Lock()
	defer p.mu.Unlock()
	if line := p.file.unendedLine(); !p.ended && len(line) > 0 {
		p.followed.Notify(fmt.Sprintf("the last line has no end yet, so it is not read until it has: %.80q", line))
	}
	_ = p.file.Close() // closing a file that was only read loses nothing
}

// Take counts an item of a line, and reports whether it is new. Call it for each item, in order.
func (p *Pass) Take(line int64) (isNew bool) {
	if line != p.taken.Line {
		p.taken = cursor{Line: line}
	}
	p.taken.Items++
	return p.taken.isAfter(p.from.cursor)
}

// Position is behind the last item taken, in this run or an earlier one. Keep it once all up to that item are safe.
func (p *Pass) Position() Position {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.IsResumed() && !p.taken.isAfter(p.from.cursor) {
		return p.from
	}
	return Position{mark: p.read.mark(), cursor: p.taken}
}

// IsResumed reports whether an earlier run has read a part of the file.
func (p *Pass) IsResumed() bool { return p.from.Offset > 0 }

// Ended reports whether the file was read to its final end.
func (p *Pass) Ended() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.ended
}

func (p *Pass) Read(buf []byte) (int, error) {
	for {
		if n, err := p.poll(buf); n > 0 || err != nil || len(buf) == 0 {
			return n, err
		}
		if err := pause(p.ctx); err != nil {
			return 0, err
		}
	}
}

func (p *Pass) poll(buf []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended {
		return 0, io.EOF
	}
	if err := p.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := p.file.readWritten(buf, p.read.offset, p.rotated)
	if err != nil {
		return 0, err
	}
	// Checked after the read, since a file can be truncated and grow past the offset between two polls.
	if !p.read.mark().isIn(p.file) {
		return p.truncated(buf), nil
	}
	if p.read.offset == 0 && (bytes.HasPrefix(buf[:n], []byte("PK\x03\x04")) || bytes.HasPrefix(buf[:n], []byte("\x1f\x8b"))) {
		return 0, fmt.Errorf("%w, not a workbook or an archive", ErrNotFollowable)
	}
	whole := n
	if n < len(buf) && !p.rotated { // nobody will finish the last line of a rotated file
		whole = p.file.endOfLastLine(buf[:n])
	}
	p.read.add(buf[:whole])
	p.unended = append(p.unended[:0], buf[whole:n]...)
	switch {
	case whole > 0:
		p.replacedAt = time.Time{}
	case p.rotated:
		p.ended = true
		p.followed.Notify("the file was rotated; going on with the new one")
		p.successor = p.followed.missedAfter(p.file)
	case p.isIdle():
		return 0, ErrIdle
	default:
		p.rotated = p.isRotated()
	}
	return whole, nil
}

// truncated goes on in the copy that a rotation made first. If there is none, it ends with the line that was being written.
func (p *Pass) truncated(buf []byte) int {
	if copied := p.followed.locate(p.read.mark()); copied != nil {
		p.switchTo(copied)
		return 0
	}
	p.followed.Notify("the file was truncated or rewritten, and is read from its start; any lines that were not read before that are lost")
	p.ended = true
	return copy(buf, p.unended)
}

// isIdle relies on the file that has the name now, so that a rotation is seen through first.
func (p *Pass) isIdle() bool {
	if p.followed.Idle == 0 {
		return false
	}
	info, err := fs.Stat(p.followed.FS, p.followed.Name)
	if err != nil {
		info, err = p.file.Stat()
	}
	return err == nil && time.Since(info.ModTime()) > p.followed.Idle && (info.Size() == 0 || os.SameFile(info, p.file.info))
}

func (p *Pass) switchTo(file *handle) {
	_ = p.file.Close() // closing a file that was only read loses nothing
	p.file, p.replacedAt, p.rotated = file, time.Time{}, false
}

// isRotated waits for a successor with content, because until then the writer may still have the old file open.
func (p *Pass) isRotated() bool {
	named, err := fs.Stat(p.followed.FS, p.followed.Name)
	if err != nil || named.Size() == 0 || os.SameFile(named, p.file.info) {
		return false
	}
	if p.replacedAt.IsZero() {
		p.replacedAt = time.Now()
	}
	if time.Since(p.replacedAt) < rotationGrace {
		return false
	}
	// An editor, or rsync, puts a longer copy in the file's place.
	if longer := p.followed.openMarked(p.followed.Name, p.read.mark()); longer != nil {
		p.switchTo(longer)
		return false
	}
	return true
}
