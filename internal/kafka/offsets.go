package kafka

import (
	"context"
	"fmt"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// Extent returns what one partition holds now.
func (c *Cluster) Extent(ctx context.Context, topic Topic, partition int32) (stream.Extent, error) {
	extents, err := c.ExtentsOf(ctx, topic, []int32{partition})
	if err != nil {
		return stream.Extent{}, err
	}
	return extents[0], nil
}

// Extents returns what each partition holds now, in order. Like Extent, it fails if the topic was created again.
func (c *Cluster) Extents(ctx context.Context, topic Topic) ([]stream.Extent, error) {
	return c.ExtentsOf(ctx, topic, topic.PartitionNumbers())
}

// PartitionNumbers lists the partitions.
func (t Topic) PartitionNumbers() []int32 {
	numbers := make([]int32, t.Partitions)
	for i := range numbers {
		numbers[i] = int32(i)
	}
	return numbers
}

// ExtentsOf is Extents for some partitions.
func (c *Cluster) ExtentsOf(ctx context.Context, topic Topic, partitions []int32) ([]stream.Extent, error) {
	starts, err := c.listOffsets(ctx, topic.Name, partitions, ck.EarliestOffsetSpec, ck.IsolationLevelReadUncommitted)
	if err != nil {
		return nil, err
	}
	// The high watermark: the stable offset lags behind a commit whose markers are still to be written.
	ends, err := c.Ends(ctx, topic.Name, partitions...)
	if err != nil {
		return nil, err
	}
	// Offsets are asked for by name. A new topic's, under the old one's id, would have its records read twice.
	if err := c.CheckSame(ctx, topic); err != nil {
		return nil, err
	}
	extents := make([]stream.Extent, len(partitions))
	for i, p := range partitions {
		extents[i] = stream.Extent{Topic: topic.Name, TopicID: topic.ID, Partition: p, Start: starts[p], End: ends[p]}
	}
	return extents, nil
}

// Ends returns the high watermarks of some partitions.
func (c *Cluster) Ends(ctx context.Context, topic string, partitions ...int32) (map[int32]int64, error) {
	return c.listOffsets(ctx, topic, partitions, ck.LatestOffsetSpec, ck.IsolationLevelReadUncommitted)
}

// StableEnds returns, by partition, the offset before which no transaction is open.
func (c *Cluster) StableEnds(ctx context.Context, topic Topic) (map[int32]int64, error) {
	return c.listOffsets(ctx, topic.Name, topic.PartitionNumbers(), ck.LatestOffsetSpec, ck.IsolationLevelReadCommitted)
}

func (c *Cluster) listOffsets(
	ctx context.Context, topic string, partitions []int32, spec ck.OffsetSpec, isolation ck.IsolationLevel,
) (map[int32]int64, error) {
	request := map[ck.TopicPartition]ck.OffsetSpec{}
	for _, p := range partitions {
		request[ck.TopicPartition{Topic: &topic, Partition: p}] = spec
	}
	offsets, err := askLeaders(ctx, c, topic, partitions, func() (map[int32]int64, error) {
		result, err := c.admin.ListOffsets(ctx, request, ck.SetAdminIsolationLevel(isolation), ck.SetAdminRequestTimeout(adminTimeout))
		if err != nil {
			return nil, err
		}
		return listedOffsets(result, len(partitions))
	})
	if err != nil {
		return nil, fmt.Errorf("reading the offsets of %s: %w", topic, err)
	}
	return offsets, nil
}

func listedOffsets(result ck.ListOffsetsResult, asked int) (map[int32]int64, error) {
	offsets := map[int32]int64{}
	for partition, info := range result.ResultInfos {
		if err := asError(info.Error); err != nil {
			return nil, err
		}
		if info.Offset == ck.OffsetInvalid { // how the client reports a request that failed
			return nil, fmt.Errorf("the leader of partition %d did not answer", partition.Partition)
		}
		offsets[partition.Partition] = int64(info.Offset)
	}
	if len(offsets) != asked {
		return nil, fmt.Errorf("%d of %d partitions answered", len(offsets), asked)
	}
	return offsets, nil
}
