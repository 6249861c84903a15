package kafka

import (
	"context"
	"fmt"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/rekap/rekap/internal/stream"
)

const (
	maxBatchRecords = 1024
	maxBatchBytes   = 1 << 20
	// How long a blocked read takes to notice that it should stop.
	pollTimeoutMs = 100
)

// Read passes one partition's committed records to deliver, in order and in
// bounded batches, until deliver returns false or ctx ends. Empty batches tell of
// a position that moved over transaction markers, of having caught up, or of no longer knowing that.
//
// Each call has a client of its own, so a slow partition holds up no other and
// nothing needs pausing. The group is named for access control only.
func (c *Cluster) Read(ctx context.Context, group, topic string, partition int32, from int64, deliver func(stream.Batch) bool) error {
	client, err := ck.NewConsumer(c.clientConfig("reader", consumerSettings(group), ck.ConfigMap{
		"enable.partition.eof":       true,
		"fetch.queue.backoff.ms":     5,
		"fetch.wait.max.ms":          250,
		"fetch.error.backoff.ms":     100,
		"max.partition.fetch.bytes":  256 << 10,
		"queued.max.messages.kbytes": 2 << 10,
		"queued.min.messages":        10_000,
	}))
	if err != nil {
		return fmt.Errorf("creating a Kafka consumer: %w", err)
	}
	defer client.Close()
	r := reader{client: client, partition: ck.TopicPartition{Topic: &topic, Partition: partition, Offset: ck.Offset(from)}, next: from}
	silence := c.watchSilence(ctx, topic, partition)
	defer silence.close()
	identity := c.noteIdentity(ctx, topic, from)
	err = client.Assign([]ck.TopicPartition{r.partition})
	for err == nil && ctx.Err() == nil {
		next, caughtUp, doubted := r.next, r.caughtUp, silence.doubted
		var records []stream.Record
		if records, err = r.poll(); err == nil {
			err = identity.check(ctx, next, r.next)
		}
		if silence.observe(r.next); err != nil || (r.next == next && r.caughtUp == caughtUp && silence.doubted == doubted) {
			continue
		}
		if !deliver(stream.Batch{Records: records, Next: r.next, CaughtUp: r.caughtUp && !silence.doubted}) {
			return nil
		}
	}
	if err != nil {
		return fmt.Errorf("reading %s partition %d from offset %d: %w", topic, partition, r.next, err)
	}
	return ctx.Err()
}

// ReadTo is Read up to a known end, such as a captured high watermark. The last batch may go beyond it.
func (c *Cluster) ReadTo(ctx context.Context, group string, extent stream.Extent, deliver func(stream.Batch) error) error {
	if extent.Start >= extent.End {
		return nil
	}
	var failure error
	err := c.Read(ctx, group, extent.Topic, extent.Partition, extent.Start, func(batch stream.Batch) bool {
		failure = deliver(batch)
		return failure == nil && batch.Next < extent.End
	})
	if failure != nil {
		return failure
	}
	return err
}

type reader struct {
	client    *ck.Consumer
	partition ck.TopicPartition
	next      int64
	caughtUp  bool
	// lastCount sizes the next batch.
	lastCount int
}

// poll waits briefly for one record, and then takes those that are already fetched.
func (r *reader) poll() (records []stream.Record, err error) {
	bytes := 0
	for timeoutMs := pollTimeoutMs; len(records) < maxBatchRecords && bytes < maxBatchBytes; timeoutMs = 0 {
		switch event := r.client.Poll(timeoutMs).(type) {
		case *ck.Message:
			if event.TopicPartition.Error != nil {
				return nil, event.TopicPartition.Error
			}
			if records == nil {
				records = make([]stream.Record, 0, r.lastCount)
			}
			records = append(records, toRecord(event))
			bytes += records[len(records)-1].Size()
			r.next, r.caughtUp, r.lastCount = int64(event.TopicPartition.Offset)+1, false, len(records)
		case ck.PartitionEOF:
			r.next, r.caughtUp = max(r.next, int64(event.Offset)), true
		case ck.Error:
			if !isOutage(event) {
				return nil, event
			}
		case nil:
			r.skipMarkers()
			return records, nil
		}
	}
	return records, nil
}

// skipMarkers uses only what the client already knows. The end-of-partition event
// is not enough: it takes an empty fetch, which a busy partition never gives.
func (r *reader) skipMarkers() {
	if positions, err := r.client.Position([]ck.TopicPartition{r.partition}); err == nil {
		r.next = max(r.next, int64(positions[0].Offset))
	}
	if _, high, err := r.client.GetWatermarkOffsets(*r.partition.Topic, r.partition.Partition); err == nil && high >= 0 && r.next >= high {
		r.caughtUp = true
	}
}

func toRecord(m *ck.Message) stream.Record {
	r := stream.Record{
		Topic: *m.TopicPartition.Topic, Partition: m.TopicPartition.Partition, Offset: int64(m.TopicPartition.Offset),
		TimeMs: -1, Key: m.Key, Value: m.Value,
	}
	if !m.Timestamp.IsZero() {
		r.TimeMs = m.Timestamp.UnixMilli()
	}
	if len(m.Headers) > 0 {
		r.Headers = make([]stream.Header, len(m.Headers))
		for i, h := range m.Headers {
			r.Headers[i] = stream.Header(h)
		}
	}
	return r
}
