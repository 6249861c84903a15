// Package joiner is the service that joins streams and tables, and says why
// records found no partner. It is for the rekap command; programs use pkg/client.
package joiner

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/server/setaside"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/joiner/internal/join"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// File is a join's file, in an environment.
type File = spec.File

// Config is the joiner's settings.
type Config struct {
	// Files each describe one join. There is at least one.
	Files []File
	// Engine lacks the group and the store, which each join has of its own.
	Engine engine.Config
	// Topics is how a join's missing topics are created. It has no name.
	Topics            kafka.TopicSpec
	SetAsideRetention time.Duration
	// Awaited are the topics that other jobs of this process create.
	Awaited []string
	// Isolated names the joins that may fail without stopping the others.
	Isolated []string
}

type service struct {
	rekapv1.UnimplementedJoinServiceServer
	// joins are sorted by name.
	joins      []*runner
	explaining *semaphore.Weighted
}

// runner runs one join.
type runner struct {
	*spec.Join
	config    Config
	engine    *engine.Engine
	setAside  *setaside.Topic
	isolation jobstatus.Isolation
	// settings are known once the topics exist.
	settings atomic.Pointer[join.Settings]
	limits   atomic.Pointer[outputLimits]
}

// New reads the files, and returns the service, ready to be run by a server.
func New(config Config) (server.Service, error) {
	s, checks, rules := &service{explaining: semaphore.NewWeighted(1)}, config.Engine.Dependencies(), map[string]string{}
	for _, file := range config.Files {
		j, err := file.Read()
		if err != nil {
			return server.Service{}, err
		}
		if s.find(j.Name) != nil {
			return server.Service{}, fmt.Errorf("%s: another join is already named %s; each needs a name of its own", file, j.Name)
		}
		r := newRunner(j, config)
		r.isolation.Enabled = slices.Contains(config.Isolated, j.Name)
		rules[j.Name] = strings.Trim(fmt.Sprintf("%+v", *j), "{}")
		s.joins, checks = append(s.joins, r), append(checks, jobstatus.Check{Name: "join " + j.Name, Probe: r.isolation.Probe(r.engine.Check)})
	}
	slices.SortFunc(s.joins, func(a, b *runner) int { return strings.Compare(a.Name, b.Name) })
	var inputs []jobstatus.Subscription
	for _, r := range s.joins {
		for _, input := range r.Inputs {
			inputs = append(inputs, jobstatus.Subscription{Group: r.Name, Topic: input.Topic})
		}
	}
	return server.Service{
		Name: "joiner", Group: s.joins[0].Name, Inputs: inputs, APIs: []server.API{{Description: &rekapv1.JoinService_ServiceDesc, Handler: s}},
		Run: s.run, Checks: checks, Report: s.report, Rules: rules,
	}, nil
}

func newRunner(j *spec.Join, config Config) *runner {
	config.Engine.Group, config.Engine.Store, config.Engine.Log = j.Name, "join", config.Engine.Log.With("join", j.Name)
	setAside := setaside.New(config.Engine.Kafka, setaside.Job{Group: j.Name, Retention: config.SetAsideRetention})
	return &runner{Join: j, config: config, engine: engine.New(config.Engine), setAside: setAside}
}

// SetAsideTopics implements setaside.Jobs.
func (s *service) SetAsideTopics() (topics []*setaside.Topic) {
	for _, r := range s.joins {
		topics = append(topics, r.setAside)
	}
	return topics
}

func (s *service) find(name string) *runner {
	if i := slices.IndexFunc(s.joins, func(r *runner) bool { return r.Name == name }); i >= 0 {
		return s.joins[i]
	}
	return nil
}

func (s *service) run(ctx context.Context) error {
	joins, ctx := errgroup.WithContext(ctx)
	for _, r := range s.joins {
		joins.Go(func() error {
			return r.isolation.Contain(ctx, r.config.Engine.Log, engine.Run(ctx, r.engine, r.prepare))
		})
		joins.Go(func() error { r.warnOfLosses(ctx); return nil })
		joins.Go(func() error { r.followLimits(ctx); return nil })
	}
	return joins.Wait()
}

func (r *runner) prepare(ctx context.Context) (job engine.Job[join.Entry], err error) {
	settings := &join.Settings{Join: r.Join, Limits: r.limitsOf, Schemas: r.config.Engine.Kafka.Schemas()}
	if job.Inputs, err = r.ensureInputs(ctx); err != nil {
		return job, err
	}
	if r.Repartition {
		if err := r.addShuffle(ctx, &job.Topology); err != nil {
			return job, err
		}
	}
	if err := r.checkPartitions(ctx, job.Topology); err != nil {
		return job, err
	}
	settings.Partitions, settings.Owners = job.Inputs[spec.Left].Partitions, job.Owners
	setAside, err := r.setAside.Ensure(ctx)
	if err != nil {
		return job, err
	}
	outputs, err := r.ensureOutputs(ctx, settings.Partitions)
	if err != nil {
		return job, err
	}
	job.Outputs, job.Results, settings.SetAsideTopic = slices.Concat(job.Outputs, []kafka.Topic{setAside}, outputs), outputs[0], setAside.Name
	if table := job.Inputs[spec.Right].Topic; r.Preload {
		// These are the high watermarks, since committed rows may lie behind an open transaction.
		if settings.PreloadEnds, err = r.config.Engine.Kafka.Ends(ctx, table.Name, table.PartitionNumbers()...); err != nil {
			return job, err
		}
	}
	r.settings.Store(settings)
	job.NewLogic = func(int32) stream.Logic[join.Entry] { return join.New(settings) }
	job.Migrate = func(ctx context.Context, logic stream.Logic[join.Entry], t *task.Task[join.Entry]) error {
		return r.migrate(ctx, job.Inputs, logic.(*join.Logic), t)
	}
	return job, nil
}

// ensureInputs creates a missing input with as many partitions as the other has.
func (r *runner) ensureInputs(ctx context.Context) ([]engine.Input, error) {
	cluster, template := r.config.Engine.Kafka, r.config.Topics
	template.Settings = kafka.RoomForAnyRecord() // the default is less than the largest value that a join takes
	inputs := make([]engine.Input, len(r.Inputs))
	for side, in := range r.Inputs {
		find, isAwaited := cluster.Describe, slices.Contains(r.config.Awaited, in.Topic)
		if isAwaited {
			find = cluster.AwaitTopic
		}
		topic, err := find(ctx, in.Topic)
		if err != nil && (isAwaited || !kafka.IsMissingTopic(err)) {
			return nil, err
		}
		inputs[side].Topic = topic
		if err == nil {
			template.Partitions = topic.Partitions
		}
	}
	for _, side := range spec.Sides {
		in, topicSpec := &inputs[side], template
		if in.Name == "" {
			topicSpec.Name = r.Inputs[side].Topic
			if r.IsTable(side) {
				topicSpec.Retention = 0 // a row stays until it is replaced
			}
			var err error
			if in.Topic, err = cluster.EnsureTopic(ctx, topicSpec); err != nil {
				return nil, err
			}
			r.config.Engine.Log.Info("created an input that did not exist", "topic", in.Name)
		}
		in.WinsTies = r.IsTable(side) && !r.IsTable(side.Other())
		in.Whole = r.Kind == spec.StreamGlobal && side == spec.Right
	}
	return inputs, nil
}
