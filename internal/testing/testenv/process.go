package testenv

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const beRekap = "TEST_BE_REKAP"

var variable = regexp.MustCompile(`^[A-Z][A-Z0-9_]*=`)

// BeRekap lets the test binary double as rekap, so that the race detector also covers the
// processes. Call it first in TestMain, with cli.Run. In those processes it never returns.
func BeRekap(run func(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int) {
	if os.Getenv(beRekap) != "" {
		ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
	}
}

// Rekap is the command for rekap; see BeRekap. Arguments of the form NAME=VALUE go to the environment.
// It runs in a folder of its own, or in the one that PWD= names.
// REKAP_TEST_BINARY names another build to run instead, which shows that a new test fails without its fix.
func Rekap(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	SkipIfShort(t)
	self, err := os.Executable()
	Must(t, err)
	command := exec.Command(cmp.Or(os.Getenv("REKAP_TEST_BINARY"), self))
	command.Dir, command.Env = t.TempDir(), []string{beRekap + "=1", "GORACE=atexit_sleep_ms=0", "TMPDIR=" + os.TempDir()}
	for _, arg := range args {
		if dir, ok := strings.CutPrefix(arg, "PWD="); ok {
			command.Dir = dir
		}
		if variable.MatchString(arg) {
			command.Env = append(command.Env, arg)
		} else {
			command.Args = append(command.Args, arg)
		}
	}
	return command
}

// Output is what a process has written so far.
type Output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.String()
}

// Process is a program that a test has started.
type Process struct {
	Command        *exec.Cmd
	Stdout, Stderr Output

	t      testing.TB
	exited chan struct{}
}

// Start kills the process after the test, and fails the test if it had a race or a panic.
// A failed test shows the end of standard error, unless the command sends that somewhere too.
func Start(t testing.TB, command *exec.Cmd) *Process {
	t.Helper()
	p, keptElsewhere := &Process{Command: command, t: t, exited: make(chan struct{})}, command.Stderr != nil
	command.Stdout, command.Stderr = tee(&p.Stdout, command.Stdout), tee(&p.Stderr, command.Stderr)
	command.SysProcAttr = dieWithParent()
	Must(t, command.Start())
	go func() {
		_ = command.Wait() // the exit status is read from the command
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		log := p.Stderr.String()
		if strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic:") {
			t.Errorf("%s had a race or a panic", command.Args[1:])
		} else if keptElsewhere {
			return
		}
		if t.Failed() {
			t.Logf("%s:\n%s", command.Args[1:], log[max(0, len(log)-6000):])
		}
	})
	return p
}

func tee(first, second io.Writer) io.Writer {
	if second == nil {
		return first
	}
	return io.MultiWriter(first, second)
}

// Signal does nothing to a process that has exited.
func (p *Process) Signal(signal syscall.Signal) {
	if err := p.Command.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		Must(p.t, err)
	}
}

// Kill is kill -9, and returns once the process is gone.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Exited reports whether the process is gone.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// AwaitExit returns the exit status, which is -1 after a signal that was not handled.
func (p *Process) AwaitExit() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(2 * Timeout):
		p.t.Fatalf("%s did not exit", p.Command.Args[1:])
	}
	return p.Command.ProcessState.ExitCode()
}

// AwaitLog returns the pattern's last group, once it shows on standard error.
func (p *Process) AwaitLog(pattern string) (group string) {
	p.t.Helper()
	expression := regexp.MustCompile(pattern)
	Eventually(p.t, func() error {
		exited := p.Exited()
		match := expression.FindStringSubmatch(p.Stderr.String())
		if match == nil && exited {
			p.t.Fatalf("%s exited without saying %q", p.Command.Args[1:], pattern)
		} else if match != nil {
			group = match[len(match)-1]
		}
		return Unless(match != nil, "%s has not said %q", p.Command.Args[1:], pattern)
	})
	return group
}
