// Package engine runs tasks on Kafka: it shares partitions out in a group, feeds
// each task, commits through transactions, and reads the state for queries.
package engine

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
)

// Config is where and how a job runs.
type Config struct {
	Kafka    *kafka.Cluster
	Journals Journals
	Stores   state.Stores
	// Group is the consumer group, and the prefix of the job's own topics.
	Group string
	// Store names the job's state within the group. Inspector.Sample can do without.
	Store          string
	CommitInterval time.Duration
	// CacheBytes is for each task.
	CacheBytes int
	// TakeOver lets the job start on an output topic that is another's.
	TakeOver bool
	// Incomplete marks the commits of a restore, on which the job must not start.
	Incomplete bool
	Log        *slog.Logger
}

// StoreName is the name under which Stores keeps the job's state.
func (c *Config) StoreName() string { return c.Group + ":" + c.Store }

// Dependencies are the servers that a job needs.
func (c *Config) Dependencies() []jobstatus.Check {
	checks := []jobstatus.Check{{Name: "kafka", Probe: c.Kafka.Ping}}
	if redis, ok := c.Stores.(*state.Redis); ok {
		checks = append(checks, jobstatus.Check{Name: "redis", Probe: redis.Ping})
	}
	return checks
}

// Job is logic together with its topics.
type Job[T any] struct {
	Topology
	NewLogic func(partition int32) stream.Logic[T]
	// Migrate, if set, is given each task that has opened, before its first record. It is for migrations that must read Kafka.
	Migrate func(context.Context, stream.Logic[T], *task.Task[T]) error
}

// Journals is a way to commit: Kafka transactions, or the embedded database.
type Journals interface {
	// Prepare creates whatever the tasks' journals need.
	Prepare(ctx context.Context, config *Config, topology Topology) (JournalSet, error)
	Inspect(config *Config) Inspector
	// Groups lists the jobs that have journals, in order.
	Groups(ctx context.Context, cluster *kafka.Cluster) ([]string, error)
	// StateID is that of the JournalSet, or "" if Prepare has yet to create the state.
	StateID(ctx context.Context, config *Config) (string, error)
}

// JournalSet is the journals of one job.
type JournalSet interface {
	// ID is what each journal's Claim returns.
	ID() string
	// StateID tells the job's state from any other, such as the empty one that follows its loss.
	StateID() string
	// Topics are those that hold the journals.
	Topics() []kafka.Topic
	Open(lease Lease) Journal
	// LastSequences returns, by partition, a commit at or after the last one whose outputs can be read.
	LastSequences(ctx context.Context) (map[int32]int64, error)
	// CommittedSequences returns, by partition, the last commit that is complete. It waits for none that is under way.
	CommittedSequences(ctx context.Context) (map[int32]int64, error)
}

// Journal is a task's journal, with the clients that it holds.
type Journal interface {
	task.Journal
	Close()
}

// Engine runs one job.
type Engine struct {
	*Group
	config Config
	layout atomic.Pointer[layout]
}

// layout is what queries need to know of the job, once its topics exist.
type layout struct {
	Topology
	journals JournalSet
	commits  *lastCommits
	format   stream.Format
	sampler  *sampler
}

// New returns an engine that Run will start.
func New(config Config) *Engine {
	return &Engine{Group: NewGroup(config.Kafka, config.Group, config.Log), config: config}
}

// Run works until ctx ends or something fails for good. It calls prepare, which
// creates the job's topics, at the start and whenever one of them has changed.
func Run[T any](ctx context.Context, e *Engine, prepare func(context.Context) (Job[T], error)) error {
	// It serves once, so that two jobs cannot keep taking a topic from each other.
	takeOver := e.config.TakeOver
	return e.Run(ctx, func(ctx context.Context) (Plan, error) {
		job, err := prepare(ctx)
		if err != nil {
			return Plan{}, err
		}
		// An instance without its Redis should not take partitions from those that have theirs.
		for _, dependency := range e.config.Dependencies() {
			if err := dependency.Probe(ctx); err != nil {
				return Plan{}, err
			}
		}
		if err := admit(ctx, &e.config, job, takeOver); err != nil {
			return Plan{}, err
		}
		journals, err := e.config.Journals.Prepare(ctx, &e.config, job.Topology)
		if err != nil {
			return Plan{}, err
		}
		results := newResults(&e.config, job.Topology, journals)
		if err := results.claim(ctx, takeOver); err != nil {
			return Plan{}, err
		}
		takeOver = false
		sampler, err := newSampler(ctx, &e.config, job.Topology)
		if err != nil {
			return Plan{}, err
		}
		commits := newLastCommits(journals)
		e.layout.Store(&layout{Topology: job.Topology, journals: journals, commits: commits, format: job.NewLogic(0).Format(), sampler: sampler})
		watchers := []func(context.Context) error{results.awaitLoss}
		if job.Owners > 0 {
			watchers = append(watchers, e.purgeShuffle)
		}
		if sampler != nil {
			watchers = append(watchers, sampler.run)
		}
		return Plan{
			Topics:   append(job.topics(), journals.Topics()...),
			Watchers: watchers,
			Workers:  job.Tasks(),
			Assigned: func(owned []int32) { e.releaseStores(job.Tasks(), owned) },
			Work: func(ctx context.Context, lease Lease) error {
				journal := commits.open(lease)
				defer journal.Close()
				return runTask(ctx, &e.config, job, journal, lease, sampler)
			},
		}, nil
	})
}

func (e *Engine) releaseStores(partitions int32, owned []int32) {
	for partition := range partitions {
		if !slices.Contains(owned, partition) {
			e.config.Stores.Release(e.config.StoreName(), partition)
		}
	}
}
