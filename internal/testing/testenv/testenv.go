// Package testenv gives tests their servers, programs and data.
//
// By default Kafka is kfake, Redis is miniredis and the database is SQLite, so
// tests need nothing installed. With REKAP_TEST_ON=real the same tests use the
// servers of scripts/servers. A test that needs what is missing skips and says
// why, or fails if REKAP_TEST_STRICT is set.
package testenv

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

// Timeout bounds every wait. It is far above what any should take, since tests assert no speed.
const Timeout = 90 * time.Second

func lack(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("REKAP_TEST_STRICT") != "" {
		t.Fatalf(format, args...)
	}
	t.Skipf(format, args...)
}

// SkipIfShort keeps a test that takes seconds out of `go test -short`.
func SkipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("too slow for -short")
	}
}

// Path returns the path of a file in the repository.
func Path(name string) string {
	return filepath.Join(repositoryRoot(), name)
}

// repositoryRoot is the folder with go.mod above this file.
var repositoryRoot = sync.OnceValue(func() string {
	_, source, _, _ := runtime.Caller(0)
	for dir := filepath.Dir(source); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	panic("no go.mod above " + source + "; run the tests in a clone, without -trimpath")
})

// Shared returns the path of a file in ../shared, the folder of third-party data beside the repository.
func Shared(t testing.TB, name string) string {
	t.Helper()
	path := Path(filepath.Join("..", "shared", name))
	if _, err := os.Stat(path); err != nil {
		lack(t, "needs ../shared/%s, which is not part of the repository", name)
	}
	return path
}

// Program returns the path of a program in bin/ or on the PATH.
func Program(t testing.TB, name string) string {
	t.Helper()
	for _, candidate := range []string{Path(filepath.Join("bin", name)), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	lack(t, "needs %s: run scripts/tools and scripts/servers install", name)
	return ""
}

// Python returns the one that has the example client's packages.
func Python(t testing.TB) string {
	t.Helper()
	path := Path("bin/venv/bin/python")
	if _, err := os.Stat(path); err != nil {
		lack(t, "needs Python with gRPC: run scripts/test-clients")
	}
	return path
}

// Name returns a name for topics, groups and databases that no other test has.
func Name() string { return "t" + strings.ToLower(rand.Text()[:12]) }

// Log returns a logger that writes to the test's output.
func Log(t testing.TB) *slog.Logger { return slog.New(slog.NewTextHandler(t.Output(), nil)) }

// Eventually calls check until it returns nil, and fails with its last error if that never happens.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(Timeout); ; {
		started := time.Now()
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %v", Timeout, err)
		}
		// A check that starts a process must leave the cores to what it waits for.
		time.Sleep(25*time.Millisecond + min(2*time.Since(started), 500*time.Millisecond))
	}
}

// Unless returns an error unless a condition holds, for use in Eventually.
func Unless(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
