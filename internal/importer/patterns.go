package importer

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rekap/rekap/internal/settings"
)

const (
	matchInterval = 500 * time.Millisecond
	// A match that has been still for this long is closed until it changes, so that the files of past days cost nothing.
	matchIdle = 10 * time.Minute
	// At most so many matches are open at once.
	maxOpenMatches = 1000
)

// isPattern leaves out a file that has such a character in its name.
func isPattern(path string) bool {
	_, err := os.Stat(path)
	return err != nil && strings.ContainsAny(path, "*?[")
}

// matches follows the files that come to match some patterns.
type matches struct {
	*followers
	folders FolderByName
	known   map[string]*match
	open    atomic.Int64
}

type match struct {
	isOpen atomic.Bool
	// opened is how the file was when it was last opened.
	opened fs.FileInfo
}

func (m *matches) watch(ctx context.Context, patterns []string) error {
	for said := false; ; said = true {
		var paths []string
		for _, pattern := range patterns {
			found, err := filepath.Glob(pattern)
			if err != nil {
				return settings.Usagef("%s: %w", pattern, err)
			}
			if len(found) == 0 && !said {
				m.remote.Say("%s: waiting for a file that matches", pattern)
			}
			paths = append(paths, found...)
		}
		if err := m.update(ctx, paths); err != nil {
			return err
		}
		select {
		case <-time.After(matchInterval):
		case <-ctx.Done():
			return nil
		}
	}
}

func (m *matches) update(ctx context.Context, paths []string) error {
	present := map[string]bool{}
	for _, path := range paths {
		present[path] = true
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() || slices.Contains(m.files.Paths, path) {
			continue
		}
		if err := m.folders.Add(path); err != nil && m.files.Options.DeviceFromName {
			return fmt.Errorf("%s: %w", path, err)
		}
		if err := m.start(ctx, path, info); err != nil {
			return err
		}
	}
	for path, known := range m.known {
		if !present[path] && !known.isOpen.Load() {
			delete(m.known, path)
			_ = os.Remove(m.positionPath(path)) // one that stays behind does no harm
		}
	}
	return nil
}

// start follows a file that is new or has changed. One that is idle already is read before the next is opened.
func (m *matches) start(ctx context.Context, path string, info fs.FileInfo) error {
	known := m.known[path]
	if known != nil && (known.isOpen.Load() || (known.opened.ModTime().Equal(info.ModTime()) && known.opened.Size() == info.Size())) {
		return nil
	}
	if m.open.Load() == maxOpenMatches {
		return fmt.Errorf("over %d matching files are being written; divide them among several imports", maxOpenMatches)
	}
	known = &match{opened: info}
	m.known[path] = known
	if time.Since(info.ModTime()) > matchIdle {
		return m.follow(ctx, path, matchIdle)
	}
	known.isOpen.Store(true)
	m.open.Add(1)
	m.group.Go(func() error {
		defer known.isOpen.Store(false)
		defer m.open.Add(-1)
		return m.follow(ctx, path, matchIdle)
	})
	return nil
}
