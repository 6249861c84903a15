package kafka

import (
	"context"
	"fmt"
	"sync"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

const (
	// A client that has read a group's offsets is kept this long for the next call.
	spareClientLife = 3 * time.Second
	// Each of these has threads of its own.
	maxOffsetsClients = 4
)

// GroupOffset is what a group has committed for a partition.
type GroupOffset struct {
	Topic     string
	Partition int32
	Offset    int64
	Metadata  string
}

// GroupOffsets returns a group's offsets for a topic, by partition. It fails
// while a transaction that carries some of them is still open.
func (c *Cluster) GroupOffsets(ctx context.Context, group, topic string, partitions ...int32) (map[int32]GroupOffset, error) {
	return c.groupOffsets(ctx, group, topic, partitions, true)
}

// CommittedOffsets is GroupOffsets without regard to open transactions.
func (c *Cluster) CommittedOffsets(ctx context.Context, group, topic string, partitions ...int32) (map[int32]GroupOffset, error) {
	return c.groupOffsets(ctx, group, topic, partitions, false)
}

func (c *Cluster) groupOffsets(ctx context.Context, group, topic string, partitions []int32, stable bool) (map[int32]GroupOffset, error) {
	var request []ck.TopicPartition
	for _, p := range partitions {
		request = append(request, ck.TopicPartition{Topic: &topic, Partition: p})
	}
	answer, err := c.fetchOffsets(ctx, offsetsQuestion{group, stable}, request)
	offsets := map[int32]GroupOffset{}
	if hasCode(err, ck.ErrGroupIDNotFound) {
		return offsets, nil
	}
	for _, p := range answer {
		if p.Error != nil {
			err = p.Error
		} else if p.Offset >= 0 {
			offset := GroupOffset{Topic: topic, Partition: p.Partition, Offset: int64(p.Offset)}
			if p.Metadata != nil {
				offset.Metadata = *p.Metadata
			}
			offsets[p.Partition] = offset
		}
	}
	if err != nil {
		return nil, fmt.Errorf("reading the offsets of group %s: %w", group, err)
	}
	return offsets, nil
}

// offsetsQuestion is what a consumer must be made for.
type offsetsQuestion struct {
	group  string
	stable bool
}

// fetchOffsets asks as a consumer does. The admin request crashes the process if the coordinator moves or its connection drops.
func (c *Cluster) fetchOffsets(ctx context.Context, question offsetsQuestion, request []ck.TopicPartition) ([]ck.TopicPartition, error) {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	if err := c.offsetsClients.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	type outcome struct {
		answer []ck.TopicPartition
		err    error
	}
	done := make(chan outcome, 1)
	go func() { // the call cannot be cancelled
		defer c.offsetsClients.Release(1)
		client, err := c.takeOffsetsClient(question)
		if err != nil {
			done <- outcome{err: err}
			return
		}
		deadline, _ := ctx.Deadline()
		answer, err := client.Committed(request, max(1, int(time.Until(deadline).Milliseconds())))
		if err == nil || hasCode(err, ck.ErrGroupIDNotFound) {
			c.spares.put(question, client, func() { c.closeConsumer(client) })
		} else {
			defer c.closeConsumer(client) // the client may have stopped looking for the coordinator
		}
		done <- outcome{answer, err}
	}()
	select {
	case result := <-done:
		return result.answer, result.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *Cluster) takeOffsetsClient(question offsetsQuestion) (*ck.Consumer, error) {
	if spare := c.spares.take(question); spare != nil {
		return spare, nil
	}
	settings := consumerSettings(question.group)
	if !question.stable {
		settings["isolation.level"] = "read_uncommitted"
	}
	consumer, err := ck.NewConsumer(c.clientConfig("offsets", settings))
	if err != nil {
		return nil, fmt.Errorf("creating a Kafka consumer: %w", err)
	}
	return consumer, nil
}

// spareClients holds at most one idle client for each question.
type spareClients struct {
	mu         sync.Mutex
	byQuestion map[offsetsQuestion]spareClient
}

type spareClient struct {
	*ck.Consumer
	expiry *time.Timer
	close  func()
}

func (s *spareClients) take(question offsetsQuestion) *ck.Consumer {
	s.mu.Lock()
	defer s.mu.Unlock()
	spare, ok := s.byQuestion[question]
	delete(s.byQuestion, question)
	if !ok || !spare.expiry.Stop() {
		return nil // the timer closes the client
	}
	return spare.Consumer
}

func (s *spareClients) put(question offsetsQuestion, client *ck.Consumer, closeClient func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byQuestion == nil {
		s.byQuestion = map[offsetsQuestion]spareClient{}
	}
	if replaced, ok := s.byQuestion[question]; ok && replaced.expiry.Stop() {
		go replaced.close()
	}
	s.byQuestion[question] = spareClient{client, time.AfterFunc(spareClientLife, closeClient), closeClient}
}

func (s *spareClients) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, spare := range s.byQuestion {
		if spare.expiry.Stop() {
			spare.close()
		}
	}
	clear(s.byQuestion)
}

func topicPartitions(offsets []GroupOffset) []ck.TopicPartition {
	partitions := make([]ck.TopicPartition, len(offsets))
	for i, o := range offsets {
		partitions[i] = ck.TopicPartition{Topic: &o.Topic, Partition: o.Partition, Offset: ck.Offset(o.Offset), Metadata: &o.Metadata}
	}
	return partitions
}
