package spool

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"
)

const (
	activeName  = "suhu-tertahan.log"
	refusedName = "suhu-tertahan.refused.log"
	// sealedLayout names a sealed file by when it was begun, so that names sort oldest first.
	sealedLayout = "suhu-tertahan.20060102T150405.000Z.log"
)

func (s *Spool) sealedPath(sealed segment) string {
	return filepath.Join(s.dir, sealed.since.UTC().Format(sealedLayout))
}

// recover finds what an earlier process left, and compares it with what that process had acknowledged.
func (s *Spool) recover(log *slog.Logger) error {
	if err := s.findSealed(); err != nil {
		return err
	}
	var torn []byte
	for _, f := range []*openFile{&s.refused, &s.active} {
		cut, err := f.recover()
		if err != nil {
			return err
		}
		torn = append(torn, cut...)
	}
	if missing := s.size.Read() - s.diskBytes(); missing > 0 {
		s.noteLoss(filepath.Join(s.dir, "suhu-tertahan*.log"), missing)
	} else if len(torn) > 0 {
		log.Warn("dropping the spool's torn last line, which was never acknowledged", "bytes", len(torn), "start", string(torn[:min(len(torn), 80)]))
	}
	return s.size.Lower(s.diskBytes())
}

func (s *Spool) noteLoss(path string, bytes int64) {
	s.losses.Note(fmt.Sprintf("%d bytes of spooled events are lost, as %s was cut short or removed; "+
		"send the events of Kafka's last outage again, which counts none twice", bytes, path))
}

func (s *Spool) findSealed() error {
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		since, err := time.Parse(sealedLayout, entry.Name())
		if err != nil {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		s.sealed = append(s.sealed, segment{since: since, bytes: info.Size()})
	}
	return err
}

// checkSize notices a file that was cut short or removed while the spool is open. Lines that were appended to a removed file would be lost too.
func (s *Spool) checkSize(f *openFile) error {
	info, err := os.Stat(f.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	had := f.bytes
	if err == nil && info.Size() >= had {
		return nil
	}
	_ = f.close() // its lines were synced
	if _, err := f.recover(); err != nil || f.bytes >= had {
		return err
	}
	s.noteLoss(f.path, had-f.bytes)
	return s.size.Lower(s.diskBytes())
}

// seal needs no sync: the lines are safe under either name, and the folder is synced before the old name is used again.
func (s *Spool) seal(f *openFile) error {
	if err := s.checkSize(f); err != nil || f.bytes == 0 {
		return err
	}
	sealed := segment{since: f.since.Truncate(time.Millisecond), bytes: f.bytes, wasRefused: f == &s.refused}
	// A clock that was set back must not reuse a name, or change the order.
	if n := len(s.sealed); n > 0 && !sealed.since.After(s.sealed[n-1].since) {
		sealed.since = s.sealed[n-1].since.Add(time.Millisecond)
	}
	if err := f.close(); err != nil {
		return err
	}
	if err := os.Rename(f.path, s.sealedPath(sealed)); err != nil {
		return err
	}
	s.sealed, f.segment, f.unterminated = append(s.sealed, sealed), segment{}, false
	return nil
}
