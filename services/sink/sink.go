// Package sink is the service that writes summaries, and any other topic, to SQL, and
// answers for the summaries' history. It is for the rekap command; programs use pkg/client.
package sink

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rekap/rekap/internal/connect"
	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/server/setaside"
	"github.com/rekap/rekap/internal/settings/summary"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/sink/internal/history"
	"github.com/rekap/rekap/services/sink/internal/jdbc"
	"github.com/rekap/rekap/services/sink/internal/table"
	"github.com/rekap/rekap/services/sink/internal/transform"
)

// Config is the sink's settings.
type Config struct {
	Kafka *kafka.Cluster
	// DB holds the history. If it is nil, only connectors run.
	DB        *database.DB
	Summaries kafka.TopicSpec
	// Name is the connector's name. As in Kafka Connect, the consumer group is "connect-" and this.
	Name string
	// Table is the summary topic's name if it is empty.
	Table, View string
	// Window is the size of the summaries' windows, by which roll-ups judge a zone. It is an hour if zero.
	Window            time.Duration
	SetAsideRetention time.Duration
	// TakeOver lets the sink start on a table that holds the results of another job.
	TakeOver bool
	// SessionTimeout is how long a sink that has crashed stays in its group.
	SessionTimeout time.Duration
	Log            *slog.Logger
	// Jobs are declared summaries, each of which gets a table in DB. WithoutSensors leaves the built-in job's out.
	Jobs           []*summary.Job
	WithoutSensors bool
	// Isolated names those whose tables may fail without stopping the others.
	Isolated []string

	// job is set by For.
	job *summary.Job

	// The rest is set if TakeFile found a file.
	fromFile, tableMustExist, strict bool
	schema, deadLetterTopic          string
}

type service struct {
	rekapv1.UnimplementedHistoryServiceServer
	rekapv1.UnimplementedRowServiceServer
	Config
	// own fills DB with the summaries, and is nil without one.
	own       *copier
	jobs      []*jobCopier
	takeOvers takeOvers

	mu sync.Mutex
	// histories are the running copiers of summaries. The first answers for the history.
	histories []*copier
}

var errNoHistory = errors.New("this sink keeps no history; give it --db, or a connector that upserts the summary topic by data.id_perangkat and data.jam_window")

// Classes are the values of connector.class that the sink runs.
func Classes() []string { return jdbc.Classes }

// New returns the service, ready to be run by a server, and the plugin for its connectors.
func New(config Config) (server.Service, connect.Plugin) {
	config.Table = cmp.Or(config.Table, config.Summaries.Name)
	s := &service{Config: config, takeOvers: takeOvers{given: config.TakeOver}}
	shell := server.Service{
		Name: "sink", Group: stream.SinkGroupPrefix + config.Name,
		APIs:   []server.API{{Description: &rekapv1.RowService_ServiceDesc, Handler: s}},
		Run:    s.run,
		Checks: []jobstatus.Check{{Name: "kafka", Probe: config.Kafka.Ping}},
		Report: s.report,
	}
	if config.DB != nil {
		shell.Checks = append(shell.Checks, jobstatus.Check{Name: "database", Probe: config.DB.Ping})
	}
	if config.DB != nil && !config.WithoutSensors {
		s.own = s.newCopier(s.historyRoute(), config.DB)
		s.histories, shell.Checks = []*copier{s.own}, append(shell.Checks, jobstatus.Check{Name: "writer", Probe: s.own.group.Check})
	}
	for _, job := range config.Jobs {
		j := s.newJobCopier(job)
		j.isolation.Enabled = slices.Contains(config.Isolated, job.Name)
		s.jobs, shell.Checks = append(s.jobs, j), append(shell.Checks, jobstatus.Check{Name: "table " + job.Name, Probe: j.isolation.Probe(j.check)})
		shell.Inputs = append(shell.Inputs, jobstatus.Subscription{Group: j.groupName(), Topic: job.OutTopic})
	}
	if config.WithoutSensors && len(s.jobs) > 0 {
		shell.Group = s.jobs[0].groupName()
	}
	if !config.WithoutSensors {
		shell.APIs = append(shell.APIs, server.API{Description: &rekapv1.HistoryService_ServiceDesc, Handler: s})
	}
	return shell, connect.Plugin{
		Type: connect.Sink, Classes: jdbc.Classes, Settings: jdbc.Keys, Prepare: s.prepare,
		Parts: map[string][]string{"converter": jdbc.Converters(), "transformation": transform.Classes(), "predicate": transform.PredicateClasses()},
	}
}

func (s *service) historyRoute() route {
	spec := history.Spec(cmp.Or(s.Table, s.Summaries.Name), s.View)
	spec.Schema, spec.MustExist = s.schema, s.tableMustExist
	r := s.newRoute(s.Name, s.Summaries.Name, spec, history.Row)
	r.setAsideTopic, r.strict = setaside.New(s.Kafka, s.setAsideJob(s.Name, s.deadLetterTopic)), s.strict
	return r
}

// SetAsideTopics implements setaside.Jobs. Those of the connectors are their tasks'.
func (s *service) SetAsideTopics() (topics []*setaside.Topic) {
	for _, c := range s.ownCopiers() {
		topics = append(topics, c.setAsideTopic)
	}
	return topics
}

// ownCopiers are those that no connector runs.
func (s *service) ownCopiers() (copiers []*copier) {
	if s.own != nil {
		copiers = append(copiers, s.own)
	}
	for _, j := range s.jobs {
		copiers = append(copiers, j.copier)
	}
	return copiers
}

func (s *service) run(ctx context.Context) error {
	return s.runAll(ctx, s.ownCopiers())
}

// runAll returns once ctx has ended, or a copier has failed.
func (s *service) runAll(ctx context.Context, copiers []*copier) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, c := range copiers {
		group.Go(func() error { return c.isolation.Contain(ctx, s.Log.With("table", c.spec.Name), c.run(ctx)) })
	}
	<-ctx.Done()
	return group.Wait()
}

// answerFrom lets a copier answer for the history, after those before it, until withdraw is called.
func (s *service) answerFrom(c *copier) (withdraw func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.histories = append(s.histories, c)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.histories = slices.DeleteFunc(s.histories, func(other *copier) bool { return other == c })
	}
}

func (s *service) history() (*copier, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.histories) == 0 {
		return nil, errNoHistory
	}
	return s.histories[0], nil
}

func (s *service) readyTable(ctx context.Context) (*table.Table, error) {
	c, err := s.history()
	if err != nil {
		return nil, err
	}
	return c.readyTable(ctx)
}
