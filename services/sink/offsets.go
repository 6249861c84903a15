package sink

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/rekap/rekap/internal/connect"
	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// The members of an offset in the REST API.
const topicMember, partitionMember, offsetMember = "kafka_topic", "kafka_partition", "kafka_offset"

// eachTable visits the table of each of the connector's topics that exists. The table itself need not.
func (c *connector) eachTable(ctx context.Context, visit func(route, kafka.Topic, *table.Table) error) error {
	topics, err := c.topics(ctx)
	if err != nil {
		return err
	}
	routes, _ := c.routesOf(topics) // the others have no table, and the connector's status says why
	return c.withDB(func(db *database.DB) error {
		for _, r := range routes {
			topic, err := c.Kafka.Describe(ctx, r.source.Topic)
			if kafka.IsMissingTopic(err) {
				continue
			} else if err != nil {
				return err
			}
			lenient := r
			lenient.spec.MustExist = r.spec.MustExist && r.spec.IsPreset()
			t, err := c.newCopier(lenient, db).ensureTable(ctx)
			if err == nil {
				err = visit(r, topic, t)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *connector) offsets(ctx context.Context) (offsets []connect.Offset, err error) {
	add := func(r route, t *table.Table) error {
		progress, err := t.Progress(ctx, r.source)
		for _, partition := range slices.Sorted(maps.Keys(progress)) {
			if p := progress[partition]; !p.IsReset() {
				offsets = append(offsets, connect.Offset{
					Partition: map[string]any{topicMember: r.source.Topic, partitionMember: partition}, Offset: map[string]int64{offsetMember: p.Offset},
				})
			}
		}
		return err
	}
	if c.isOwn.Load() {
		t, err := c.own.readyTable(ctx)
		if err == nil {
			err = add(c.own.route, t)
		}
		if err != nil {
			return nil, err
		}
	}
	err = c.eachTable(ctx, func(r route, _ kafka.Topic, t *table.Table) error { return add(r, t) })
	return offsets, err
}

// setOffsets checks all the offsets before it changes one.
func (c *connector) setOffsets(ctx context.Context, offsets []connect.Offset) error {
	wanted := map[string]map[int32]stream.Position{}
	for _, offset := range offsets {
		extent, to, err := c.readOffset(ctx, offset)
		if err != nil {
			return err
		}
		if wanted[extent.Topic] == nil {
			wanted[extent.Topic] = map[int32]stream.Position{}
		}
		wanted[extent.Topic][extent.Partition] = to
	}
	return c.eachTable(ctx, func(r route, topic kafka.Topic, t *table.Table) error {
		positions := wanted[topic.Name]
		if offsets == nil {
			positions = map[int32]stream.Position{}
			for partition := range topic.Partitions {
				positions[partition] = stream.Position{}
			}
		}
		return t.SetOffsets(ctx, r.source, positions)
	})
}

// readOffset returns a zero position for a reset.
func (c *connector) readOffset(ctx context.Context, offset connect.Offset) (extent stream.Extent, to stream.Position, err error) {
	name, _ := offset.Partition[topicMember].(string)
	partition, notNumber := strconv.ParseUint(fmt.Sprint(offset.Partition[partitionMember]), 10, 31)
	next, hasOffset := offset.Offset[offsetMember]
	if !c.settings.Reads(name) || notNumber != nil || offset.Offset != nil && (!hasOffset || next < 0) {
		return extent, to, connect.BadRequestf("each partition needs a %s that the connector reads and a %s, and its offset is null or has a %s", topicMember, partitionMember, offsetMember)
	}
	topic, err := c.Kafka.Describe(ctx, name)
	if kafka.IsMissingTopic(err) || err == nil && int32(partition) >= topic.Partitions {
		return extent, to, connect.BadRequestf("there is no partition %d of %s", partition, name)
	} else if err != nil {
		return extent, to, err
	}
	if extent, err = c.Kafka.Extent(ctx, topic, int32(partition)); err != nil || !hasOffset {
		return extent, to, err
	}
	if next > extent.End {
		return extent, to, connect.BadRequestf("partition %d of %s ends at offset %d; give at most that", partition, name, extent.End)
	}
	return extent, stream.Position{TopicID: extent.TopicID, Offset: max(next, extent.Start)}, nil
}
