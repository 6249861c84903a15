package app

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/check"
	"github.com/rekap/rekap/internal/connect"
	"github.com/rekap/rekap/internal/embedded"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/pkg/client"
	"github.com/rekap/rekap/services/perekam"
	"github.com/rekap/rekap/services/perekap"
	"github.com/rekap/rekap/services/sink"
)

// The page's checks wait this long for a sink that is behind and does not move.
const upSinkTimeout = 5 * time.Second

// Up is every service in one process, with embedded stores in place of those that are not given.
type Up struct {
	Services
	Data, KafkaListen string
	// Limits are those of the page's checks.
	Limits check.Limits
	// Private means that no other program needs to find the process.
	Private bool
	// Work, if set, runs once the services are ready.
	Work func(context.Context, *Running) (keepServing bool, err error)
}

// Run serves until ctx ends, or Work says to stop.
func (u *Up) Run(ctx context.Context, options *Options) error {
	return runProcess(ctx, options, func(ctx context.Context, p *process) error {
		p.private = u.Private
		a := &assembly{process: p, Services: &u.Services}
		p.leaveOut(a.Jobs.Wrong...)
		retention, err := u.open(ctx, a)
		if err != nil {
			return err
		}
		services, err := u.services(ctx, a)
		if err != nil {
			return err
		}
		finished := false
		err = p.serve(ctx, func(ctx context.Context) error {
			if retention != nil {
				retention.Start(ctx)
			}
			keepServing, err := u.work(ctx, a)
			finished = ctx.Err() == nil
			if keepServing && finished {
				p.log.Info("ready; stop with Ctrl-C")
			} else {
				p.stop()
			}
			return err
		}, services...)
		if !finished && u.Work != nil && (err == nil || errors.Is(err, context.Canceled)) {
			return errors.New("stopped before the summaries were printed; running it again is safe")
		}
		return err
	})
}

func (u *Up) work(ctx context.Context, a *assembly) (keepServing bool, err error) {
	if u.Work == nil {
		return true, nil
	}
	own, err := a.self()
	if err != nil {
		return false, err
	}
	return u.Work(ctx, &Running{own, a})
}

// Running is a process whose services are ready.
type Running struct {
	*client.Client
	assembly *assembly
}

// Summaries are those that run.
func (r *Running) Summaries() []*summary.Job { return r.assembly.Jobs.Summaries }

// CloseWindows has a summary with emit: final write every window that has ended. It reports whether the name is that of one.
func (r *Running) CloseWindows(ctx context.Context, name string) (bool, error) {
	for _, job := range r.assembly.Jobs.Summaries {
		if job.Name == name && job.Final {
			return true, perekap.CloseWindows(ctx, r.assembly.perekapConfig().For(job))
		}
	}
	return false, nil
}

// open claims the folder and the ports, and connects the stores. It returns the embedded broker's retention, if there is such a broker.
func (u *Up) open(ctx context.Context, a *assembly) (*embedded.Retention, error) {
	if u.Pipeline.Kafka.Brokers == "" || u.Sink.DB == "" {
		a.data = u.Data
		if err := a.claimFolder(u.Data); err != nil {
			return nil, err
		}
	}
	if err := a.openListeners(); err != nil {
		return nil, err
	}
	return u.connectStores(ctx, a)
}

// services come in the order in which status lists them. The sink is prepared first, as its table may be refused.
func (u *Up) services(ctx context.Context, a *assembly) ([]server.Service, error) {
	if err := a.hostPage(); err != nil {
		return nil, err
	}
	if err := a.prepareSink(); err != nil {
		return nil, err
	}
	system := &check.System{
		Perekap: replayConfig(a.perekapConfig()), Sink: a.history, SinkRuns: new(true),
		Joins: u.Jobs.Joins, Jobs: u.Jobs.Summaries, WithoutSensors: u.Jobs.WithoutSensors,
	}
	for _, job := range system.Each() {
		if err := a.refuse(job.Perekap.Engine.Group, admit(ctx, job)); err != nil {
			return nil, err
		}
	}
	system.Jobs, a.history.Jobs = u.Jobs.Summaries, u.Jobs.Summaries
	if u.Pipeline.Kafka.Brokers == "" {
		system.Data = u.Data
	}
	u.Limits.SinkTimeout = upSinkTimeout
	a.companions = append(a.companions, check.OnDemand(u.Limits, system))

	a.hostImport()
	services := []server.Service{a.sink()}
	if !u.Jobs.WithoutSensors || len(u.Jobs.Summaries) > 0 {
		services = slices.Insert(services, 0, a.perekap())
	}
	isSource := func(c connect.Connector) bool { return slices.Contains(perekam.Classes(), c.Class()) }
	if !u.Jobs.WithoutSensors || slices.ContainsFunc(a.connectors, isSource) {
		perekam, err := a.perekam()
		if err != nil {
			return nil, err
		}
		services = slices.Insert(services, 0, perekam)
	}
	if len(u.Jobs.Joins) == 0 {
		return services, nil
	}
	joiner, err := a.joiner()
	return append(services, joiner), err
}

func (u *Up) connectStores(ctx context.Context, a *assembly) (*embedded.Retention, error) {
	config := u.Pipeline.Kafka
	if config.Brokers != "" {
		return nil, a.connectStores(config, engine.Changelog{}, state.NewMemory())
	}
	outbox, broker, err := a.embedKafka(ctx, u.KafkaListen, u.Pipeline.TakeOver, &config)
	if err != nil {
		return nil, err
	}
	a.log.Info("running an embedded broker", "kafka", config.Brokers, "data", u.Data)
	if err := a.connectStores(config, outbox, outbox.Stores()); err != nil {
		return nil, err
	}
	sunk := []string{u.Pipeline.Summaries.Name}
	for _, job := range u.Jobs.Summaries {
		sunk = append(sunk, job.OutTopic)
	}
	retention := broker.Retention(outbox, a.runtime.Kafka, sunk, a.log)
	a.companions = append(a.companions, server.Companion{Run: retention.Run})
	return retention, nil
}

// admit refuses a file whose change the state forbids, and then a table that is not the job's. What it cannot tell now, it leaves to the services.
func admit(ctx context.Context, system *check.System) error {
	job := &system.Perekap.Engine
	if system.Perekap.Job != nil && job.Kafka.Ping(ctx) == nil {
		if err := perekap.CheckShape(ctx, system.Perekap.Config); stream.IsFatal(err) {
			return err
		}
	}
	return sink.Admit(ctx, system.Sink, func(ctx context.Context) (kafka.Owner, error) {
		state, err := job.Journals.StateID(ctx, job)
		return kafka.Owner{Job: job.Group, State: cmp.Or(state, "new")}, err
	})
}
