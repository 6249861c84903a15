package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/rekap/rekap/pkg/client"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

type process struct {
	command *exec.Cmd
	started time.Time
	exited  chan struct{}
}

func launch(command *exec.Cmd) (*process, error) {
	p := &process{command: command, started: time.Now(), exited: make(chan struct{})}
	command.Stderr = os.Stderr
	if err := command.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = command.Wait() // await reports an early exit
		close(p.exited)
	}()
	return p, nil
}

func (p *process) pid() int { return p.command.Process.Pid }

func (p *process) stop() {
	_ = p.command.Process.Signal(syscall.SIGTERM) // it may have exited
	select {
	case <-p.exited:
	case <-time.After(30 * time.Second):
		_ = p.command.Process.Kill()
		<-p.exited
	}
}

// await calls check until it returns nil, for as long as the process runs.
func (p *process) await(ctx context.Context, check func() error) error {
	for deadline := time.Now().Add(timeout); ; {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %s: %w", timeout, err)
		}
		select {
		case <-time.After(pollInterval):
		case <-p.exited:
			return fmt.Errorf("%s ended early (%s): %w", filepath.Base(p.command.Path), p.command.ProcessState, err)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (p *process) awaitListening(ctx context.Context, address string) error {
	return p.await(ctx, func() error {
		connection, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return connection.Close()
	})
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// rekap is a serving command, with a client of it.
type rekap struct {
	*process
	*client.Client
}

// startRekap returns without waiting.
func (l *lab) startRekap(args ...string) (*rekap, error) {
	address, err := freeAddress()
	if err != nil {
		return nil, err
	}
	c, err := client.Dial([]string{address})
	if err != nil {
		return nil, err
	}
	command := exec.Command(l.rekapPath, append(args, "--listen", address, "--http", "127.0.0.1:0", "--log-level", "error")...)
	command.Dir, command.Env = l.Work, append([]string{}, l.Env...)
	if l.Profile != "" {
		command.Env = append(command.Env, "CPU_PROFILE="+filepath.Join(l.Profile, l.row+"-"+args[0]+".prof"))
	}
	p, err := launch(command)
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return &rekap{p, c}, nil
}

func (r *rekap) stop() {
	_ = r.Close() // the process goes anyway
	r.process.stop()
}

func (r *rekap) awaitServing(ctx context.Context) error {
	return r.awaitStatus(ctx, func(service *rekapv1.ServiceStatus) bool { return service.GetServing() })
}

// awaitNoLag returns once all input is processed and can be queried.
func (r *rekap) awaitNoLag(ctx context.Context) error {
	return r.awaitStatus(ctx, func(service *rekapv1.ServiceStatus) bool {
		for _, input := range service.GetInputs() {
			if input.GetPosition() < input.GetEndOffset() {
				return false
			}
		}
		return len(service.GetInputs()) > 0
	})
}

func (r *rekap) awaitStatus(ctx context.Context, holds func(*rekapv1.ServiceStatus) bool) error {
	return r.await(ctx, func() error {
		status := r.Status(ctx)[0]
		for _, service := range status.Services {
			if !holds(service) {
				status.Err = cmp.Or(status.Err, fmt.Errorf("the status is %v", service))
			}
		}
		return status.Err
	})
}
