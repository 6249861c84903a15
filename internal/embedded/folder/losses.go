package folder

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	shownLosses    = 8
	maxLossesBytes = 64 << 10
)

// Losses reports damage that has cost a folder some of its data. It does so across restarts, until its file is deleted.
type Losses struct {
	path string
	log  *slog.Logger

	mu sync.Mutex
	// unsaved are those that the file did not take.
	unsaved []string
}

// NewLosses touches no file yet.
func NewLosses(dir string, log *slog.Logger) *Losses {
	return &Losses{path: filepath.Join(dir, "losses.txt"), log: log}
}

// Note logs a loss, and keeps it for Warnings.
func (l *Losses) Note(text string) {
	l.log.Error(text)
	line := time.Now().UTC().Format(time.RFC3339) + ": " + text
	l.mu.Lock()
	defer l.mu.Unlock()
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err == nil {
		_, err = fmt.Fprintln(file, line)
		err = errors.Join(err, file.Sync(), file.Close())
	}
	if err != nil && len(l.unsaved) < shownLosses {
		l.unsaved = append(l.unsaved, line)
	}
}

// Warnings returns the first few losses, each with the way to dismiss it.
func (l *Losses) Warnings() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	warnings := slices.Clone(l.unsaved)
	file, err := os.Open(l.path)
	if err != nil {
		return warnings
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, maxLossesBytes)) // the log has had them too
	for line := range strings.Lines(string(content)) {
		if len(warnings) >= shownLosses {
			return append(warnings, l.path+" lists further losses")
		}
		warnings = append(warnings, fmt.Sprintf("%s. Delete %s to end this warning", strings.TrimSpace(line), l.path))
	}
	return warnings
}
