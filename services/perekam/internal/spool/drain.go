package spool

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/rekap/rekap/pkg/event"
)

// One chunk is in flight at a time, which leaves the producer to live events.
const (
	chunkBytes = 1 << 20
	chunkLines = 5000
)

// Send hands lines to Kafka, and returns those that the topic refuses. After an error, it gets all of them again.
type Send func(lines [][]byte) (refused [][]byte, _ error)

// RetryRefused lets Drain have the refused lines once more, as Open does.
func (s *Spool) RetryRefused() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retryRefused = s.refused.bytes > 0 || len(s.sealed) > 0 // a line may be on its way to the refused ones
	s.wake()
}

// Await returns true once there is something to drain, or false when ctx ends.
func (s *Spool) Await(ctx context.Context) bool {
	for !s.hasWork() {
		select {
		case <-s.woken:
		case <-ctx.Done():
			return false
		}
	}
	return ctx.Err() == nil
}

func (s *Spool) hasWork() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.sealed) > 0 || s.active.bytes > 0 || s.retryRefused && s.refused.bytes > 0
}

// Drain hands lines to send, oldest first, until only refused ones are left.
func (s *Spool) Drain(ctx context.Context, send Send) error {
	for {
		oldest, sent, err := s.oldest()
		if err != nil || oldest == nil {
			return spoolFolder.Explain(s.dir, err)
		}
		if err := s.drainFile(ctx, *oldest, sent, send); err != nil {
			return err
		}
		if err := s.deleteOldest(); err != nil {
			return spoolFolder.Explain(s.dir, err)
		}
	}
}

// oldest returns nil if there is nothing to drain.
func (s *Spool) oldest() (_ *segment, sent int64, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.sealed) == 0 && s.retryRefused {
		if err := s.seal(&s.refused); err != nil {
			return nil, 0, err
		}
		s.retryRefused = false
	}
	if len(s.sealed) == 0 {
		if err := s.seal(&s.active); err != nil || len(s.sealed) == 0 {
			return nil, 0, err
		}
	}
	return new(s.sealed[0]), s.sentOfOldest, nil
}

// drainFile returns nil once all that is left of the file is done with.
func (s *Spool) drainFile(ctx context.Context, sealed segment, from int64, send Send) error {
	if len(s.unmoved) > 0 {
		if err := s.sendChunk(sealed, s.unmoved, 0, send); err != nil {
			return err
		}
	}
	file, err := os.Open(s.sealedPath(sealed))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return spoolFolder.Explain(s.dir, err)
	}
	defer file.Close()
	reader := bufio.NewReaderSize(io.NewSectionReader(file, from, sealed.bytes-from), event.MaxBytes+2)
	for ctx.Err() == nil {
		lines, size, err := readChunk(reader)
		if err != nil || size == 0 {
			return spoolFolder.Explain(s.dir, err)
		}
		if err := s.sendChunk(sealed, lines, size, send); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// sendChunk moves on by size even if the refused lines cannot be moved yet, or each attempt would repeat the others.
func (s *Spool) sendChunk(from segment, lines [][]byte, size int64, send Send) error {
	refused, err := send(lines)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sentOfOldest += size
	s.drainedBytes += size
	s.unmoved = refused
	if len(refused) == 0 {
		return nil
	}
	moved := asLines(refused)
	if err := s.appendTo(&s.refused, moved, from.since); err != nil {
		return fmt.Errorf("the events that the topic refuses cannot be put aside: %w", err)
	}
	s.drainedBytes -= int64(len(moved))
	s.unmoved = nil
	return nil
}

// readChunk keeps only the start of a line that is too long to be an event.
func readChunk(reader *bufio.Reader) (lines [][]byte, size int64, err error) {
	for err == nil && size < chunkBytes && len(lines) < chunkLines {
		var line []byte
		line, err = reader.ReadSlice('\n')
		size += int64(len(line))
		if len(bytes.TrimSpace(line)) > 0 {
			lines = append(lines, bytes.Clone(bytes.TrimRight(line, "\r\n")))
		}
		for errors.Is(err, bufio.ErrBufferFull) {
			line, err = reader.ReadSlice('\n')
			size += int64(len(line))
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return lines, size, err
}

func (s *Spool) deleteOldest() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	oldest := s.sealed[0]
	if missing := oldest.bytes - s.sentOfOldest; missing > 0 {
		s.noteLoss(s.sealedPath(oldest), missing)
		s.sentOfOldest = oldest.bytes
	}
	if err := s.size.Lower(s.diskBytes() - oldest.bytes); err != nil {
		return err
	}
	if err := os.Remove(s.sealedPath(oldest)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.sealed, s.sentOfOldest = s.sealed[1:], 0
	return nil
}
