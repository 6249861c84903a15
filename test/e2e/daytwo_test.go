package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rekap/rekap/internal/testing/testenv"
)

// pythonDashboard runs the example, and returns it with a wait until its file has just the table's rows.
func (s *system) pythonDashboard(address string) (dashboard *testenv.Process, awaitTable func()) {
	file := filepath.Join(s.t.TempDir(), "rows.csv")
	command := exec.Command(testenv.Python(s.t), testenv.Path("examples/python-client/dashboard.py"), "--addr", address, file)
	command.Env = []string{"PYTHONDONTWRITEBYTECODE=1"}
	return testenv.Start(s.t, command), func() {
		s.t.Helper()
		s.drain()
		want := s.run("summaries", "--format", "csv")
		testenv.Eventually(s.t, func() error {
			got, err := os.ReadFile(file)
			return testenv.Unless(string(got) == want, "the dashboard has %v\n%s\nand the table\n%s", err, got, want)
		})
	}
}

// undoOf returns the arguments of the command that an import has printed.
func undoOf(t *testing.T, imported *process) []string {
	t.Helper()
	found := regexp.MustCompile(`to undo this import: rekap (.*)`).FindStringSubmatch(imported.Stderr.String())
	if found == nil {
		t.Fatalf("the import names no way back:\n%s", &imported.Stderr)
	}
	return strings.Fields(found[1])
}

func TestAPilotUndoesAMistakeMovesToServersAndKeepsItsDashboard(t *testing.T) {
	t.Parallel()
	testenv.Python(t)
	pilot := newEmbedded(t).start("up")
	_, awaitTable := pilot.pythonDashboard(pilot.addressOf("up"))
	export := "device,time,temperature\n"
	for room := range 20 {
		export += fmt.Sprintf("room-%02[1]d,2020-01-01T08:10:00Z,41\nroom-%02[1]d,2020-01-01T09:10:00Z,50\n", room)
	}
	file := writeFile(t, "rooms.csv", export)
	wrong := spawn(t, "", "import", file, "--unit", "c", "--wait", pilot.addrSetting()).expectExit(0)
	awaitTable()
	rekap(t, undoOf(t, wrong)...)
	pilot.expectSummaries(csvHeader)
	awaitTable()
	pilot.run("import", file, "--unit", "f", "--wait")
	awaitTable()
	history := pilot.run("summaries", "--format", "csv")
	expectContains(t, history, "room-19,2020-01-01T08:00:00Z,1,5.00,5.00,5.00\n", "room-00,2020-01-01T09:00:00Z,1,10.00,10.00,10.00\n")

	backup := filepath.Join(t.TempDir(), "pilot.backup")
	pilot.inspect("backup", backup).expectExit(0)
	latest := pilot.run("latest")
	pilot.processes["up"].stop()
	s := newDeployed(t)
	expectContains(t, s.inspect("restore", backup, "--partitions", "5").expectExit(0).Stderr.String(), "on 5 partitions")
	s.start("perekam", "perekap", "sink").expectSummaries(history)
	expectText(t, s.run("latest"), latest)

	webAddress := testenv.FreeAddress(t)
	startWeb := func() *process {
		return spawn(t, "", "web", "--listen", webAddress, "--http", "127.0.0.1:0", s.addrSetting()).awaitReady()
	}
	web := startWeb()
	dashboard, awaitTable := s.pythonDashboard(webAddress)
	awaitTable()
	dashboard.Signal(syscall.SIGSTOP) // so that all which follows happens while it is away
	s.processes["perekap"].Kill()
	web.Kill()
	rekap(t, "import", file, "--unit", "f", s.addrSetting())
	s.sendHeldBack(reading("new", "room-07", "08:40", 7))
	s.start("perekap")
	startWeb()
	rekap(t, "retract", "--device", "room-03", "--from", "2020-01-01T08:00", "--to", "2020-01-01T09:00", "--apply", "--addr", webAddress)
	dashboard.Signal(syscall.SIGCONT)
	awaitTable()

	rows := slices.DeleteFunc(slices.Collect(strings.Lines(history)), func(row string) bool { return strings.HasPrefix(row, "room-03,2020-01-01T08") })
	s.expectSummaries(strings.Replace(strings.Join(rows, ""), "room-07,2020-01-01T08:00:00Z,1,5.00,5.00,5.00", "room-07,2020-01-01T08:00:00Z,2,6.00,5.00,7.00", 1))
	s.expectBooks(121, 81, 40, 0, 0)
	s.expectChecks("", "--only", "backlog,history,replay")
	expectContains(t, s.run("retractions", "--format", "csv"), ",room-19,2020-01-01T08:00:00Z,2020-01-01T10:00:00Z,2\n", ",room-03,2020-01-01T08:00:00Z,2020-01-01T09:00:00Z,1\n")
}
