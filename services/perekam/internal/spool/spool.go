// Package spool keeps envelopes on disk, one a line, until Kafka has them.
//
// Lines are appended to suhu-tertahan.log. When that is large, or its turn to be
// drained comes, it is sealed by a rename. A sealed file is deleted once all its
// lines are acknowledged. Nothing is rewritten, so a full disk can still be
// drained, and a crash can only cause lines to be sent twice.
//
// Lines that the topic refuses are appended to a file of their own, so that they
// hold up no others. To try them again, that file is sealed like the first.
package spool

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/rekap/rekap/internal/embedded/folder"
)

const (
	// At most about this much is sent again after a crash.
	sealBytes = 8 << 20
	// A disk with less room than this counts as full.
	roomBytes = 64 << 10
)

var spoolFolder = folder.Kind{Name: "spool", Flag: "--spool", Format: "rekap spool, format 1", IfTaken: "stop it"}

// ErrFull is wrapped by Append's error when the limit is reached or the disk has no room.
var ErrFull = errors.New("the spool is full")

// Spool is safe for concurrent use, with one Drain at a time.
type Spool struct {
	dir        string
	limitBytes int64
	release    func() error
	disk       *folder.Disk
	losses     *folder.Losses
	// size has diskBytes, by which the next Open notices files that were cut short or removed.
	size *folder.Mark[int64]
	// woken wakes Await.
	woken chan struct{}

	mu              sync.Mutex
	sealed          []segment // oldest first
	active, refused openFile
	retryRefused    bool
	// sentOfOldest is how much of sealed[0] is done with.
	sentOfOldest, drainedBytes int64
	// rejectedBytes is the size of the last batch for which the limit left no room.
	rejectedBytes int64
	closed        bool

	// unmoved are refused lines of sealed[0] that the disk had no room for. Only Drain uses them.
	unmoved [][]byte
}

// segment is one file. Its bytes are synced.
type segment struct {
	since time.Time
	bytes int64
	// wasRefused means that the topic has refused each of its lines before.
	wasRefused bool
}

// Open takes the folder for this process, with whatever an earlier one left in it.
func Open(dir string, limitBytes int64, log *slog.Logger) (*Spool, error) {
	release, err := spoolFolder.Claim(dir)
	if err != nil {
		return nil, err
	}
	// A new folder must outlast a power cut too. One whose parent cannot be read was not made here.
	_ = syncFolder(filepath.Dir(filepath.Clean(dir)))
	s := &Spool{
		dir: dir, limitBytes: limitBytes, release: release, woken: make(chan struct{}, 1), retryRefused: true,
		disk: spoolFolder.Disk(dir, roomBytes, log), losses: folder.NewLosses(dir, log), size: folder.NewMark[int64](filepath.Join(dir, "size")),
		active:  openFile{path: filepath.Join(dir, activeName), sincePath: filepath.Join(dir, "since")},
		refused: openFile{path: filepath.Join(dir, refusedName), sincePath: filepath.Join(dir, "refused-since")},
	}
	if err := s.recover(log); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot read the spool: %w", spoolFolder.Explain(dir, err)), s.Close())
	}
	return s, nil
}

// Close unlocks the folder.
func (s *Spool) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.size.Close()
	return errors.Join(s.active.close(), s.refused.close(), s.release())
}

// Append returns once all the envelopes are synced. After an error, none is kept.
func (s *Spool) Append(envelopes [][]byte) error {
	lines := asLines(envelopes)
	size := int64(len(lines))
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return fmt.Errorf("cannot write to the spool: %w", os.ErrClosed)
	case size > s.limitBytes:
		return fmt.Errorf("%w: a batch of %d bytes is more than it takes; raise --spool-mb, or send smaller batches", ErrFull, size)
	case s.diskBytes()+size > s.limitBytes:
		s.rejectedBytes = size
		return s.overLimit()
	}
	defer s.wake()
	if s.active.bytes >= sealBytes {
		if err := s.seal(&s.active); err != nil {
			return asFull(s.disk.Fail(err, size))
		}
	}
	return s.appendTo(&s.active, lines, time.Now())
}

func (s *Spool) appendTo(f *openFile, lines []byte, since time.Time) error {
	err := s.checkSize(f)
	if err == nil {
		err = f.append(lines, since)
	}
	if err != nil {
		return asFull(s.disk.Fail(err, int64(len(lines))))
	}
	s.size.Raise(s.diskBytes())
	return nil
}

func asFull(err error) error {
	if folder.IsNoRoom(err) {
		return fmt.Errorf("%w: %w", ErrFull, err)
	} else if err != nil {
		return fmt.Errorf("cannot write to the spool: %w", err)
	}
	return nil
}

func (s *Spool) overLimit() error {
	if s.rejectedBytes == 0 || s.diskBytes()+s.rejectedBytes <= s.limitBytes {
		s.rejectedBytes = 0
		return nil
	}
	return fmt.Errorf("%w: it has reached its limit of %d bytes; raise --spool-mb", ErrFull, s.limitBytes)
}

func (s *Spool) diskBytes() int64 {
	bytes := s.active.bytes + s.refused.bytes
	for _, sealed := range s.sealed {
		bytes += sealed.bytes
	}
	return bytes
}

func (s *Spool) wake() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

// asLines relies on JSON having line breaks only where any white space will do.
func asLines(envelopes [][]byte) (lines []byte) {
	for _, envelope := range envelopes {
		start := len(lines)
		lines = append(lines, envelope...)
		for i, c := range envelope {
			if c == '\n' || c == '\r' {
				lines[start+i] = ' '
			}
		}
		lines = append(lines, '\n')
	}
	return lines
}

// State is what status shows.
type State struct {
	// WaitingBytes are not acknowledged by Kafka yet; DrainedBytes were, since Open.
	WaitingBytes, DrainedBytes, LimitBytes int64
	// RefusedBytes are those of the waiting ones that the topic has refused.
	RefusedBytes int64
	// Since is when the oldest file with waiting lines was begun; zero if there is none.
	Since time.Time
	// Err is why an Append has failed, until there is room for it.
	Err error
}

// State returns the present stats.
func (s *Spool) State() State {
	diskErr := asFull(s.disk.Err())
	s.mu.Lock()
	defer s.mu.Unlock()
	state := State{
		WaitingBytes: s.diskBytes() - s.sentOfOldest, DrainedBytes: s.drainedBytes, LimitBytes: s.limitBytes,
		RefusedBytes: s.refused.bytes, Err: cmp.Or(diskErr, s.overLimit()),
	}
	if len(s.sealed) > 0 && s.sealed[0].wasRefused {
		state.RefusedBytes += s.sealed[0].bytes - s.sentOfOldest
	}
	for _, file := range append([]segment{s.active.segment, s.refused.segment}, s.sealed[:min(1, len(s.sealed))]...) {
		if file.bytes > 0 && (state.Since.IsZero() || file.since.Before(state.Since)) {
			state.Since = file.since
		}
	}
	return state
}

// Probe returns State's Err, after trying the disk even if no Append has failed.
func (s *Spool) Probe() error {
	return cmp.Or(asFull(s.disk.Probe()), s.State().Err)
}

// Losses reports acknowledged events that the files no longer hold.
func (s *Spool) Losses() []string { return s.losses.Warnings() }
