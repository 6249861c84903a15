package kafka

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

const (
	// Work that has not ended this long after its assignment did is left behind, and fenced like any zombie.
	// Otherwise it would keep its instance out of the group.
	revokeTimeout = 15 * time.Second
	// How long a member takes to notice that it should stop.
	memberPollMs = 100
)

// Assignment is the partitions that an instance owns in one generation of its group.
type Assignment struct {
	Partitions []int32
	// membership is captured with the assignment. The broker checks only the
	// generation, so a later one would let a former owner commit.
	membership *ck.ConsumerGroupMetadata
	// commit is the member's, or goes past the group where there is none to join.
	commit func([]GroupOffset) error
}

// CommitOffsets stores offsets outside any transaction, as a copy for Kafka's lag tools.
func (a Assignment) CommitOffsets(offsets ...GroupOffset) error {
	if a.commit == nil {
		return nil
	}
	return a.commit(offsets)
}

// Join shares a topic's partitions with the group's other instances, until ctx
// ends or work fails. It calls work for each assignment, even an empty one, ends
// work's context when the assignment is revoked, and waits a bounded time for it to return
// before the partitions move on. The membership fetches nothing itself.
func (c *Cluster) Join(ctx context.Context, group string, topic Topic, work func(context.Context, Assignment) error) error {
	if c.config.Solo {
		commit := func(offsets []GroupOffset) error {
			return c.SetGroupOffsets(context.WithoutCancel(ctx), group, offsets...)
		}
		return work(ctx, Assignment{Partitions: topic.PartitionNumbers(), commit: commit})
	}
	client, err := ck.NewConsumer(c.clientConfig("member", consumerSettings(group), ck.ConfigMap{
		"partition.assignment.strategy": "range",
		"session.timeout.ms":            int(c.config.SessionTimeout.Milliseconds()),
		"heartbeat.interval.ms":         500, // how soon the others learn that one has left
	}))
	if err != nil {
		return fmt.Errorf("creating a Kafka consumer: %w", err)
	}
	m := &member{log: c.config.Log.With("group", group), work: work, stop: func() {}}
	m.ctx, m.fail = context.WithCancelCause(ctx)
	defer m.fail(nil)

	if err := client.Subscribe(topic.Name, m.rebalance); err != nil {
		m.fail(err)
	}
	for m.ctx.Err() == nil {
		if err, ok := client.Poll(memberPollMs).(ck.Error); ok && !isOutage(err) {
			m.fail(explainGroupError(group, err))
		}
	}
	m.stop() // before leaving, so that the last commits are still accepted
	c.closeConsumer(client)
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(m.ctx)
}

func explainGroupError(group string, err ck.Error) error {
	if err.Code() == ck.ErrInconsistentGroupProtocol {
		return fmt.Errorf("group %s has members of another kind, such as Kafka Streams or Connect; stop them first: %w", group, err)
	}
	return fmt.Errorf("group %s: %w", group, err)
}

type member struct {
	log  *slog.Logger
	ctx  context.Context
	fail context.CancelCauseFunc
	work func(context.Context, Assignment) error
	// stop ends the running work and waits for it.
	stop func()
}

func (m *member) rebalance(client *ck.Consumer, event ck.Event) error {
	m.stop()
	assigned, ok := event.(ck.AssignedPartitions)
	if !ok {
		return client.Unassign()
	}
	// The client drops errors from this callback, so they go through fail.
	if err := client.Assign(nil); err != nil {
		m.fail(err)
	}
	membership, err := client.GetConsumerGroupMetadata()
	if err != nil {
		m.fail(err)
	}
	if m.ctx.Err() != nil {
		return nil
	}
	assignment := Assignment{membership: membership, commit: func(offsets []GroupOffset) error {
		_, err := client.CommitOffsets(topicPartitions(offsets))
		return err
	}}
	for _, p := range assigned.Partitions {
		assignment.Partitions = append(assignment.Partitions, p.Partition)
	}
	ctx, revoke := context.WithCancel(m.ctx)
	done := make(chan struct{})
	m.stop = sync.OnceFunc(func() {
		revoke()
		if _, inTime := endsWithin(revokeTimeout, func() { <-done }); !inTime {
			m.log.Warn("work on partitions that have moved does not end, and is left behind; it can no longer commit")
		}
	})
	go func() {
		defer close(done)
		if err := m.work(ctx, assignment); err != nil {
			m.fail(err)
		}
	}()
	return nil
}
