package kafka

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/rekap/rekap/internal/runtime/stream"
)

const (
	// SetAsideSuffix follows a group's name in that of its set-aside topic.
	SetAsideSuffix = "-rekap-set-aside"
	// Release c387051 gave set-aside topics this retention, and no retention.bytes.
	releasedRetention = 30 * 24 * time.Hour
	// On the embedded broker, this group's offsets say how far each set-aside topic is cleared.
	clearedGroup = "rekap-cleared"
)

// SetAsideTopic holds the records that a group could not use. They may be the only copy, so no size limit of the broker applies.
func SetAsideTopic(group string, retention time.Duration) TopicSpec {
	settings := RoomForAnyRecord()
	settings["retention.bytes"] = "-1"
	return TopicSpec{Name: group + SetAsideSuffix, Partitions: 1, Retention: retention, Settings: settings}
}

// ExtendReleasedRetention gives a set-aside topic that still has the released default the spec's retention, if that is longer.
// It sets retention.bytes too, which marks the topic as migrated: 30 days that are set afterwards stay.
func (c *Cluster) ExtendReleasedRetention(ctx context.Context, spec TopicSpec) error {
	if spec.Retention > 0 && spec.Retention <= releasedRetention {
		return nil
	}
	resource := ck.ConfigResource{Type: ck.ResourceTopic, Name: spec.Name}
	described, err := c.admin.DescribeConfigs(ctx, []ck.ConfigResource{resource}, ck.SetAdminRequestTimeout(adminTimeout))
	if err == nil {
		err = asError(described[0].Error)
	}
	if err != nil {
		return explainDenial(err, "DescribeConfigs", spec.Name)
	}
	actual := described[0].Config
	if actual["retention.ms"].Value != strconv.FormatInt(releasedRetention.Milliseconds(), 10) || actual["retention.bytes"].Source == ck.ConfigSourceDynamicTopic {
		return nil
	}
	if err := c.alter(ctx, spec, "retention.ms", "retention.bytes"); err != nil {
		return err
	}
	c.config.Log.Info("a set-aside topic no longer deletes its records after 30 days", "topic", spec.Name, "retention.ms", spec.config()["retention.ms"])
	return nil
}

// StopCompaction gives a compacted topic the spec's policy. It sets the spec's retention too, because the topic's own would start to apply.
func (c *Cluster) StopCompaction(ctx context.Context, spec TopicSpec) error {
	if err := c.alter(ctx, spec, "cleanup.policy", "retention.ms", "retention.bytes"); err != nil {
		return err
	}
	c.config.Log.Warn("a set-aside topic was compacted, and may have lost all but the last record of each key; it now has cleanup.policy=delete", "topic", spec.Name)
	return nil
}

// alter gives some settings of a topic the values of its spec.
func (c *Cluster) alter(ctx context.Context, spec TopicSpec, names ...string) error {
	resource, wanted := ck.ConfigResource{Type: ck.ResourceTopic, Name: spec.Name}, spec.config()
	for _, name := range names {
		resource.Config = append(resource.Config, ck.ConfigEntry{Name: name, Value: wanted[name], IncrementalOperation: ck.AlterConfigOpTypeSet})
	}
	altered, err := c.admin.IncrementalAlterConfigs(ctx, []ck.ConfigResource{resource}, ck.SetAdminRequestTimeout(adminTimeout))
	if err == nil {
		err = asError(altered[0].Error)
	}
	return explainDenial(err, "AlterConfigs", spec.Name)
}

// EmbeddedSetAsideGroups lists the groups that have a set-aside topic on the embedded broker. On a shared
// cluster it lists none, since such topics may be another pipeline's.
func (c *Cluster) EmbeddedSetAsideGroups() (groups []string, _ error) {
	if !c.config.Solo {
		return nil, nil
	}
	metadata, err := c.admin.GetMetadata(nil, true, int(adminTimeout.Milliseconds()))
	if err != nil {
		return nil, fmt.Errorf("listing the topics: %w", err)
	}
	for name := range metadata.Topics {
		if group, ok := strings.CutSuffix(name, SetAsideSuffix); ok {
			groups = append(groups, group)
		}
	}
	return groups, nil
}

// ErrNotAllowed is wrapped by errors that only an operator can end, by an ACL or a topic's setting.
var ErrNotAllowed = errors.New("the broker does not allow it")

func explainDenial(err error, operation, topic string) error {
	if hasCode(err, ck.ErrTopicAuthorizationFailed) {
		return fmt.Errorf("%w: rekap's Kafka user lacks the ACL %s on topic %s", ErrNotAllowed, operation, topic)
	}
	if hasCode(err, ck.ErrPolicyViolation) {
		return fmt.Errorf("%w: %s on topic %s: %w", ErrNotAllowed, operation, topic, err)
	}
	return err
}

// clearedEnds caches the offsets of clearedGroup, by topic id and partition. Only this process changes them.
type clearedEnds struct {
	mu     sync.Mutex
	topics map[string]map[int32]int64
}

// UnclearedExtents is Extents, without what Clear has removed but the embedded broker still has.
func (c *Cluster) UnclearedExtents(ctx context.Context, topic Topic) ([]stream.Extent, error) {
	extents, err := c.Extents(ctx, topic)
	if err != nil || !c.config.Solo {
		return extents, err
	}
	c.cleared.mu.Lock()
	defer c.cleared.mu.Unlock()
	ends, err := c.loadClearedEnds(ctx, topic)
	for i, extent := range extents {
		if end := ends[extent.Partition]; end <= extent.End {
			extents[i].Start = max(extent.Start, end)
		}
	}
	return extents, err
}

// loadClearedEnds needs the cache's lock.
func (c *Cluster) loadClearedEnds(ctx context.Context, topic Topic) (map[int32]int64, error) {
	if ends, known := c.cleared.topics[topic.ID]; known {
		return ends, nil
	}
	offsets, err := c.GroupOffsets(ctx, clearedGroup, topic.Name, topic.PartitionNumbers()...)
	if err != nil {
		return nil, err
	}
	ends := map[int32]int64{}
	for partition, offset := range offsets {
		if offset.Metadata == topic.ID {
			ends[partition] = offset.Offset
		}
	}
	if c.cleared.topics == nil {
		c.cleared.topics = map[string]map[int32]int64{}
	}
	c.cleared.topics[topic.ID] = ends
	return ends, nil
}

// Clear removes the records before the end of one of the UnclearedExtents, which may have been cut short.
//
// The embedded broker forgets a partition's start in a crash, and starts an emptied partition again
// at offset 0. So there the end is first stored as a group's offset, and the last record stays.
func (c *Cluster) Clear(ctx context.Context, extent stream.Extent) error {
	if !c.config.Solo {
		return c.deleteBefore(ctx, extent, extent.End)
	}
	c.cleared.mu.Lock()
	defer c.cleared.mu.Unlock()
	ends := c.cleared.topics[extent.TopicID]
	if extent.End <= ends[extent.Partition] { // another call was quicker
		return nil
	}
	cleared := GroupOffset{Topic: extent.Topic, Partition: extent.Partition, Offset: extent.End, Metadata: extent.TopicID}
	if err := c.SetGroupOffsets(ctx, clearedGroup, cleared); err != nil {
		return err
	}
	if ends != nil {
		ends[extent.Partition] = extent.End
	}
	return c.deleteBefore(ctx, extent, extent.End-1)
}

func (c *Cluster) deleteBefore(ctx context.Context, extent stream.Extent, end int64) error {
	_, err := askLeaders(ctx, c, extent.Topic, []int32{extent.Partition}, func() (ck.DeleteRecordsResults, error) {
		deleted, err := c.admin.DeleteRecords(ctx, []ck.TopicPartition{{Topic: &extent.Topic, Partition: extent.Partition, Offset: ck.Offset(end)}},
			ck.SetAdminRequestTimeout(2*adminTimeout), ck.SetAdminOperationTimeout(adminTimeout))
		for _, result := range deleted.DeleteRecordsResults {
			err = errors.Join(err, result.TopicPartition.Error)
		}
		return deleted, err
	})
	return explainDenial(err, "Delete", extent.Topic)
}
