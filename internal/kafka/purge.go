package kafka

import (
	"context"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// PurgedTopic is for records that must stay until they are processed, however long their job is stopped, and no longer.
// The embedded broker's retention waits for its readers. On any other, the job calls Purge.
func (c *Cluster) PurgedTopic(name string, partitions int32) TopicSpec {
	spec := TopicSpec{Name: name, Partitions: partitions, Settings: RoomForAnyRecord()}
	spec.Settings["segment.bytes"] = "67108864" // the disk is freed a segment at a time
	if c.config.Solo {
		spec.Retention, spec.Settings = 10*time.Minute, RoomForAnyRecord()
	}
	return spec
}

// Purge deletes the records of a PurgedTopic's partition before a position.
func (c *Cluster) Purge(ctx context.Context, partition int32, processed stream.Position) error {
	if c.config.Solo {
		return nil
	}
	if err := c.CheckSame(ctx, Topic{Name: processed.Topic, ID: processed.TopicID}); err != nil {
		return err
	}
	return c.deleteBefore(ctx, stream.Extent{Topic: processed.Topic, Partition: partition}, processed.Offset)
}
