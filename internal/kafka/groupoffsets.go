package kafka

import (
	"context"
	"fmt"
	"sync"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// A client that has read a group's offsets is kept this long for the next call.
const spareClientLife = 3 * time.Second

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
	request := ck.ConsumerGroupTopicPartitions{Group: group}
	for _, p := range partitions {
		request.Partitions = append(request.Partitions, ck.TopicPartition{Topic: &topic, Partition: p})
	}
	client, err := c.takeOffsetsClient(group)
	if err != nil {
		return nil, err
	}
	result, err := client.admin.ListConsumerGroupOffsets(ctx, []ck.ConsumerGroupTopicPartitions{request},
		ck.SetAdminRequireStableOffsets(stable), ck.SetAdminRequestTimeout(adminTimeout))
	if err == nil {
		c.spares.put(group, client)
	} else {
		client.close() // it may have stopped looking for the coordinator
	}
	offsets := map[int32]GroupOffset{}
	if hasCode(err, ck.ErrGroupIDNotFound) {
		return offsets, nil
	}
	for _, answer := range result.ConsumerGroupsTopicPartitions {
		for _, p := range answer.Partitions {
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
	}
	if err != nil {
		return nil, fmt.Errorf("reading the offsets of group %s: %w", group, err)
	}
	return offsets, nil
}

// offsetsClient is a consumer, because any other client crashes the process when it hears that the group's coordinator has moved.
type offsetsClient struct {
	admin *ck.AdminClient
	close func()
}

func (c *Cluster) takeOffsetsClient(group string) (*offsetsClient, error) {
	if spare := c.spares.take(group); spare != nil {
		return spare, nil
	}
	consumer, err := ck.NewConsumer(c.clientConfig("offsets", consumerSettings(group)))
	if err != nil {
		return nil, fmt.Errorf("creating a Kafka consumer: %w", err)
	}
	admin, err := ck.NewAdminClientFromConsumer(consumer)
	if err != nil {
		c.closeConsumer(consumer)
		return nil, err
	}
	return &offsetsClient{admin: admin, close: func() { admin.Close(); c.closeConsumer(consumer) }}, nil
}

// spareClients holds at most one idle client for each group.
type spareClients struct {
	mu      sync.Mutex
	byGroup map[string]spareClient
}

type spareClient struct {
	*offsetsClient
	expiry *time.Timer
}

func (s *spareClients) take(group string) *offsetsClient {
	s.mu.Lock()
	defer s.mu.Unlock()
	spare, ok := s.byGroup[group]
	delete(s.byGroup, group)
	if !ok || !spare.expiry.Stop() {
		return nil // its timer closes it
	}
	return spare.offsetsClient
}

func (s *spareClients) put(group string, client *offsetsClient) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byGroup == nil {
		s.byGroup = map[string]spareClient{}
	}
	s.byGroup[group] = spareClient{client, time.AfterFunc(spareClientLife, client.close)} // one that it replaces expires in its time
}

func (s *spareClients) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, spare := range s.byGroup {
		if spare.expiry.Stop() {
			spare.close()
		}
	}
	clear(s.byGroup)
}

func topicPartitions(offsets []GroupOffset) []ck.TopicPartition {
	partitions := make([]ck.TopicPartition, len(offsets))
	for i, o := range offsets {
		partitions[i] = ck.TopicPartition{Topic: &o.Topic, Partition: o.Partition, Offset: ck.Offset(o.Offset), Metadata: &o.Metadata}
	}
	return partitions
}
