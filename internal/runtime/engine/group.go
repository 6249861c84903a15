package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/retry"
)

// ErrStarting is what Check returns, or wraps, while work is about to begin and nothing has failed.
var ErrStarting = errors.New("starting")

// Group keeps one worker running for each partition that this instance owns.
type Group struct {
	kafka *kafka.Cluster
	name  string
	log   *slog.Logger

	problem retry.Problem
	mu      sync.Mutex
	workers map[int32]*retry.Problem
}

// Plan is what a group works on until one of its topics changes.
type Plan struct {
	// Topics are watched for changes. The first one's partitions are shared out.
	Topics []kafka.Topic
	// Watchers run beside the workers until their context ends. An error from one ends the plan.
	Watchers []func(context.Context) error
	// Workers, if set, leaves the partitions from that number on without one.
	Workers int32
	// Assigned, if set, is called before the workers of each assignment start.
	Assigned func(partitions []int32)
	// Work runs until its context ends. After an error it is called again.
	Work func(context.Context, Lease) error
}

// Lease is the right to work on one partition.
type Lease struct {
	Partition  int32
	Assignment kafka.Assignment
	Log        *slog.Logger
	// Ready tells health that the worker has started. It leaves the error of an earlier attempt standing,
	// so that health does not flicker while each attempt starts well and then fails.
	Ready func()
	// Recovered clears that error too. A worker calls it once it has got past whatever may have failed.
	Recovered func()
}

// NewGroup returns a group that has not joined yet.
func NewGroup(cluster *kafka.Cluster, name string, log *slog.Logger) *Group {
	g := &Group{kafka: cluster, name: name, log: log}
	g.problem.Set(ErrStarting)
	return g
}

// Run works until ctx ends or something fails for good. It calls prepare, which
// creates what is missing, at the start and again whenever a topic has changed.
func (g *Group) Run(ctx context.Context, prepare func(context.Context) (Plan, error)) error {
	return retry.Loop(ctx, g.log, &g.problem, func(ctx context.Context) error {
		plan, err := prepare(ctx)
		if err != nil {
			return err
		}
		g.problem.Set(fmt.Errorf("%w: joining group %s", ErrStarting, g.name))
		session, ctx := errgroup.WithContext(ctx)
		session.Go(func() error { return g.kafka.AwaitChange(ctx, plan.Topics...) })
		for _, watch := range plan.Watchers {
			session.Go(func() error { return watch(ctx) })
		}
		session.Go(func() error {
			return g.kafka.Join(ctx, g.name, plan.Topics[0], func(ctx context.Context, a kafka.Assignment) error {
				return g.runWorkers(ctx, plan, a)
			})
		})
		return session.Wait()
	})
}

func (g *Group) runWorkers(ctx context.Context, plan Plan, assignment kafka.Assignment) error {
	if plan.Workers > 0 {
		assignment.Partitions = slices.DeleteFunc(assignment.Partitions, func(p int32) bool { return p >= plan.Workers })
	}
	if len(assignment.Partitions) == 0 {
		g.log.Info("standing by: other instances own every partition", "group", g.name)
	} else {
		g.log.Info("taking partitions", "group", g.name, "partitions", assignment.Partitions)
	}
	if plan.Assigned != nil {
		plan.Assigned(assignment.Partitions)
	}
	problems := map[int32]*retry.Problem{}
	workers, ctx := errgroup.WithContext(ctx)
	for _, partition := range assignment.Partitions {
		problem := new(retry.Problem)
		problem.Set(ErrStarting)
		problems[partition] = problem
		lease := Lease{
			Partition: partition, Assignment: assignment,
			Log:   g.log.With("partition", partition),
			Ready: func() { problem.Clear(ErrStarting) }, Recovered: func() { problem.Set(nil) },
		}
		workers.Go(func() error {
			return retry.Loop(ctx, lease.Log, problem, func(ctx context.Context) error { return plan.Work(ctx, lease) })
		})
	}
	g.setWorkers(problems)
	g.problem.Set(nil)
	<-ctx.Done()
	g.setWorkers(nil) // now, as the next assignment may come before a slow worker has ended
	return workers.Wait()
}

func (g *Group) setWorkers(workers map[int32]*retry.Problem) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.workers = workers
}

// Owned returns this instance's partitions.
func (g *Group) Owned() []int32 {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Sorted(maps.Keys(g.workers))
}

// Check returns nil if the instance is in the group and all its workers run. A failure goes before ErrStarting.
func (g *Group) Check(context.Context) (starting error) {
	if err := g.problem.Err(); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, partition := range slices.Sorted(maps.Keys(g.workers)) {
		switch err := g.workers[partition].Err(); {
		case err == nil:
		case !errors.Is(err, ErrStarting):
			return fmt.Errorf("partition %d: %w", partition, err)
		case starting == nil:
			starting = fmt.Errorf("partition %d: %w", partition, err)
		}
	}
	return starting
}
