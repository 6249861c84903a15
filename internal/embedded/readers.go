package embedded

import (
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
)

// reader is a job or a sink, whether or not it is running, and how far it has got in one topic.
type reader struct {
	name string
	// positions are by partition. Several tasks may read the same.
	positions map[int32][]stream.Position
}

// needs returns the first offset of a partition that the reader has yet to process.
func (r reader) needs(extent stream.Extent) int64 {
	if len(r.positions[extent.Partition]) == 0 {
		return extent.Start
	}
	first := extent.End
	for _, p := range r.positions[extent.Partition] {
		if p.TopicID != extent.TopicID {
			return extent.Start
		}
		first = min(first, p.Offset)
	}
	return first
}

// readersOf returns the jobs that read a topic, and the unfinished commits that will look for their outputs in it.
func (o *Outbox) readersOf(ctx context.Context, topic kafka.Topic) (readers []reader, _ error) {
	note := func(name string, partition int32, position stream.Position) {
		if position.Topic != topic.Name {
			return
		}
		at := slices.IndexFunc(readers, func(r reader) bool { return r.name == name })
		if at < 0 {
			at, readers = len(readers), append(readers, reader{name, map[int32][]stream.Position{}})
		}
		readers[at].positions[partition] = append(readers[at].positions[partition], position)
	}
	err := o.db.View(ctx, func(tx *sql.Tx) error {
		const query = `SELECT store, pending, value FROM outbox LEFT JOIN state ON task = store || ':' || partition AND key = ?`
		return database.Each(ctx, tx, query, []any{[]byte(task.CheckpointKey)}, func(rows *sql.Rows) error {
			var store string
			var unfinished, saved []byte
			if err := rows.Scan(&store, &unfinished, &saved); err != nil {
				return err
			}
			checkpoint, err := task.DecodeCheckpoint(saved)
			for _, place := range checkpoint.Places {
				note(store, place.Partition, place.Position)
			}
			if err != nil || unfinished == nil {
				return err
			}
			p, err := decodePending(unfinished)
			for _, end := range p.ends {
				note("the last commit of "+store, end.partition, end.Position)
			}
			return err
		})
	})
	return readers, err
}

// sinksOf relies on the groups' offsets, which are never ahead of those in the sinks' databases.
func sinksOf(ctx context.Context, cluster *kafka.Cluster, topic kafka.Topic) (sinks []reader, _ error) {
	groups, err := cluster.Groups(ctx)
	for _, group := range groups {
		if !strings.HasPrefix(group, stream.SinkGroupPrefix) {
			continue
		}
		offsets, err := cluster.GroupOffsets(ctx, group, topic.Name, topic.PartitionNumbers()...)
		if err != nil {
			return nil, err
		}
		sink := reader{group, map[int32][]stream.Position{}}
		for partition, offset := range offsets {
			sink.positions[partition] = []stream.Position{{Topic: topic.Name, TopicID: topic.ID, Offset: offset.Offset}}
		}
		if len(offsets) > 0 {
			sinks = append(sinks, sink)
		}
	}
	return sinks, err
}

// furthestPositions returns, by partition, an offset that the topic has reached for certain.
func (o *Outbox) furthestPositions(ctx context.Context, topic kafka.Topic) map[int32]int64 {
	readers, _ := o.readersOf(ctx, topic) // a job says so itself if its state cannot be read
	furthest := map[int32]int64{}
	for _, r := range readers {
		for partition, positions := range r.positions {
			for _, p := range positions {
				if p.TopicID == topic.ID {
					furthest[partition] = max(furthest[partition], p.Offset)
				}
			}
		}
	}
	return furthest
}
