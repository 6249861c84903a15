// Package perekam is the service that validates readings and records them on the
// events topic. It is for the rekap command; programs use pkg/client.
package perekam

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/runtime/retry"
	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/perekam/internal/spool"
)

// Config is perekam's settings.
type Config struct {
	Kafka  *kafka.Cluster
	Events kafka.TopicSpec
	Valid  event.Range
	// QueueBytes bounds the events that wait for Kafka's acknowledgement.
	QueueBytes int64
	// DeliveryTimeout is how long one of them waits.
	DeliveryTimeout time.Duration
	// SpoolDir, if set, keeps up to SpoolBytes of the events that Kafka does not take in time.
	SpoolDir   string
	SpoolBytes int64
	// Embedded is set if the broker is part of this process.
	Embedded EmbeddedBroker
	Log      *slog.Logger
}

// EmbeddedBroker has no health or status of its own, so perekam reports for it.
type EmbeddedBroker interface {
	// Err says why it cannot write.
	Err() error
	// Losses reports records that it has lost.
	Losses() []string
}

type service struct {
	rekapv1.UnimplementedIngestServiceServer
	Config
	queue  *semaphore.Weighted
	writer atomic.Pointer[writer]
	// sending is held for reading by the writes that bypass the queue, so that their writer is not replaced under them.
	sending sync.RWMutex
	// Either of these makes calls fail or spool at once, instead of at the delivery timeout.
	notProducing, unreachable retry.Problem
	failures                  failures
	// tooLarge is the topic's last refusal of an event, until its limits change. compacted is a danger of losing events.
	tooLarge, compacted retry.Problem

	spool *spool.Spool // nil if there is none
	// spoolRefused is why the topic refused the spooled events that are put aside.
	notDraining, spoolRefused retry.Problem

	refusals     refusals
	writes       *writeCounter
	notReporting retry.Problem
}

var errStarting = errors.New("starting")

// New returns the service, ready to be run by a server. It has the spool until that run ends.
func New(config Config) (server.Service, error) {
	s := &service{Config: config, queue: semaphore.NewWeighted(config.QueueBytes)}
	s.refusals.log, s.failures.log = config.Log, config.Log
	s.notProducing.Set(errStarting)
	s.notReporting.Set(errStarting)
	countsPath := ""
	if config.SpoolDir != "" {
		countsPath = filepath.Join(config.SpoolDir, "writes.json")
		var err error
		if s.spool, err = spool.Open(config.SpoolDir, config.SpoolBytes, config.Log); err != nil {
			return server.Service{}, err
		}
	}
	s.writes = newWriteCounter(countsPath, config.Log)
	checks := []jobstatus.Check{
		{Name: "kafka", Probe: s.unlessSpooling(s.ping)},
		{Name: "producer", Probe: s.unlessSpooling(func(context.Context) error { return cmp.Or(s.notProducing.Err(), s.failures.lasting(time.Now())) })},
	}
	if config.Embedded != nil {
		checks = append(checks, jobstatus.Check{Name: "disk", Probe: s.unlessSpooling(func(context.Context) error { return s.brokerErr() })})
	}
	return server.Service{
		Name: "perekam", APIs: []server.API{{Description: &rekapv1.IngestService_ServiceDesc, Handler: s}},
		Routes: s.routes, Run: s.run, Report: s.report, Refused: s.refused, Checks: checks,
	}, nil
}

func (s *service) routes(mux *http.ServeMux) {
	mux.HandleFunc(postRoute, s.postEvents)
}

func (s *service) run(ctx context.Context) error {
	work, ctx := errgroup.WithContext(ctx)
	work.Go(func() error { return retry.Loop(ctx, s.Log, &s.notProducing, s.produce) })
	if s.spool != nil {
		defer s.spool.Close() // all that it has is synced
		work.Go(func() error { return s.drain(ctx) })
	}
	return work.Wait()
}

func (s *service) report(_ context.Context, status *rekapv1.ServiceStatus) {
	status.Refusals = s.refusals.report()
	if s.spool != nil {
		s.reportSpool(status)
	}
	if s.Embedded != nil {
		status.Warnings = append(status.Warnings, s.Embedded.Losses()...)
	}
	for _, warning := range []error{s.failures.recent(time.Now()), s.tooLarge.Err(), s.compacted.Err()} {
		if warning != nil {
			status.Warnings = append(status.Warnings, warning.Error())
		}
	}
	if err := s.notReporting.Err(); err != nil && !errors.Is(err, errStarting) && s.outage() == nil {
		status.Warnings = append(status.Warnings, "the availability check lacks this instance's latest writes: "+err.Error())
	}
}

func (s *service) brokerErr() error {
	if s.Embedded == nil {
		return nil
	}
	return s.Embedded.Err()
}

// outage says why Kafka cannot be given events now.
func (s *service) outage() error {
	return cmp.Or(s.brokerErr(), s.unreachable.Err(), s.notProducing.Err())
}

func (s *service) ping(ctx context.Context) error {
	err := s.Kafka.Ping(ctx)
	s.unreachable.Set(err)
	if err != nil {
		s.failures.forget() // the outage explains them
	}
	return err
}

// produce keeps a writer for as long as it and the topic last.
func (s *service) produce(ctx context.Context) error {
	topic, err := s.Kafka.EnsureTopic(ctx, s.Events)
	if err != nil {
		return err
	}
	limits, _ := s.readLimits(ctx) // followLimits asks again
	w, err := s.newWriter(ctx)
	if err != nil {
		return err
	}
	s.writer.Store(w)
	defer func() { s.writer.Load().close() }()
	s.reconsiderRefusals()
	s.notProducing.Set(nil)

	watch, ctx := errgroup.WithContext(ctx)
	watch.Go(func() error { return s.followLimits(ctx, limits) })
	watch.Go(func() error { return s.Kafka.AwaitChange(ctx, topic) })
	watch.Go(func() error { s.reportWrites(ctx); return nil })
	return watch.Wait()
}
