package embedded

import (
	"net"
	"os"
	"testing"

	"github.com/rekap/rekap/internal/testing/testenv"
)

func TestBrokerIsFoundOnlyWhileItsFolderIsHeld(t *testing.T) {
	dir := t.TempDir()
	expect := func(when, wantAddress string, wantRunning bool) {
		t.Helper()
		if address, _, running, err := RunningBroker(dir); err != nil || address != wantAddress || running != wantRunning {
			t.Errorf("%s: %q, %t, %v", when, address, running, err)
		}
	}
	expect("an empty folder", "", false)
	if files, _ := os.ReadDir(dir); len(files) > 0 {
		t.Errorf("looking created %v", files)
	}

	testenv.Must(t, os.WriteFile(runningMark(dir), []byte("127.0.0.1:1"), 0o600))
	expect("after a crash", "", false)
	folder, err := OpenFolder(dir, testenv.Log(t))
	testenv.Must(t, err)
	expect("while starting", "", true)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	outbox, err := folder.OpenOutbox(t.Context(), false)
	testenv.Must(t, err)
	defer outbox.Close()
	broker, err := folder.StartBroker(t.Context(), listener, outbox, false)
	testenv.Must(t, err)
	expect("while serving", listener.Addr().String(), true)

	testenv.Must(t, broker.Close())
	testenv.Must(t, folder.Close())
	expect("after a stop", "", false)
}
