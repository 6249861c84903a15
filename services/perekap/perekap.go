// Package perekap is the service that summarizes events, and answers for the
// current summaries. It is for the rekap command; programs use pkg/client.
package perekap

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rekap/rekap/internal/engine"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/stream"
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
	config Config
	engine *engine.Engine
	// settings are known once the topics exist.
	settings atomic.Pointer[window.Settings]
	hub      *hub
}

// New returns the service, ready to be run by a server.
func New(config Config) server.Service {
	s := &service{config: config, engine: engine.New(config.Engine)}
	s.hub = newHub(config.Engine.Kafka, config.Engine.Group, config.Summaries.Name)
	return server.Service{
		Name: "perekap", API: &rekapv1.SummaryService_ServiceDesc, Handler: s,
		Run:    func(ctx context.Context) error { return engine.Run(ctx, s.engine, s.prepare) },
		Checks: append(config.Engine.Dependencies(), server.Check{Name: "tasks", Probe: s.engine.Check}),
		Report: s.report,
	}
}

func (s *service) prepare(ctx context.Context) (job engine.Job[window.Reading], err error) {
	c := &s.config
	ensure := func(spec kafka.TopicSpec) (topic kafka.Topic) {
		if err == nil {
			topic, err = c.Engine.Kafka.EnsureTopic(ctx, spec)
		}
		return topic
	}
	events := ensure(c.Events)
	summaries := ensure(c.Summaries)
	setAside := ensure(kafka.SetAsideTopic(c.Engine.Group, c.SetAsideRetention))
	// This topic's partitions are the owners. It never grows, so a device never changes its owner.
	repartition := ensure(kafka.TopicSpec{
		Name: c.Engine.Group + "-rekap-repartition", Partitions: events.Partitions,
		Retention: c.Events.Retention, Settings: kafka.RoomForAnyRecord(),
	})
	if err != nil {
		return job, err
	}
	if events.Partitions < repartition.Partitions {
		return job, stream.Fatalf("%s has %d partitions, fewer than the %d owners of group %s; add partitions to it, or use a new --group",
			events.Name, events.Partitions, repartition.Partitions, c.Engine.Group)
	}
	settings := &window.Settings{
		Window: c.Window, Grace: c.Grace, Horizon: c.Horizon, Owners: repartition.Partitions,
		AmendLate: c.AmendLate, Valid: c.Valid, Flat: c.FlatSummaries,
		SummaryTopic: summaries.Name, RepartitionTopic: repartition.Name, SetAsideTopic: setAside.Name,
	}
	s.settings.Store(settings)
	return engine.Job[window.Reading]{
		Topology: engine.Topology{
			Inputs:  []engine.Input{window.InputEvents: {Topic: events}, window.InputRepartition: {Topic: repartition}},
			Outputs: []kafka.Topic{summaries, setAside, repartition},
		},
		NewLogic: func(partition int32) stream.Logic[window.Reading] { return window.New(settings, partition) },
	}, nil
}

// started returns the settings, or says why the service cannot answer yet.
func (s *service) started() (*window.Settings, error) {
	if _, err := s.engine.Tasks(); err != nil {
		return nil, err
	}
	return s.settings.Load(), nil
}
