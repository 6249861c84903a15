package perekap

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/runtime/shuffle"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/internal/server/setaside"
	"github.com/rekap/rekap/services/perekap/internal/window"
)

// runner runs one job.
type runner struct {
	isolation jobstatus.Isolation
	config    Config
	engine    *engine.Engine
	setAside  *setaside.Topic
	// settings are known once the topics exist.
	settings atomic.Pointer[window.Settings]
	hub      *hub
	// scanning bounds the queries that read a topic, for all jobs together.
	scanning *semaphore.Weighted
}

func newRunner(config Config) *runner {
	r := &runner{config: config, engine: engine.New(config.Engine), isolation: jobstatus.Isolation{Enabled: config.Isolated}}
	job := setaside.Job{Group: config.Engine.Group, Reasons: window.Reasons(), Retention: config.SetAsideRetention}
	if config.Job == nil {
		job.Default, job.NewExceptions = true, func() setaside.Exceptions { return new(ClockJumps) }
	}
	r.setAside = setaside.New(config.Engine.Kafka, job)
	r.hub = newHub(config.Engine.Kafka, config.Engine.Group, config.Summaries.Name, config.changeReader(), r.engine.CatchUp)
	return r
}

// name is empty for the built-in job.
func (r *runner) name() string {
	if r.config.Job == nil {
		return ""
	}
	return r.config.Job.Name
}

func (r *runner) prepare(ctx context.Context) (job engine.Job[window.Event], err error) {
	c := &r.config
	t, err := r.ensureTopics(ctx)
	if err != nil {
		return job, err
	}
	if t.events.Partitions < t.repartition.Partitions {
		return job, stream.Fatalf("%s has %d partitions, fewer than the %d owners of group %s; add partitions to it, or use a new --group or name",
			t.events.Name, t.events.Partitions, t.repartition.Partitions, c.Engine.Group)
	}
	settings := c.settings(t)
	r.settings.Store(settings)
	return newJob(t, settings), nil
}

func newJob(t topics, settings *window.Settings) engine.Job[window.Event] {
	return engine.Job[window.Event]{
		Topology: engine.Topology{
			Inputs:  []engine.Input{window.InputEvents: {Topic: t.events}, window.InputRepartition: {Topic: t.repartition, Shuffle: true}},
			Outputs: []kafka.Topic{t.summaries, t.setAside, t.repartition, t.retractions},
			Results: t.summaries, Unordered: true, Heartbeat: settings.Heartbeat(), AwaitsWriter: settings.Job() != nil && settings.Job().Final,
		},
		NewLogic: func(partition int32) stream.Logic[window.Event] { return window.New(settings, partition) },
	}
}

func (r *runner) ensureTopics(ctx context.Context) (t topics, err error) {
	c, cluster := &r.config, r.config.Engine.Kafka
	if t.events, err = r.ensureInput(ctx); err != nil {
		return t, err
	}
	// This topic's partitions are the owners. It never grows, so a key never changes its owner.
	repartition := kafka.TopicSpec{
		Name: shuffle.Topic(c.Engine.Group), Partitions: t.events.Partitions, Retention: c.Events.Retention, Settings: kafka.RoomForAnyRecord(),
	}
	if err := r.setAside.Prepare(ctx); err != nil {
		return t, err
	}
	own, err := cluster.EnsureTopics(ctx, c.Summaries, r.setAside.Spec, repartition, engine.RetractionsTopic(c.Engine.Group))
	if err == nil {
		t.summaries, t.setAside, t.repartition, t.retractions = own[0], own[1], own[2], own[3]
	}
	return t, err
}

// ensureInput takes a user's topic as it is. It comes first, so that a job which is refused creates nothing.
func (r *runner) ensureInput(ctx context.Context) (kafka.Topic, error) {
	c, cluster := &r.config, r.config.Engine.Kafka
	if c.Job == nil {
		return cluster.EnsureTopic(ctx, c.Events)
	}
	if err := cluster.Ping(ctx); err != nil {
		return kafka.Topic{}, err
	}
	if err := CheckShape(ctx, *c); err != nil {
		return kafka.Topic{}, err
	}
	topic, err := cluster.Describe(ctx, c.Events.Name)
	switch {
	case kafka.IsMissingTopic(err) && c.AwaitsInput:
		return cluster.AwaitTopic(ctx, c.Events.Name)
	case kafka.IsMissingTopic(err):
		c.Engine.Log.Info("creating an input that does not exist", "topic", c.Events.Name)
		return cluster.EnsureTopic(ctx, c.Events)
	case err != nil:
		return topic, err
	}
	return topic, c.checkCompaction(ctx)
}

func (c *Config) checkCompaction(ctx context.Context) error {
	limits, _ := c.Engine.Kafka.Limits(ctx, c.Events.Name) // a topic can be read without the right to read its settings
	if limits.Compacted && !c.Job.In.Compacted {
		return stream.Fatalf("job %s: %s is compacted, so its records are probably revisions of rows, and a summary would count each of them; "+
			"if each is an event, say so with in.compacted: true, and if a summary writes them, give that a window and emit: final", c.Job.Name, c.Events.Name)
	}
	return nil
}

// CheckShape refuses a declared job whose file has changed in a way that its state forbids. It looks
// at every task before any starts, since one that has counted nothing would take the change.
func CheckShape(ctx context.Context, c Config) error {
	inspector := c.Engine.Journals.Inspect(&c.Engine)
	for partition := int32(0); ; partition++ {
		saved, err := inspector.Sample(ctx, partition)
		if err != nil || saved.Logic == nil || saved.CheckFormat(window.Format()) != nil { // the engine refuses another format
			return err
		}
		if isSame, err := c.settings(topics{}).CheckShape(saved.Logic); isSame || err != nil {
			return err
		}
	}
}

// CloseWindows has a job with emit: final write every window that has ended, once it comes to the request.
func CloseWindows(ctx context.Context, c Config) error {
	t, err := c.describe(ctx)
	if err != nil {
		return err
	}
	producer, err := c.Engine.Kafka.NewProducer(ctx, "close", time.Minute, t.repartition.Name)
	if err != nil {
		return err
	}
	defer producer.Close()
	return producer.Write(c.settings(t).CloseCommands(time.Now()))
}

// started returns the settings, or says why the job cannot answer yet.
func (r *runner) started() (*window.Settings, error) {
	if _, err := r.engine.Tasks(); err != nil {
		return nil, err
	}
	return r.settings.Load(), nil
}

// whileScanning runs a query that reads a topic, in its turn.
func (r *runner) whileScanning(ctx context.Context, timeout time.Duration, scan func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if r.scanning.Acquire(ctx, 1) != nil {
		return api.Unavailable(errors.New("many lists are being read at once; try again shortly"))
	}
	defer r.scanning.Release(1)
	return scan(ctx)
}
