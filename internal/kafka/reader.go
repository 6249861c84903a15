package kafka

import (
	"context"
	"errors"
	"fmt"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/rekap/rekap/internal/kafka/fetched"
	"github.com/rekap/rekap/internal/stream"
)

// The client passes transaction markers without ending a poll, so one that is behind does not wait long.
const behindPollMs, caughtUpPollMs = 20, 2000

var errStuck = errors.New("the client does not fetch")

// Read passes one partition's committed records to deliver, in order and in
// bounded batches, until deliver returns false or ctx ends. Empty batches tell of
// a position that moved over transaction markers, of having caught up, or of no longer knowing that.
//
// Each call has a client of its own, so a slow partition holds up no other and
// nothing needs pausing. The group is named for access control only.
func (c *Cluster) Read(ctx context.Context, group, topic string, partition int32, from int64, deliver func(stream.Batch) bool) error {
	r := reader{cluster: c, group: group, partition: ck.TopicPartition{Topic: &topic, Partition: partition}, next: from}
	r.identity = c.noteIdentity(ctx, topic, from)
	for {
		switch err := r.read(ctx, deliver); {
		case errors.Is(err, errStuck):
			c.config.Log.Warn("a partition has records that do not arrive, so its client is replaced", "topic", topic, "partition", partition)
			r.caughtUp = false
		case err != nil && ctx.Err() == nil:
			return fmt.Errorf("reading %s partition %d from offset %d: %w", topic, partition, r.next, err)
		default:
			return err
		}
	}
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
	cluster   *Cluster
	group     string
	partition ck.TopicPartition
	identity  *identity
	next      int64
	caughtUp  bool

	client *ck.Consumer
	queue  *fetched.Queue
}

// read goes on from the reader's position with a new client.
func (r *reader) read(ctx context.Context, deliver func(stream.Batch) bool) (err error) {
	// Behind an open transaction, only an empty fetch tells of having caught up. The embedded broker has none.
	fetchWaitMs := 250
	if r.cluster.config.Solo {
		fetchWaitMs = 1500
	}
	r.client, err = ck.NewConsumer(r.cluster.clientConfig("reader", consumerSettings(r.group), ck.ConfigMap{
		"enable.partition.eof":   true,
		"fetch.queue.backoff.ms": 5,
		"fetch.wait.max.ms":      fetchWaitMs,
		"fetch.error.backoff.ms": 100,
		// These bound a batch too.
		"max.partition.fetch.bytes":  128 << 10,
		"queued.max.messages.kbytes": 2 << 10,
		"queued.min.messages":        2500,
	}))
	if err != nil {
		return fmt.Errorf("creating a Kafka consumer: %w", err)
	}
	defer r.cluster.closeConsumer(r.client)
	r.queue = fetched.QueueOf(r.client, *r.partition.Topic, r.partition.Partition)
	silence := r.cluster.watchSilence(ctx, r.partition, r.queue.Interrupt)
	defer silence.close()

	r.partition.Offset = ck.Offset(r.next)
	if err := r.client.Assign([]ck.TopicPartition{r.partition}); err != nil {
		return err
	}
	for ctx.Err() == nil {
		next, caughtUp, doubted := r.next, r.caughtUp, silence.doubted
		records, err := r.poll()
		if err != nil {
			return err
		}
		if err := r.identity.check(ctx, next, r.next); err != nil {
			return err
		}
		if silence.observe(r.next); silence.stuck() {
			return errStuck
		}
		changed := r.next != next || r.caughtUp != caughtUp || silence.doubted != doubted
		if changed && !deliver(stream.Batch{Records: records, Next: r.next, CaughtUp: r.caughtUp && !silence.doubted}) {
			return nil
		}
	}
	return ctx.Err()
}

// poll waits for one event, and then takes the records that are already fetched.
func (r *reader) poll() (records []stream.Record, _ error) {
	timeoutMs := behindPollMs
	if r.caughtUp {
		timeoutMs = caughtUpPollMs
	}
	first := r.client.Poll(timeoutMs)
	if message, ok := first.(*ck.Message); ok {
		if err := message.TopicPartition.Error; err != nil {
			return nil, err
		}
		records = append(records, toRecord(message))
	}
	records, notices := r.queue.Take(records)
	if len(records) > 0 {
		r.next, r.caughtUp = records[len(records)-1].Offset+1, false
	}
	for _, event := range append(notices, first) {
		switch event := event.(type) {
		case ck.PartitionEOF:
			if int64(event.Offset) >= r.next { // otherwise records have followed it
				r.next, r.caughtUp = int64(event.Offset), true
			}
		case ck.Error:
			if !isOutage(event) {
				return nil, event
			}
		}
	}
	r.skipMarkers()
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
