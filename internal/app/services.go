package app

import (
	"cmp"
	"context"

	"github.com/rekap/rekap/internal/check"
	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/embedded"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/server/rowimport"
	"github.com/rekap/rekap/internal/settings"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/joiner"
	"github.com/rekap/rekap/services/perekam"
	"github.com/rekap/rekap/services/perekap"
	"github.com/rekap/rekap/services/sink"
)

// Serve runs one of the services on its own, against Apache Kafka, until ctx ends.
func Serve(ctx context.Context, options *Options, services *Services) error {
	return runProcess(ctx, options, func(ctx context.Context, p *process) error {
		if err := p.openListeners(); err != nil {
			return err
		}
		a := &assembly{process: p, Services: services}
		p.leaveOut(a.Jobs.Wrong...)
		if err := a.connectStores(services.Pipeline.Kafka, engine.Changelog{}, state.NewMemory()); err != nil {
			return err
		}
		service, err := a.only()
		if err != nil {
			return err
		}
		if a.Perekam != nil || a.Perekap != nil && len(a.Jobs.Summaries) > 0 {
			a.hostImport()
		}
		return p.serve(ctx, p.logReady, service)
	})
}

// assembly builds a process's services on its stores.
type assembly struct {
	*process
	*Services
	// runtime lacks the names that each job has of its own.
	runtime engine.Config
	// data is the data folder, if the process has one.
	data string
	// history is set by prepareSink.
	history sink.Config
}

// connectStores takes the state stores to use unless Redis is given.
func (a *assembly) connectStores(config kafka.Config, journals engine.Journals, stores state.Stores) error {
	cluster, err := a.connect(config)
	if err != nil {
		return err
	}
	a.lag = &check.CommittedLag{Kafka: cluster, Events: a.Pipeline.Events.Name, Summaries: a.Pipeline.Summaries.Name}
	a.runtime = engine.Config{
		Kafka: cluster, Journals: journals, TakeOver: a.Pipeline.TakeOver,
		CommitInterval: a.State.CommitInterval, CacheBytes: a.State.CacheBytes, Log: a.log,
	}
	a.runtime.Stores, err = a.openStateStores(a.State.Redis, stores)
	return err
}

func (p *process) openStateStores(redisURL string, withoutRedis state.Stores) (state.Stores, error) {
	if redisURL == "" {
		return withoutRedis, nil
	}
	redis, err := state.OpenRedis(redisURL)
	if err != nil {
		return nil, settings.Usagef("--redis: %w", err)
	}
	p.atExit(redis.Close)
	return redis, nil
}

// only builds the one service whose settings are given.
func (a *assembly) only() (server.Service, error) {
	switch {
	case a.Perekam != nil:
		return a.perekam()
	case a.Perekap != nil && a.Jobs.WithoutSensors && len(a.Jobs.Summaries) == 0:
		return a.withoutJobs("perekap"), nil
	case a.Perekap != nil:
		return a.perekap(), nil
	case a.Sink != nil:
		err := a.prepareSink()
		if err != nil {
			return server.Service{}, err
		}
		return a.sink(), nil
	case len(a.Jobs.Joins) == 0:
		return a.withoutJobs("joiner"), nil
	default:
		return a.joiner()
	}
}

func (a *assembly) perekam() (server.Service, error) {
	own := a.Perekam
	config := perekam.Config{
		Kafka: a.runtime.Kafka, Events: a.Pipeline.Events, Valid: a.Pipeline.Valid, Log: a.log.With("service", "perekam"),
		QueueBytes: own.QueueBytes, DeliveryTimeout: own.DeliveryTimeout, SpoolDir: own.SpoolDir, SpoolBytes: own.SpoolBytes,
	}
	if a.folder != nil {
		config.SpoolDir = cmp.Or(own.SpoolDir, a.folder.SpoolPath())
	}
	if a.folder != nil && a.folder.Broker() != nil {
		config.Embedded = a.folder.Broker()
	}
	service, err := perekam.New(config)
	if err != nil {
		return service, err
	}
	return a.withPlugin(service, perekam.FileSource(config, own.ImportDir)), nil
}

func (a *assembly) perekap() server.Service {
	var configs []perekap.Config
	if !a.Jobs.WithoutSensors {
		configs = append(configs, a.perekapConfig())
	}
	for _, job := range a.Jobs.Summaries {
		config := a.perekapConfig().For(job)
		config.AwaitsInput = a.Jobs.writerOf(job.In.Topic) != nil || job.In.Topic == a.Pipeline.Events.Name
		config.Isolated = a.Jobs.named(job.Name).isolated
		configs = append(configs, config)
	}
	return check.WithLagTimes(a.Jobs.withFiles(perekap.New(configs...)), a.runtime.Kafka)
}

func (a *assembly) hostImport() {
	a.companions = append(a.companions, server.Companion{API: &rekapv1.ImportService_ServiceDesc, Handler: rowimport.New(a.runtime.Kafka, a.Pipeline.Events)})
}

func (a *assembly) perekapConfig() perekap.Config {
	own, runtime := a.Perekap, a.runtime
	runtime.Group, runtime.Store, runtime.Log = own.Group, own.Store, a.log.With("service", "perekap")
	return perekap.Config{
		Engine: runtime, Events: a.Pipeline.Events, Summaries: a.Pipeline.Summaries,
		SetAsideRetention: a.Pipeline.SetAsideRetention, Valid: a.Pipeline.Valid,
		Window: own.Window, Grace: own.Grace, Horizon: own.Horizon, SilentAfter: own.SilentAfter,
		AmendLate: own.AmendLate, FlatSummaries: own.FlatSummaries,
	}
}

// prepareSink opens the database, and refuses the jobs that cannot have a table there.
func (a *assembly) prepareSink() error {
	a.history = sink.Config{
		Kafka: a.runtime.Kafka, Summaries: a.Pipeline.Summaries, Window: a.Sink.Window, TakeOver: a.Pipeline.TakeOver,
		SessionTimeout: a.Pipeline.Kafka.SessionTimeout, SetAsideRetention: a.Pipeline.SetAsideRetention, Log: a.log.With("service", "sink"),
		WithoutSensors: a.Jobs.WithoutSensors, Isolated: a.Jobs.isolated(),
	}
	if err := a.openHistory(&a.history, a.Sink, a.data); err != nil {
		return err
	}
	for _, job := range a.Jobs.Summaries {
		err := a.history.AddJob(job)
		if a.history.DB != nil {
			err = a.refuse(job.Name, err)
		}
		if err != nil {
			return settings.Usagef("--summary: %w", err)
		}
	}
	return nil
}

func (a *assembly) sink() server.Service {
	if a.history.DB == nil && !a.Jobs.WithoutSensors {
		a.history.Log.Warn("without --db, summaries are written only once a connector for them is registered")
	}
	service, plugin := sink.New(a.history)
	return check.WithLagTimes(a.withPlugin(service, plugin), a.runtime.Kafka)
}

// openHistory names the history and opens its database: that of --db, of a connector's file, or in a data folder, if there is one.
func (p *process) openHistory(config *sink.Config, own *Sink, data string) (err error) {
	config.Name, config.Table, config.View = own.Name, own.Table, own.View
	p.atExit(func() error {
		if config.DB == nil {
			return nil
		}
		return config.DB.Close()
	})
	if own.DB != "" {
		config.DB, err = database.Open(own.DB)
		if err != nil {
			return settings.Usagef("--db: %w", err)
		}
	}
	if err := config.TakeFile(p.connectors); err != nil {
		return settings.Usagef("--connector: %w", err)
	}
	if config.DB == nil && data != "" {
		config.DB, err = database.OpenSQLite(embedded.HistoryPath(data))
	}
	return err
}

func (a *assembly) joiner() (server.Service, error) {
	runtime := a.runtime
	runtime.Log = a.log.With("service", "joiner")
	service, err := joiner.New(joiner.Config{
		Files: a.Jobs.Joins, Awaited: a.Jobs.inputs(true), Isolated: a.Jobs.isolated(),
		Engine: runtime, SetAsideRetention: a.Pipeline.SetAsideRetention,
		Topics: kafka.TopicSpec{Partitions: a.Pipeline.Events.Partitions, Retention: a.Pipeline.Events.Retention},
	})
	return check.WithLagTimes(a.Jobs.withFiles(service), runtime.Kafka), err
}
