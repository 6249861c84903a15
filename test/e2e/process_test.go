package e2e

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rekap/rekap/internal/cli"
	"github.com/rekap/rekap/internal/testing/testenv"
)

func TestMain(m *testing.M) {
	testenv.BeRekap(cli.Run)
	// These tests mostly wait, so more of them than there are cores can run at once. -parallel overrides this.
	_ = flag.Set("test.parallel", strconv.Itoa(max(4, runtime.GOMAXPROCS(0))))
	os.Exit(m.Run())
}

// process is rekap, with the shorthands of these tests.
type process struct {
	*testenv.Process
	t *testing.T
}

// spawn takes arguments as testenv.Rekap does.
func spawn(t *testing.T, stdin string, args ...string) *process {
	t.Helper()
	command := testenv.Rekap(t, args...)
	command.Stdin = strings.NewReader(stdin)
	return &process{testenv.Start(t, command), t}
}

func (p *process) stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	p.expectExit(0)
}

func (p *process) expectExit(want int) *process {
	p.t.Helper()
	if got := p.AwaitExit(); got != want {
		out := p.Stdout.String()
		p.t.Fatalf("%s exited with %d, want %d, after printing:\n%s", p.Command.Args[1:], got, want, out[max(0, len(out)-3000):])
	}
	return p
}

func (p *process) address() string { return p.AwaitLog(`msg=listening grpc=(\S+)`) }

func (p *process) awaitReady() *process {
	p.t.Helper()
	p.AwaitLog(`msg="?ready`)
	return p
}

// rekap runs a command that must succeed, and returns its standard output.
func rekap(t *testing.T, args ...string) string {
	t.Helper()
	return spawn(t, "", args...).expectExit(0).Stdout.String()
}

// tool runs another program that must succeed.
func tool(t *testing.T, stdin, name string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Timeout)
	defer cancel()
	command := exec.CommandContext(ctx, testenv.Program(t, name), args...)
	command.Stdin = strings.NewReader(stdin)
	out, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", name, args, err, out)
	}
	return string(out)
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	testenv.Must(t, err)
	return string(content)
}

// expectText names the first line that differs.
func expectText(t *testing.T, got, want string) {
	t.Helper()
	gotLines, wantLines := strings.Split(got+"\n(end)", "\n"), strings.Split(want+"\n(end)", "\n")
	for i := range min(len(gotLines), len(wantLines)) {
		if gotLines[i] != wantLines[i] {
			t.Fatalf("line %d of %d is %q, want %q of %d", i+1, len(gotLines), gotLines[i], wantLines[i], len(wantLines))
		}
	}
}

func expectContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}
