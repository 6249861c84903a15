package e2e

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/cli"
	"github.com/rekap/rekap/internal/testenv"
)

// The test binary doubles as rekap, so that the race detector also covers the processes.
func TestMain(m *testing.M) {
	if os.Getenv("E2E_BE_REKAP") == "" {
		// These tests mostly wait, so more of them than there are cores can run at once. -parallel overrides this.
		_ = flag.Set("test.parallel", strconv.Itoa(max(4, runtime.GOMAXPROCS(0))))
		os.Exit(m.Run())
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	go func() { // a test binary that is killed must not leave servers behind
		for parent := os.Getppid(); os.Getppid() == parent; {
			time.Sleep(time.Second)
		}
		stop()
	}()
	os.Exit(cli.Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

type output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.String()
}

type process struct {
	t              *testing.T
	command        *exec.Cmd
	stdout, stderr output
	exited         chan struct{}
}

var isVariable = regexp.MustCompile(`^[A-Z][A-Z0-9_]*=`).MatchString

// spawn starts rekap in a folder of its own. Arguments of the form NAME=VALUE go to the environment.
func spawn(t *testing.T, stdin string, args ...string) *process {
	t.Helper()
	self, err := os.Executable()
	testenv.Must(t, err)
	p := &process{t: t, command: exec.Command(self), exited: make(chan struct{})}
	p.command.Env = []string{"E2E_BE_REKAP=1", "GORACE=atexit_sleep_ms=0", "TMPDIR=" + os.TempDir()}
	for _, arg := range args {
		if isVariable(arg) {
			p.command.Env = append(p.command.Env, arg)
		} else {
			p.command.Args = append(p.command.Args, arg)
		}
	}
	p.command.Dir, p.command.Stdin, p.command.Stdout, p.command.Stderr = t.TempDir(), strings.NewReader(stdin), &p.stdout, &p.stderr
	testenv.Must(t, p.command.Start())
	go func() {
		_ = p.command.Wait() // the exit status is read from the command
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.kill()
		log := p.stderr.String()
		if strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic:") {
			t.Error("a process had a race or a panic")
		}
		if t.Failed() {
			t.Logf("%s:\n%s", p.command.Args[1:], log[max(0, len(log)-6000):])
		}
	})
	return p
}

func (p *process) signal(signal syscall.Signal) {
	if err := p.command.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		testenv.Must(p.t, err)
	}
}

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.exited
}

func (p *process) stop() {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	p.expectExit(0)
}

func (p *process) awaitExit() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(2 * testenv.Patience):
		p.t.Fatalf("%s did not exit", p.command.Args[1:])
	}
	return p.command.ProcessState.ExitCode()
}

func (p *process) expectExit(want int) *process {
	p.t.Helper()
	if got := p.awaitExit(); got != want {
		p.t.Fatalf("%s exited with %d, want %d", p.command.Args[1:], got, want)
	}
	return p
}

// awaitLog returns the pattern's last group, once it shows on standard error.
func (p *process) awaitLog(pattern string) (group string) {
	p.t.Helper()
	expression := regexp.MustCompile(pattern)
	testenv.Eventually(p.t, func() error {
		exited := false
		select {
		case <-p.exited:
			exited = true
		default:
		}
		match := expression.FindStringSubmatch(p.stderr.String())
		if match == nil && exited {
			p.t.Fatalf("%s exited without saying %q", p.command.Args[1:], pattern)
		} else if match != nil {
			group = match[len(match)-1]
		}
		return testenv.Unless(match != nil, "%s has not said %q", p.command.Args[1:], pattern)
	})
	return group
}

func (p *process) address() string { return p.awaitLog(`msg=listening grpc=(\S+)`) }

func (p *process) awaitReady() *process {
	p.t.Helper()
	p.awaitLog(`msg="?ready`)
	return p
}

// rekap runs a command that must succeed, and returns its standard output.
func rekap(t *testing.T, args ...string) string {
	t.Helper()
	return spawn(t, "", args...).expectExit(0).stdout.String()
}

// tool runs another program that must succeed.
func tool(t *testing.T, stdin, name string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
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
