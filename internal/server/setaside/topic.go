// Package setaside keeps, lists, counts and clears the records that jobs could not use: their dead letters.
package setaside

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// Job is a summary, a join or a connector.
type Job struct {
	// Group is the job's consumer group. Requests may name the job by it, or by Alias.
	Group, Alias string
	// Default marks the job that is meant when a request names none.
	Default bool
	// Reasons are those that the job gives, if a request for another is to be refused.
	Reasons []string
	// Retention of zero keeps records until they are cleared.
	Retention time.Duration
	// DeadLetterTopic is a topic of the user's that takes the place of the job's own. It is listed, but never changed or cleared.
	DeadLetterTopic string
	// KeySchemas and ValueSchemas, if set, take the place of the cluster's registry.
	KeySchemas, ValueSchemas serde.Schemas
	// Retry, if set, has the job process its records again.
	Retry func(context.Context) (*rekapv1.RetrySetAsideResponse, error)
	// NewExceptions, if set, lets the job describe some records itself.
	NewExceptions func() Exceptions
}

// Jobs is implemented by the handler of a service that has some.
type Jobs interface{ SetAsideTopics() []*Topic }

// Topic is a job's set-aside topic. It needs no running task, and is safe for concurrent use.
type Topic struct {
	Job
	// Spec is how the topic is created.
	Spec  kafka.TopicSpec
	kafka *kafka.Cluster

	retention retentionCheck
	census    census
}

// New does not connect yet.
func New(cluster *kafka.Cluster, job Job) *Topic {
	t := &Topic{Job: job, Spec: kafka.SetAsideTopic(job.Group, job.Retention), kafka: cluster}
	if job.DeadLetterTopic != "" {
		t.Spec.Name = job.DeadLetterTopic
	}
	t.KeySchemas, t.ValueSchemas = cmp.Or(job.KeySchemas, cluster.Schemas()), cmp.Or(job.ValueSchemas, cluster.Schemas())
	t.census.turn = make(chan struct{}, 1)
	return t
}

// Ensure prepares the topic, and creates it if it is missing.
func (t *Topic) Ensure(ctx context.Context) (kafka.Topic, error) {
	if err := t.Prepare(ctx); err != nil {
		return kafka.Topic{}, err
	}
	return t.kafka.EnsureTopic(ctx, t.Spec)
}

// Prepare corrects the settings of a topic that exists, and refuses one that stays compacted.
func (t *Topic) Prepare(ctx context.Context) error {
	if err := t.kafka.Ping(ctx); err != nil { // a ping fails sooner than the other calls, and names the cause
		return err
	}
	if err := t.stopCompaction(ctx); err != nil {
		return err
	}
	t.checkRetention(ctx)
	return nil
}

// Command returns a `rekap set-aside` command for this job, in backquotes, for advice.
func (t *Topic) Command(arguments string) string {
	if !t.Default {
		arguments += " --name " + t.Group
	}
	return "`rekap set-aside " + arguments + "`"
}

// Advice says how to see the records, and how to end a warning about them.
func (t *Topic) Advice() string {
	advice := fmt.Sprintf("They are on %s; %s shows each with its cause", t.Spec.Name, t.Command("--records"))
	if t.Retry != nil {
		advice += ", " + t.Command("retry") + " writes them once that is repaired"
	}
	if t.DeadLetterTopic == "" {
		advice += ", and " + t.Command("clear") + " removes them"
	}
	return advice
}

// Extents returns what is not cleared, up to the high watermarks. A topic that is not created yet has none.
func (t *Topic) Extents(ctx context.Context) ([]stream.Extent, error) {
	topic, err := t.kafka.Describe(ctx, t.Spec.Name)
	if kafka.IsMissingTopic(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return t.kafka.UnclearedExtents(ctx, topic)
}
