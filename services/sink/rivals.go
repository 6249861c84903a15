package sink

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// Sinks of one name share a consumer group, and so the partitions. If they write different
// tables, each gets only part of the rows. The metadata of the group's offsets tells them apart.

// ownOffset starts the metadata of the group's offsets that are copies of those in a database.
const ownOffset = "rekap"

func isOwn(offset kafka.GroupOffset) bool {
	word, _, _ := strings.Cut(offset.Metadata, " ")
	return word == ownOffset
}

// offsetMetadata stands for a table in its database.
func offsetMetadata(ctx context.Context, t *table.Table) (string, error) {
	identity, err := t.Identity(ctx)
	return fmt.Sprintf("%s %.8x", ownOffset, sha256.Sum256([]byte(identity))), err
}

// rivalTimeout outlasts the session of a sink that has crashed, and the time in which one that runs copies its offsets.
func (c *copier) rivalTimeout() time.Duration { return c.sessionTimeout + 2*verifyInterval }

// refuseRivals comes before joining the group. It fails while the topic is held by a sink that writes
// another table, and permanently once that has lasted longer than a crashed sink would stay in the group.
func (c *copier) refuseRivals(ctx context.Context, t *table.Table, topic kafka.Topic) error {
	holding, err := c.findRival(ctx, t, topic, true)
	switch {
	case err != nil:
		return err
	case holding == kafka.NotHeld:
		c.rivalSince = time.Time{}
		return nil
	case c.rivalSince.IsZero():
		c.rivalSince = time.Now()
	case holding == kafka.Held && time.Since(c.rivalSince) > c.rivalTimeout():
		return c.rivalError(t)
	}
	return fmt.Errorf("group %s has a member that writes %s to another table or database; waiting for its session to end, in case it has crashed",
		c.groupName(), topic.Name)
}

// watchRivals is for sinks that joined at the same moment, when neither could see the other.
func (c *copier) watchRivals(ctx context.Context, t *table.Table, topic kafka.Topic) error {
	for ticks, seen := time.Tick(c.rivalTimeout()), false; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		holding := kafka.NotHeld
		if len(c.group.Owned()) < int(topic.Partitions) {
			holding, _ = c.findRival(ctx, t, topic, false) // health reports an outage
		}
		if seen && holding == kafka.Held {
			return c.rivalError(t)
		}
		seen = holding == kafka.Held
	}
}

// findRival returns NotHeld unless the group's offsets are those of another table. They are if their metadata says so.
// With byOffset they also are if they are ahead of the table's, which a copy never is for long.
func (c *copier) findRival(ctx context.Context, t *table.Table, topic kafka.Topic, byOffset bool) (kafka.Holding, error) {
	offsets, err := c.kafka.GroupOffsets(ctx, c.groupName(), topic.Name, topic.PartitionNumbers()...)
	if err != nil {
		return kafka.NotHeld, err
	}
	progress, err := t.Progress(ctx, c.source)
	if err != nil {
		return kafka.NotHeld, err
	}
	metadata, err := offsetMetadata(ctx, t)
	if err != nil {
		return kafka.NotHeld, err
	}
	for partition, offset := range offsets {
		stored, isStored := progress[partition]
		namesOther := offset.Metadata != ownOffset && offset.Metadata != metadata
		isAhead := byOffset && (!isStored || offset.Offset > stored.Offset)
		if isOwn(offset) && (namesOther || isAhead) && !slices.Contains(c.group.Owned(), partition) {
			return c.kafka.Holding(ctx, c.groupName(), topic.Name)
		}
	}
	return kafka.NotHeld, nil
}

func (c *copier) rivalError(t *table.Table) error {
	return stream.Fatalf("another sink in group %s writes %s to a table other than %s of %s, and the two would each get part of the rows; "+
		"give this one a name of its own (--connector-name, or the connector's name), or stop the other",
		c.groupName(), c.source.Topic, t.Name(), c.db.Name)
}
