package kafka

import (
	"context"
	"errors"
	"fmt"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// Groups lists the consumer groups, with members or without.
func (c *Cluster) Groups(ctx context.Context) (names []string, _ error) {
	result, err := inTurn(ctx, c, func() (ck.ListConsumerGroupsResult, error) {
		return c.admin.ListConsumerGroups(ctx, ck.SetAdminRequestTimeout(adminTimeout))
	})
	if err = errors.Join(append(result.Errors, err)...); err != nil {
		return nil, fmt.Errorf("listing the consumer groups: %w", err)
	}
	for _, group := range result.Valid {
		names = append(names, group.GroupID)
	}
	return names, nil
}

// SetGroupOffsets commits for a group that has no members.
func (c *Cluster) SetGroupOffsets(ctx context.Context, group string, offsets ...GroupOffset) error {
	request := []ck.ConsumerGroupTopicPartitions{{Group: group, Partitions: topicPartitions(offsets)}}
	result, err := c.admin.AlterConsumerGroupOffsets(ctx, request, ck.SetAdminRequestTimeout(adminTimeout))
	for _, answer := range result.ConsumerGroupsTopicPartitions {
		for _, p := range answer.Partitions {
			err = errors.Join(err, p.Error)
		}
	}
	if err != nil {
		return fmt.Errorf("setting the offsets of group %s: %w", group, err)
	}
	return nil
}
