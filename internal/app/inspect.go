package app

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/rekap/rekap/internal/check"
	"github.com/rekap/rekap/internal/embedded"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/kafka/registry"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/pkg/event"
	"github.com/rekap/rekap/services/perekap"
	"github.com/rekap/rekap/services/sink"
)

const (
	defaultDataFolder = "rekap-data"
	replayCacheBytes  = 32 << 20
)

// Stores says where a pipeline's stores are, for a command that reads them itself.
type Stores struct {
	// Brokers and Data may be empty.
	Brokers, Data               string
	Login                       kafka.Properties
	Registry                    *registry.Registry
	EventsTopic, SummariesTopic string
	// Perekap has the job's names, and the rules to assume for a state that does not record its own.
	Perekap Perekap
	Sink    Sink
	Jobs    Jobs
	// SinkTimeout is how long to wait for a sink that is behind and does not move.
	SinkTimeout time.Duration
	// Create lets the data folder be new. Replication is that of new topics.
	Create      bool
	Replication int
}

// inspect opens the stores for as long as use runs. If the data folder is free, it holds it meanwhile and runs its broker.
func (s *Stores) inspect(ctx context.Context, parent *process, use func(*check.System) error) (err error) {
	p := &process{options: parent.options, log: parent.log, connectors: parent.connectors, private: true}
	defer func() { err = p.closeAfter(err) }()
	data, err := s.dataFolder()
	if err != nil {
		return err
	}
	system := &check.System{Joins: s.Jobs.Joins, Jobs: s.Jobs.Summaries, WithoutSensors: s.Jobs.WithoutSensors}
	var journals engine.Journals = engine.Changelog{}
	config := kafka.Config{Brokers: cmp.Or(s.Brokers, defaultKafkaAddress), Properties: s.Login, Replication: s.Replication, SessionTimeout: 10 * time.Second}
	config.Registry = s.Registry
	config.TrustTopicNames = true // the services have settled that
	if data != "" && s.Brokers == "" {
		system.Data = data
		journals, err = p.reachEmbedded(ctx, system, &config)
		if err != nil {
			return err
		}
	}
	if s.Create && data != "" && s.Brokers != "" && s.Sink.DB == "" {
		if err := p.claimFolder(data); err != nil {
			return err
		}
	}
	cluster, err := p.connect(config)
	if err != nil {
		return err
	}
	system.Sink = sink.Config{Kafka: cluster, Summaries: kafka.TopicSpec{Name: s.SummariesTopic}, Log: p.log}
	if err := p.openHistory(&system.Sink, &s.Sink, data); err != nil {
		return err
	}
	system.Perekap = replayConfig(perekap.Config{
		Engine: engine.Config{Kafka: cluster, Journals: journals, Group: s.Perekap.Group, Store: s.Perekap.Store, Log: p.log},
		Events: kafka.TopicSpec{Name: s.EventsTopic}, Summaries: system.Sink.Summaries,
		Grace: s.Perekap.Grace, Horizon: s.Perekap.Horizon, Valid: event.DefaultRange(),
	})
	system.Perekap.SinkTimeout = s.SinkTimeout
	return use(system)
}

func replayConfig(config perekap.Config) perekap.ReplayConfig {
	config.Engine.CacheBytes = cmp.Or(config.Engine.CacheBytes, replayCacheBytes)
	return perekap.ReplayConfig{Config: config, Inspector: config.Engine.Journals.Inspect(&config.Engine), Progress: func(string, int64, int64) {}}
}

// dataFolder is empty if nothing is embedded.
func (s *Stores) dataFolder() (string, error) {
	if s.Data == "" && s.Brokers != "" {
		return "", nil
	}
	data := cmp.Or(s.Data, defaultDataFolder)
	if s.Create {
		return data, nil
	}
	_, stateErr := os.Stat(embedded.StatePath(data))
	_, historyErr := os.Stat(embedded.HistoryPath(data))
	switch {
	case stateErr == nil || historyErr == nil && s.Brokers != "":
		return data, nil
	case s.Data == "" || s.Brokers != "":
		return "", nil
	case historyErr == nil:
		return "", fmt.Errorf("%s has no embedded broker; give the --kafka that `rekap up` has", data)
	default:
		return "", fmt.Errorf("%s is not a data folder; give the --data that `rekap up` has", data)
	}
}

// reachEmbedded points config at the broker of the system's data folder, and starts that broker if no process runs it.
func (p *process) reachEmbedded(ctx context.Context, system *check.System, config *kafka.Config) (engine.Journals, error) {
	address, password, running, err := embedded.RunningBroker(system.Data)
	if err != nil {
		return nil, err
	}
	system.SinkRuns = &running
	if running && address == "" {
		return nil, fmt.Errorf("the rekap that has %s is still starting; try again shortly", system.Data)
	}
	if running {
		config.Brokers, config.Password = address, password
		return p.openOutbox(ctx, system.Data)
	}
	if err := p.claimFolder(system.Data); err != nil {
		return nil, err
	}
	outbox, _, err := p.embedKafka(ctx, "", false, config)
	return outbox, err
}
