package testenv

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

const inNamespace = "TEST_IN_NAMESPACE"

// Disk is a small file system of the test's own, which it may fill.
type Disk struct {
	// Dir is an empty folder on it.
	Dir string

	t      testing.TB
	filler string
}

// WithDisk must be all that a test does. It runs that test again in a user namespace, where mounting a tmpfs takes no privilege.
func WithDisk(t *testing.T, test func(*Disk)) {
	SkipIfShort(t)
	t.Helper()
	if os.Getenv(inNamespace) == "" {
		runInNamespace(t)
		return
	}
	root := t.TempDir()
	if err := syscall.Mount("tmpfs", root, "tmpfs", 0, "size=32m"); err != nil {
		lack(t, "needs to mount a tmpfs in a user namespace: %v", err)
	}
	t.Cleanup(func() { Must(t, syscall.Unmount(root, syscall.MNT_DETACH)) })
	d := &Disk{Dir: filepath.Join(root, "folder"), t: t, filler: filepath.Join(root, "filler")}
	Must(t, os.Mkdir(d.Dir, 0o700))
	test(d)
}

func runInNamespace(t *testing.T) {
	t.Helper()
	self, err := os.Executable()
	Must(t, err)
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	command := exec.CommandContext(t.Context(), self, "-test.v", "-test.run="+pattern)
	command.Env = append(os.Environ(), inNamespace+"=1")
	command.SysProcAttr = dieWithParent()
	command.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS
	command.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
	command.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	output, err := command.CombinedOutput()
	switch {
	case command.Process == nil:
		lack(t, "needs a user namespace: %v", err)
	case err == nil && strings.Contains(string(output), "--- SKIP: "+t.Name()):
		lack(t, "%s", output)
	case err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()):
		t.Fatalf("in its namespace: %v\n%s", err, output)
	}
}

// Fill takes all the room but the given bytes.
func (d *Disk) Fill(spareBytes int64) {
	d.t.Helper()
	if err := os.WriteFile(d.filler, make([]byte, 33<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatalf("filling the disk: %v", err)
	}
	info, err := os.Stat(d.filler)
	Must(d.t, err)
	Must(d.t, os.Truncate(d.filler, info.Size()-spareBytes))
}

// Free gives the room back.
func (d *Disk) Free() { Must(d.t, os.Remove(d.filler)) }
