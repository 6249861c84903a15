package e2e

import (
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/rekap/rekap/internal/testing/testenv"
)

// A limit on the size of the sink's files stands in for a full disk.
func TestSQLiteOnAFullDiskShowsUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	s := newDeployed(t, "REKAP_DB=sqlite:"+filepath.Join(t.TempDir(), "history.db")).start("perekam", "perekap", "sink")
	s.sendLive(reading("1", "a", "08:00", 1))
	s.drain()
	limitFiles := func(bytes uint64) {
		testenv.Must(t, unix.Prlimit(s.processes["sink"].Command.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil))
	}
	limitFiles(0)
	s.sendLive(reading("2", "b", "08:00", 2))
	s.expectSinkStall("history.db", "free space")

	limitFiles(unix.RLIM_INFINITY)
	s.awaitHealth("sink", true)
	s.expectSummaries(csvHeader + rowOfA + rowOfB)
}
