package kafka

import (
	"context"
	"errors"
	"fmt"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// Groups lists the consumer groups, with members or without.
func (c *Cluster) Groups(ctx context.Context) (names []string, _ error) {
	result, err := c.admin.ListConsumerGroups(ctx, ck.SetAdminRequestTimeout(adminTimeout))
	if err = errors.Join(append(result.Errors, err)...); err != nil {
		return nil, fmt.Errorf("listing the consumer groups: %w", err)
	}
	for _, group := range result.Valid {
		names = append(names, group.GroupID)
	}
	return names, nil
}
