package backup

import (
	"context"
	"fmt"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/stream"
)

// Records are handed on in batches of at most about this size.
const batchRecords, batchBytes = 5000, 4 << 20

// Records writes a section of the records that fill adds, without their places.
func (w *Writer) Records(name string, fill func(add func(*stream.Record) error) error) error {
	return w.Section(name, func(add func([]byte) error) error {
		return fill(func(r *stream.Record) error {
			entry := stream.PackInts(stream.PackBytes(stream.PackBytes(nil, r.Key), r.Value), r.TimeMs)
			for _, h := range r.Headers {
				if h.Key != stream.HeaderCommit { // in another data folder, it would pass for one of that folder's commits
					entry = stream.PackBytes(stream.PackString(entry, h.Key), h.Value)
				}
			}
			return add(entry)
		})
	})
}

// Topic writes a section of what one of the job's own topics holds, and nobody has cleared. It may be missing.
func (w *Writer) Topic(ctx context.Context, name string, config *engine.Config, topicName string) error {
	var extents []stream.Extent
	topic, err := config.Kafka.Describe(ctx, topicName)
	if err == nil {
		extents, err = config.Kafka.UnclearedExtents(ctx, topic)
	}
	if err != nil && !kafka.IsMissingTopic(err) {
		return err
	}
	return w.Records(name, func(add func(*stream.Record) error) error {
		return config.Kafka.ScanRecords(ctx, config.Group, extents, add)
	})
}

// Records visits those of a section, in batches.
func (r *Reader) Records(name string, visit func([]stream.Record) error) error {
	var batch []stream.Record
	size := 0
	err := r.Each(name, func(entry []byte) error {
		u := stream.Unpacker{Data: entry}
		record := stream.Record{Partition: stream.ByKey, Key: u.Bytes(), Value: u.Bytes(), TimeMs: u.Int()}
		for len(u.Data) > 0 {
			record.Headers = append(record.Headers, stream.Header{Key: string(u.Bytes()), Value: u.Bytes()})
		}
		if batch, size = append(batch, record), size+len(entry); u.Done() != nil || len(batch) < batchRecords && size < batchBytes {
			return u.Done()
		}
		full := batch
		batch, size = nil, 0
		return visit(full)
	})
	if err != nil || len(batch) == 0 {
		return err
	}
	return visit(batch)
}

// Produce appends the records of a section to a topic. Change, if set, is given each first.
func (r *Reader) Produce(ctx context.Context, name string, cluster *kafka.Cluster, topic string, change func(*stream.Record)) error {
	producer, err := cluster.NewProducer(ctx, "restore", time.Minute, topic)
	if err != nil {
		return err
	}
	defer producer.Close()
	return r.Records(name, func(records []stream.Record) error {
		for i := range records {
			if records[i].Topic = topic; change != nil {
				change(&records[i])
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		return producer.Write(records)
	})
}

// CheckEmpty refuses a topic that holds records. One that is missing is returned without partitions.
func CheckEmpty(ctx context.Context, cluster *kafka.Cluster, name string) (kafka.Topic, error) {
	topic, err := cluster.Describe(ctx, name)
	if kafka.IsMissingTopic(err) {
		return kafka.Topic{}, nil
	} else if err != nil {
		return topic, err
	}
	extents, err := cluster.Extents(ctx, topic)
	for _, extent := range extents {
		if extent.End > 0 {
			return topic, fmt.Errorf("topic %s has had records; %w", name, ErrNotEmpty)
		}
	}
	return topic, err
}
