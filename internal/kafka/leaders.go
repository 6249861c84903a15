package kafka

import (
	"context"
	"fmt"
	"slices"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

const (
	// The client forgets a topic's leaders after 15 minutes.
	leadersLife      = 5 * time.Minute
	maxTopicsLeaders = 4096
)

// knownLeaders is what the admin client has cached of a topic.
type knownLeaders struct {
	since      time.Time
	partitions int32
	leaderless []int32
}

func leadersOf(description ck.TopicDescription) knownLeaders {
	known := knownLeaders{since: time.Now(), partitions: int32(len(description.Partitions))}
	for _, p := range description.Partitions {
		if p.Leader == nil {
			known.leaderless = append(known.leaderless, int32(p.Partition))
		}
	}
	return known
}

func (k knownLeaders) check(partitions []int32) error {
	for _, p := range partitions {
		if p < 0 || p >= k.partitions || slices.Contains(k.leaderless, p) {
			return fmt.Errorf("partition %d has no leader", p)
		}
	}
	return nil
}

// askLeaders is for the admin calls that go to the leaders of partitions. If such a call has to look a leader up, and
// any metadata arrives just then, the client frees the request under it and the process crashes. So the lookup comes first.
func askLeaders[T any](ctx context.Context, c *Cluster, topic string, partitions []int32, call func() (T, error)) (T, error) {
	return inTurn(ctx, c, func() (answer T, err error) { // after the wait for a turn, so that what is known is not stale
		if err = c.findLeaders(ctx, topic, partitions); err != nil {
			return answer, err
		}
		if answer, err = call(); err != nil {
			c.leaders.Remove(topic) // as the client does
		}
		return answer, err
	})
}

func (c *Cluster) findLeaders(ctx context.Context, topic string, partitions []int32) error {
	if known, ok := c.leaders.Get(topic); ok && time.Since(known.since) < leadersLife && known.check(partitions) == nil {
		return nil
	}
	description, err := c.describeTopic(ctx, topic)
	if err != nil {
		return err
	}
	return leadersOf(description).check(partitions)
}
