package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// Holding is whether a group's members have partitions of a topic.
type Holding int

// A member that has crashed keeps its partitions until its session times out.
const (
	NotHeld Holding = iota
	Held
	// Rebalancing means that the group has members, but no assignment to tell by.
	Rebalancing
)

// Holding describes a group.
func (c *Cluster) Holding(ctx context.Context, group, topic string) (Holding, error) {
	description, err := c.describeGroup(ctx, group)
	if err != nil || len(description.Members) == 0 {
		return NotHeld, err
	}
	if description.State != ck.ConsumerGroupStateStable {
		return Rebalancing, nil
	}
	for _, member := range description.Members {
		if slices.ContainsFunc(member.Assignment.TopicPartitions, func(p ck.TopicPartition) bool { return *p.Topic == topic }) {
			return Held, nil
		}
	}
	return NotHeld, nil
}

// describeGroup takes a group that does not exist for one without members. The client can crash the process if the
// coordinator's connection is down, so services must not ask this routinely, and nobody asks during an outage.
func (c *Cluster) describeGroup(ctx context.Context, group string) (ck.ConsumerGroupDescription, error) {
	if err := c.Ping(ctx); err != nil {
		return ck.ConsumerGroupDescription{}, err
	}
	result, err := c.admin.DescribeConsumerGroups(ctx, []string{group}, ck.SetAdminRequestTimeout(adminTimeout))
	if err == nil && len(result.ConsumerGroupDescriptions) != 1 {
		err = errors.New("the broker did not describe it")
	}
	if err == nil {
		err = asError(result.ConsumerGroupDescriptions[0].Error)
	}
	if hasCode(err, ck.ErrGroupIDNotFound) {
		return ck.ConsumerGroupDescription{}, nil
	} else if err != nil {
		return ck.ConsumerGroupDescription{}, fmt.Errorf("group %s: %w", group, err)
	}
	return result.ConsumerGroupDescriptions[0], nil
}
