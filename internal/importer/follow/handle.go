package follow

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"time"
)

// Looking for the end of what is written takes at most one part in this many of the time.
const searchShare = 20

// handle is an open file. Some writers fill a file with NULs first, and write over them. So
// NULs at its end are not content yet, while those that have content behind them are a hole permanently.
type handle struct {
	fs.File
	io.ReaderAt
	name string
	info fs.FileInfo

	// written is where the content ended when that was last searched for.
	written    int64
	nextSearch time.Time
}

// readWritten reads up to the end of the content. With isFinal, it looks for that end whatever it costs.
func (h *handle) readWritten(buf []byte, offset int64, isFinal bool) (int, error) {
	if started := time.Now(); h.written-offset < int64(len(buf)) && (isFinal || !started.Before(h.nextSearch)) {
		if err := h.findWritten(offset); err != nil {
			return 0, err
		}
		h.nextSearch = started.Add(searchShare * time.Since(started))
	}
	n, err := h.ReadAt(buf[:max(0, min(int64(len(buf)), h.written-offset))], offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

// findWritten searches backward from the file's end, so that what it finds was written after all that precedes it.
func (h *handle) findWritten(from int64) error {
	info, err := h.Stat()
	if err != nil {
		return err
	}
	h.written = from
	block := make([]byte, 512)
	for end := info.Size(); end > from; block = make([]byte, 64<<10) {
		start := max(from, end-int64(len(block)))
		n, err := h.ReadAt(block[:end-start], start)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if content := bytes.TrimRight(block[:n], "\x00"); len(content) > 0 {
			h.written = start + int64(len(content))
			if h.written%2 == 1 && h.isLittleEndian() {
				h.written = min(h.written+1, info.Size())
			}
			break
		}
		end = start
	}
	return nil
}

// isLittleEndian reports whether the file is in UTF-16LE, in which a NUL completes a line's end.
func (h *handle) isLittleEndian() bool {
	var start [4]byte
	_, _ = h.ReadAt(start[:], 0) // a file that is too short leaves zeros, which say no
	return string(start[:2]) == "\xff\xfe" || (start[0] != 0 && start[1] == 0 && start[2] != 0 && start[3] == 0)
}

func (h *handle) endOfLastLine(data []byte) int {
	end := bytes.LastIndexAny(data, "\r\n") + 1
	if end > 0 && end < len(data) && data[end] == 0 && h.isLittleEndian() {
		end++
	}
	return end
}

// unendedLine returns the end of what follows the last line end.
func (h *handle) unendedLine() []byte {
	if h.findWritten(0) != nil {
		return nil
	}
	tail := make([]byte, min(h.written, 80))
	n, _ := h.ReadAt(tail, h.written-int64(len(tail))) // what cannot be read is not reported
	return bytes.TrimSpace(bytes.ReplaceAll(tail[h.endOfLastLine(tail[:n]):n], []byte{0}, nil))
}
