package follow

import (
	"bufio"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/testing/testenv"
)

// rig follows suhu.log, and keeps its position in the stored form.
type rig struct {
	*testing.T
	dir  string
	stop func()

	mu             sync.Mutex
	lines, notices []string
	position       []byte
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return &rig{T: t, dir: t.TempDir(), position: Position{}.Encode()}
}

func (r *rig) start() {
	from, err := DecodePosition(r.position)
	testenv.Must(r, err)
	ctx, cancel := context.WithCancel(r.Context())
	file := File{FS: os.DirFS(r.dir), Name: "suhu.log", Notify: func(notice string) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.notices = append(r.notices, notice)
	}}
	var running sync.WaitGroup
	running.Go(func() {
		if err := file.Follow(ctx, from, r.consume); !errors.Is(err, context.Canceled) {
			r.Error(err)
		}
	})
	r.stop = func() { cancel(); running.Wait() }
	r.Cleanup(r.stop)
}

func (r *rig) consume(pass *Pass) error {
	scanner := bufio.NewScanner(pass)
	for number := int64(1); scanner.Scan(); number++ {
		if pass.Take(number) {
			position := pass.Position().Encode()
			r.mu.Lock()
			r.lines, r.position = append(r.lines, scanner.Text()), position
			r.mu.Unlock()
		}
	}
	return scanner.Err()
}

func (r *rig) write(name string, flag int, text string) {
	file, err := os.OpenFile(filepath.Join(r.dir, name), os.O_WRONLY|os.O_CREATE|flag, 0o600)
	testenv.Must(r, err)
	_, err = file.WriteString(text)
	testenv.Must(r, errors.Join(err, file.Close()))
}

func (r *rig) add(text string) { r.write("suhu.log", os.O_APPEND, text) }

func (r *rig) rename(from, to string) {
	testenv.Must(r, os.Rename(filepath.Join(r.dir, from), filepath.Join(r.dir, to)))
}

// expect waits for all the lines so far, and for a part of a notice.
func (r *rig) expect(lines, notice string) {
	r.Helper()
	testenv.Eventually(r, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		got := strings.Join(r.lines, " ")
		if !strings.HasPrefix(lines, got) {
			r.Fatalf("got %q, want %q", got, lines)
		}
		return testenv.Unless(got == lines && strings.Contains(strings.Join(r.notices, "\n"), notice), "got %q and %q", got, r.notices)
	})
}

func TestAnUnfinishedLineWaitsAcrossARestart(t *testing.T) {
	r := newRig(t)
	r.start()
	r.expect("", "waiting for the file")
	r.add("°é温\n24.")
	r.expect("°é温", "")
	r.stop()
	r.start()
	r.add("5\n")
	r.expect("°é温 24.5", "resuming after line 1")
}

func TestRotationByRenaming(t *testing.T) {
	r := newRig(t)
	r.add("a\n")
	r.start()
	r.expect("a", "")
	r.rename("suhu.log", "suhu.log.1")
	r.add("")
	r.write("suhu.log.1", os.O_APPEND, "b\nc") // the writer has not opened the new file yet
	r.expect("a b", "")
	r.add("d\n")
	r.expect("a b c d", "rotated")
}

func TestRotationByCopyingAndTruncating(t *testing.T) {
	r := newRig(t)
	r.add("a\n")
	r.start()
	r.expect("a", "")
	r.write("suhu.log.1", 0, "a\nb\n")
	r.write("suhu.log", os.O_TRUNC, "c\n")
	r.expect("a b c", "rotated")
}

func TestTruncationThatGrowsPastTheOffset(t *testing.T) {
	r := newRig(t)
	r.write("suhu2.log", 0, "a\nanother-logger\n")
	r.add("a\n")
	r.start()
	r.expect("a", "")
	r.write("suhu.log", 0, "b\nc\n")
	r.expect("a b c", "truncated")
}

func TestALongerCopyTakesTheFilesPlace(t *testing.T) {
	r := newRig(t)
	r.add("a\n")
	r.start()
	r.expect("a", "")
	r.write("copy", 0, "a\nb\n")
	r.rename("copy", "suhu.log")
	r.expect("a b", "")
}

func TestRotationsWhileStopped(t *testing.T) {
	testenv.SkipIfShort(t)
	r := newRig(t)
	long := strings.Repeat("a", 3*edgeBytes)
	r.add(long + "\n")
	r.start()
	r.expect(long, "")
	r.stop()
	r.add("b\n")
	r.rename("suhu.log", "suhu-2020-01-01.log")
	testenv.Must(t, os.Chtimes(filepath.Join(r.dir, "suhu-2020-01-01.log"), time.Time{}, time.Now().Add(-time.Hour)))
	for name, age := range map[string]time.Duration{"suhu.log.3": 2 * time.Hour, "suhu.log.2": 2 * time.Minute, "suhu.log.1": time.Minute, "suhu.log.bak": 0} {
		r.write(name, 0, name+"\n")
		testenv.Must(t, os.Chtimes(filepath.Join(r.dir, name), time.Time{}, time.Now().Add(-age)))
	}
	r.add("c\n")
	r.start()
	r.expect(long+" b suhu.log.2 suhu.log.1 c", "suhu.log.bak is not read")

	r.stop()
	r.write("suhu.log", os.O_TRUNC, "d\n")
	r.start()
	r.expect(long+" b suhu.log.2 suhu.log.1 c d", "is gone")
}

func TestAPositionWithinALine(t *testing.T) {
	pass := &Pass{from: Position{cursor: cursor{Line: 2, Items: 1}}}
	if pass.Take(1) || pass.Take(2) || !pass.Take(2) || !pass.Take(3) {
		t.Error("only the second item of line 2, and what follows it, is new")
	}
}

func TestTheStoredFormatIsKept(t *testing.T) {
	var read edges
	read.add([]byte("a\n"))
	const stored = `{"format":1,"offset":2,"digest":"9774585110752288367","line":1,"items":1}`
	if got := string(Position{mark: read.mark(), cursor: cursor{1, 1}}.Encode()); got != stored {
		t.Errorf("stored as %s", got)
	}
	if _, err := DecodePosition([]byte(strings.Replace(stored, `"format":1`, `"format":2`, 1))); err == nil {
		t.Error("an unknown format was read")
	}
}
