package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/runtime/retry"
	"github.com/rekap/rekap/internal/server/setaside"
)

// running is one start of a connector.
type running struct {
	Connector
	plugin  Plugin
	version string
	task    Task
	// failure is why the task could not start, or has ended.
	failure retry.Problem
	cancel  context.CancelFunc
	done    chan struct{}
}

// start runs a connector until ctx ends or it is stopped, and tells failed if it fails permanently.
func start(ctx context.Context, plugin Plugin, version string, c Connector, failed func(error)) *running {
	r := &running{Connector: c, plugin: plugin, version: version, done: make(chan struct{})}
	ctx, r.cancel = context.WithCancel(ctx)
	var err error
	r.task, err = plugin.Prepare(c)
	r.failure.Set(err)
	go func() {
		defer close(r.done)
		if err == nil && c.State == Running {
			err = r.task.Run(ctx)
		}
		if err != nil && ctx.Err() == nil {
			r.failure.Set(err)
			failed(err)
		}
	}()
	return r
}

func (r *running) stop() {
	r.cancel()
	<-r.done
}

func (r *running) check(ctx context.Context) error {
	if err := r.failure.Err(); err != nil || r.State != Running {
		return err
	}
	return r.task.Check(ctx)
}

func (r *running) report(ctx context.Context) jobstatus.Report {
	report := jobstatus.Report{Name: r.Name, Kind: jobstatus.Connector, Problem: r.check(ctx), Failed: r.failure.Err() != nil}
	if report.Problem != nil && !report.Failed && !errors.Is(report.Problem, ErrStarting) {
		report.Warn(report.Problem.Error())
	}
	if r.State != Running {
		resting := fmt.Errorf("it is %s; PUT /connectors/%s/resume lets it go on", strings.ToLower(string(r.State)), r.Name)
		report.Problem = cmp.Or(report.Problem, resting)
		report.Warn(resting.Error())
	}
	if r.task.Report != nil {
		r.task.Report(ctx, &report)
	}
	report.Warn(setaside.Warnings(ctx, r.task.SetAside)...)
	return report
}
