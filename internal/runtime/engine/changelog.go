package engine

import (
	"context"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
)

// The group's offsets carry their commit's sequence number after this prefix.
const sequencePrefix = "rekap:"

// Changelog commits with Kafka transactions: outputs, changed state and the
// group's offsets together. The state goes to a compacted topic.
type Changelog struct{}

// Prepare implements Journals.
func (Changelog) Prepare(ctx context.Context, config *Config, topology Topology) (JournalSet, error) {
	settings := kafka.RoomForAnyRecord()
	settings["cleanup.policy"] = "compact"
	settings["delete.retention.ms"] = "86400000"
	// Only closed segments are compacted, and a rebuild reads all that is not.
	settings["segment.bytes"] = strconv.Itoa(64 << 20)
	spec := kafka.TopicSpec{Name: ChangelogTopic(config.Group), Partitions: topology.Tasks(), Settings: settings}

	topic, err := config.Kafka.EnsureTopic(ctx, spec)
	if err == nil && topic.Partitions < spec.Partitions {
		topic, err = config.Kafka.AddPartitions(ctx, topic, spec.Partitions)
	}
	if err != nil {
		return nil, err
	}
	actual, err := config.Kafka.TopicSettings(ctx, topic.Name)
	if err != nil {
		return nil, err
	}
	if policy := actual["cleanup.policy"]; policy != "compact" {
		return nil, stream.Fatalf("topic %s has cleanup.policy=%s, which would delete state; set it to compact", topic.Name, policy)
	}
	// If the setting is unreadable, zero makes every catch-up a rebuild, which is safe.
	tombstoneMs, _ := strconv.ParseInt(actual["delete.retention.ms"], 10, 64)
	return &changelogs{config: config, topic: topic, topology: topology, lead: topology.Lead(), tombstoneMs: tombstoneMs}, nil
}

// StateID implements Journals.
func (Changelog) StateID(ctx context.Context, config *Config) (string, error) {
	topic, err := config.Kafka.Describe(ctx, ChangelogTopic(config.Group))
	if kafka.IsMissingTopic(err) {
		return "", nil
	}
	return topic.ID, err
}

type changelogs struct {
	config      *Config
	topology    Topology
	topic, lead kafka.Topic
	tombstoneMs int64
}

func (c *changelogs) ID() string               { return c.topic.ID }
func (c *changelogs) StateID() string          { return c.topic.ID }
func (c *changelogs) Topics() []kafka.Topic    { return []kafka.Topic{c.topic} }
func (c *changelogs) Open(lease Lease) Journal { return &changelog{changelogs: c, lease: lease} }

func (c *changelogs) LastSequences(ctx context.Context) (map[int32]int64, error) {
	return sequencesOf(c.config.Kafka.GroupOffsets(ctx, c.config.Group, c.lead.Name, c.lead.PartitionNumbers()...))
}

func (c *changelogs) CommittedSequences(ctx context.Context) (map[int32]int64, error) {
	return sequencesOf(c.config.Kafka.CommittedOffsets(ctx, c.config.Group, c.lead.Name, c.lead.PartitionNumbers()...))
}

func sequencesOf(offsets map[int32]kafka.GroupOffset, err error) (map[int32]int64, error) {
	if err != nil {
		return nil, err
	}
	sequences := map[int32]int64{}
	for partition, offset := range offsets {
		if text, ok := strings.CutPrefix(offset.Metadata, sequencePrefix); ok {
			sequences[partition], _ = strconv.ParseInt(text, 10, 64)
		}
	}
	return sequences, nil
}

type changelog struct {
	*changelogs
	lease      Lease
	transactor *kafka.Transactor
	// end is where the next commit begins. The task is the only writer, and each commit adds its changes and
	// a marker. If a broker writes a marker twice this falls short, which only makes a replay begin earlier.
	end int64
}

func (c *changelog) Claim(ctx context.Context) (string, error) {
	id := fmt.Sprintf("%s-rekap-%d", c.config.Group, c.lease.Partition)
	var err error
	if c.transactor, err = c.config.Kafka.NewTransactor(ctx, id, c.lease.Assignment, append(kafka.Names(c.topology.Outputs...), c.topic.Name)...); err != nil {
		return "", err
	}
	// Writing to a changelog that was created again would leave it with part of the state.
	if err = c.config.Kafka.CheckSame(ctx, c.topic); err == nil {
		c.warnOfForeignOffset(ctx)
	}
	return c.topic.ID, err
}

func (c *changelog) warnOfForeignOffset(ctx context.Context) {
	offsets, _ := c.config.Kafka.GroupOffsets(ctx, c.config.Group, c.lead.Name, c.lease.Partition) // only advice depends on it
	if offset, ok := offsets[c.lease.Partition]; ok && !strings.HasPrefix(offset.Metadata, sequencePrefix) {
		c.lease.Log.Warn("the group's offset was set by something else and is ignored: reading goes on from the offset in the state, "+
			"or from the start if there is no state; to count summaries again, run `rekap replay --apply`, and to run a join again, give it a new name",
			"ignored", offset.Offset)
	}
}

func (c *changelog) Replay(ctx context.Context, from state.Stamp, apply func([]state.Change, int64) error) error {
	extent, err := c.config.Kafka.Extent(ctx, c.topic, c.lease.Partition)
	if err != nil {
		return err
	}
	c.end = extent.End
	return task.CompactedLog{
		Extent: extent, TombstoneLife: time.Duration(c.tombstoneMs) * time.Millisecond, Now: time.Now,
		ReadTo: func(extent stream.Extent, deliver func(stream.Batch) error) error {
			return c.config.Kafka.ReadTo(ctx, c.config.Group, extent, deliver)
		},
	}.Replay(from, apply)
}

func (c *changelog) Commit(_ context.Context, commit *task.Commit) (state.Stamp, error) {
	partition := c.lease.Partition
	var offsets []kafka.GroupOffset
	for _, place := range commit.Places {
		// The group has one offset for a partition, so the first task speaks for one that all read.
		if partition == 0 || !c.topology.Inputs[place.Input].Whole {
			offsets = append(offsets, kafka.GroupOffset{
				Topic: place.Topic, Partition: place.Partition, Offset: place.Offset,
				Metadata: sequencePrefix + strconv.FormatInt(commit.Sequence, 10),
			})
		}
	}
	if err := c.transactor.Commit(c.records(commit), offsets); err != nil {
		return state.Stamp{}, err
	}
	stamp := state.Stamp{Journal: c.topic.ID, Offset: c.end + int64(len(commit.Changes)), TimeMs: commit.TimeMs}
	c.end = stamp.Offset + 1
	return stamp, nil
}

// records yields the outputs and then the changes. A record lasts until the next.
func (c *changelog) records(commit *task.Commit) iter.Seq[stream.Record] {
	return func(yield func(stream.Record) bool) {
		for _, output := range commit.Outputs {
			if !yield(output) {
				return
			}
		}
		var key []byte
		for _, change := range commit.Changes {
			key = append(key[:0], change.Key...)
			if !yield(stream.Record{Topic: c.topic.Name, Partition: c.lease.Partition, Key: key, Value: change.Value}) {
				return
			}
		}
	}
}

func (c *changelog) Close() {
	if c.transactor != nil {
		c.transactor.Close()
	}
}
