package e2e

import (
	"io"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/event"
)

// retireEightOClock returns once device a's window at 08:00 is retired, and an event for it has been set aside.
func (s *system) retireEightOClock() {
	s.t.Helper()
	first, newest := reading("1", "a", "08:00", 1), reading("2", "a", "12:00", 2)
	testenv.Eventually(s.t, func() error {
		s.sendLive(first, newest)
		s.drain()
		return testenv.Unless(s.status().Books.SetAside["retired"] > 0, "the window is not retired")
	})
}

func TestAnImportThatWaitsFailsForItsOwnSetAsideRowsOnly(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		s.retireEightOClock()
		mixed := func(newDevice string) string {
			return writeFile(t, "mixed.csv", "device,time,temp_c\na,2020-01-01T08:10:00Z,3\na,2020-01-01T08:20:00Z,4\n"+newDevice+",2020-01-01T08:10:00Z,5\n")
		}
		for _, device := range []string{"b", "c"} {
			said := spawn(t, "", "import", mixed(device), "--wait", s.addrSetting()).expectExit(1).Stderr.String()
			expectContains(t, said, "2 rows of this import were set aside as retired", "rekap set-aside --reason retired --records")
		}

		// Another sender's event, of the same device and within the import's span of time, is set aside meanwhile.
		command := testenv.Rekap(t, "import", "-", "--wait", s.addrSetting())
		stdin, err := command.StdinPipe()
		testenv.Must(t, err)
		importer, read := &process{testenv.Start(t, command), t}, s.status().Books.Read
		write := func(e event.Event) {
			_, err := io.WriteString(stdin, string(e.AppendJSON(nil))+"\n")
			testenv.Must(t, err)
		}
		write(reading("3", "a", "06:00", 6))
		s.awaitRead(read + 1)
		s.sendLive(reading("4", "a", "08:30", 7))
		write(reading("5", "a", "13:20", 8))
		testenv.Must(t, stdin.Close())
		if said := importer.expectExit(0).Stderr.String(); strings.Contains(said, "set aside") {
			t.Errorf("the import was blamed: %s", said)
		}

		if up := s.processes["up"]; up != nil {
			up.stop()
			expectContains(t, s.spawn("up", mixed("d"), "--once").expectExit(1).Stderr.String(), "2 rows of this import were set aside as retired")
		}
	}, "REKAP_HORIZON=1s", "REKAP_GRACE=0s")
}

func TestAnImportIsNotBlamedForAnEarlierCopyOfItsRow(t *testing.T) {
	t.Parallel()
	s := newDeployed(t).start("perekam", "sink")
	s.spawn("perekap", "--valid-range", "0..10").awaitReady()
	warm := writeFile(t, "warm.csv", "device,time,temp_c\na,2020-01-01T08:10:00Z,30\n")
	expectContains(t, spawn(t, "", "import", warm, "--wait", s.addrSetting()).expectExit(1).Stderr.String(), "1 row of this import was set aside as invalid")

	s.processes["perekap"].stop()
	s.spawn("perekap", "--valid-range", "0..50").awaitReady()
	s.drain()
	hot := writeFile(t, "hot.csv", "device,time,temp_c\na,2020-01-01T08:20:00Z,60\n")
	expectContains(t, spawn(t, "", "import", warm, hot, "--wait", s.addrSetting()).expectExit(1).Stderr.String(), "1 row of this import was set aside as invalid")
	s.expectSummaries(csvHeader + "a,2020-01-01T08:00:00Z,1,30.00,30.00,30.00\n")
}
