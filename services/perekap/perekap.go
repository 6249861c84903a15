// Package perekap is the service that summarizes events, and answers for the
// current summaries. It is for the rekap command; programs use pkg/client.
package perekap

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/runtime/shuffle"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde/timespan"
	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/server/setaside"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/perekap/internal/window"
)

// Config is perekap's settings.
type Config struct {
	Engine            engine.Config
	Events, Summaries kafka.TopicSpec
	SetAsideRetention time.Duration

	Window, Grace, Horizon time.Duration
	AmendLate              bool
	Valid                  event.Range
	FlatSummaries          bool
	// SilentAfter is how long a device goes unheard before it counts as silent.
	SilentAfter time.Duration
}

type service struct {
	rekapv1.UnimplementedSummaryServiceServer
	setAside *setaside.Topic
	config   Config
	engine   *engine.Engine
	// settings are known once the topics exist.
	settings atomic.Pointer[window.Settings]
	hub      *hub
	// scanning bounds the queries that read a topic.
	scanning *semaphore.Weighted
}

func newService(config Config) *service {
	s := &service{config: config, engine: engine.New(config.Engine), scanning: semaphore.NewWeighted(maxReadsAtOnce)}
	s.setAside = setaside.New(config.Engine.Kafka, setaside.Job{
		Group: config.Engine.Group, Default: true, Reasons: window.Reasons(), Retention: config.SetAsideRetention,
		NewExceptions: func() setaside.Exceptions { return new(ClockJumps) },
	})
	s.hub = newHub(config.Engine.Kafka, config.Engine.Group, config.Summaries.Name, s.engine.CatchUp)
	return s
}

// New returns the service, ready to be run by a server.
func New(config Config) server.Service {
	s := newService(config)
	return server.Service{
		Name: "perekap", Group: config.Engine.Group, API: &rekapv1.SummaryService_ServiceDesc, Handler: s,
		Run: func(ctx context.Context) error {
			return s.withSilentGauge(ctx, func() error { return engine.Run(ctx, s.engine, s.prepare) })
		},
		Checks: append(config.Engine.Dependencies(), jobstatus.Check{Name: "tasks", Probe: s.engine.Check}),
		Report: s.report, Rules: map[string]string{config.Engine.Group: config.rules()},
	}
}

// SetAsideTopics implements setaside.Jobs.
func (s *service) SetAsideTopics() []*setaside.Topic { return []*setaside.Topic{s.setAside} }

func (s *service) prepare(ctx context.Context) (job engine.Job[window.Reading], err error) {
	c := &s.config
	t, err := s.ensureTopics(ctx)
	if err != nil {
		return job, err
	}
	if t.events.Partitions < t.repartition.Partitions {
		return job, stream.Fatalf("%s has %d partitions, fewer than the %d owners of group %s; add partitions to it, or use a new --group",
			t.events.Name, t.events.Partitions, t.repartition.Partitions, c.Engine.Group)
	}
	settings := c.settings(t)
	s.settings.Store(settings)
	return engine.Job[window.Reading]{
		Topology: t.topology(),
		NewLogic: func(partition int32) stream.Logic[window.Reading] { return window.New(settings, partition) },
	}, nil
}

// ensureTopics creates the missing ones side by side, since each takes the brokers a moment.
func (s *service) ensureTopics(ctx context.Context) (t topics, err error) {
	c, cluster := &s.config, s.config.Engine.Kafka
	if t.events, err = cluster.EnsureTopic(ctx, c.Events); err != nil {
		return t, err
	}
	// This topic's partitions are the owners. It never grows, so a device never changes its owner.
	repartition := kafka.TopicSpec{
		Name: shuffle.Topic(c.Engine.Group), Partitions: t.events.Partitions, Retention: c.Events.Retention, Settings: kafka.RoomForAnyRecord(),
	}
	var errs [4]error
	var creating sync.WaitGroup
	creating.Go(func() { t.summaries, errs[0] = cluster.EnsureTopic(ctx, c.Summaries) })
	creating.Go(func() { t.setAside, errs[1] = s.setAside.Ensure(ctx) })
	creating.Go(func() { t.repartition, errs[2] = cluster.EnsureTopic(ctx, repartition) })
	creating.Go(func() { t.retractions, errs[3] = cluster.EnsureTopic(ctx, engine.RetractionsTopic(c.Engine.Group)) })
	creating.Wait()
	return t, cmp.Or(errs[:]...)
}

// rules names the settings that decide results, as their flags do.
func (c *Config) rules() string {
	late, format := "set-aside", "envelope"
	if c.AmendLate {
		late = "amend"
	}
	if c.FlatSummaries {
		format = "flat"
	}
	return fmt.Sprintf("--window %s --grace %s --horizon %s --late %s --valid-range %s..%s --summary-format %s",
		timespan.Format(c.Window), timespan.Format(c.Grace), timespan.Format(c.Horizon), late, c.Valid.Min, c.Valid.Max, format)
}

type topics struct{ events, summaries, setAside, repartition, retractions kafka.Topic }

func (t topics) topology() engine.Topology {
	return engine.Topology{
		Inputs:  []engine.Input{window.InputEvents: {Topic: t.events}, window.InputRepartition: {Topic: t.repartition, Shuffle: true}},
		Outputs: []kafka.Topic{t.summaries, t.setAside, t.repartition, t.retractions},
		Results: t.summaries, Unordered: true,
	}
}

func (c *Config) settings(t topics) *window.Settings {
	return &window.Settings{
		Window: c.Window, Grace: c.Grace, Horizon: c.Horizon, Owners: t.repartition.Partitions,
		AmendLate: c.AmendLate, Valid: c.Valid, Flat: c.FlatSummaries,
		SummaryTopic: t.summaries.Name, RepartitionTopic: t.repartition.Name, SetAsideTopic: t.setAside.Name,
		RetractionsTopic: t.retractions.Name, EventsID: t.events.ID,
	}
}

// started returns the settings, or says why the service cannot answer yet.
func (s *service) started() (*window.Settings, error) {
	if _, err := s.engine.Tasks(); err != nil {
		return nil, err
	}
	return s.settings.Load(), nil
}
