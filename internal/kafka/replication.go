package kafka

import (
	"context"
	"fmt"
	"strconv"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

const defaultReplication = 3

// replication is for a new topic. The brokers that are up now may not be all, and a topic keeps its replication
// permanently. So the cluster counts as at least as large as the replication that it wants for its own offsets.
func (c *Cluster) replication(ctx context.Context, brokers []ck.Node) (int, error) {
	if c.config.Replication > 0 {
		return c.config.Replication, nil
	}
	if len(brokers) >= defaultReplication || c.config.Solo {
		return min(defaultReplication, len(brokers)), nil
	}
	size, err := c.intendedSize(ctx, brokers)
	if err != nil {
		return 0, err
	}
	if wanted := min(defaultReplication, size); wanted > len(brokers) {
		return 0, fmt.Errorf("the cluster is set up for %d copies, and only %d of its brokers are up; "+
			"start the others, or give --replication %[2]d to keep fewer copies for good", wanted, len(brokers))
	}
	return len(brokers), nil
}

// intendedSize is zero if the cluster does not say.
func (c *Cluster) intendedSize(ctx context.Context, brokers []ck.Node) (int, error) {
	if len(brokers) == 0 {
		return defaultReplication, nil
	}
	settings, err := c.settings(ctx, ck.ConfigResource{Type: ck.ResourceBroker, Name: strconv.Itoa(brokers[0].ID)})
	if hasCode(err, ck.ErrClusterAuthorizationFailed) {
		return c.mostReplicas()
	} else if err != nil {
		return 0, fmt.Errorf("reading the settings of broker %d, to choose the replication; or give --replication: %w", brokers[0].ID, err)
	}
	size, _ := strconv.Atoi(settings["offsets.topic.replication.factor"])
	return size, nil
}

// mostReplicas relies on the topics that this user may see.
func (c *Cluster) mostReplicas() (most int, _ error) {
	metadata, err := c.admin.GetMetadata(nil, true, int(adminTimeout.Milliseconds()))
	if err != nil {
		return 0, fmt.Errorf("listing the topics, to choose the replication; or give --replication: %w", err)
	}
	for _, topic := range metadata.Topics {
		for _, partition := range topic.Partitions {
			most = max(most, len(partition.Replicas))
		}
	}
	return most, nil
}

// FewestReplicas returns the replication of a topic's least replicated partition.
func (c *Cluster) FewestReplicas(name string) (fewest int, err error) {
	metadata, err := c.admin.GetMetadata(&name, false, int(adminTimeout.Milliseconds()))
	if err != nil {
		return 0, fmt.Errorf("topic %s: %w", name, err)
	}
	for i, partition := range metadata.Topics[name].Partitions {
		if i == 0 || len(partition.Replicas) < fewest {
			fewest = len(partition.Replicas)
		}
	}
	return fewest, asError(metadata.Topics[name].Error)
}
