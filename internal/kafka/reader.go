package kafka

import (
	"context"
	"errors"
	"fmt"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/rekap/rekap/internal/kafka/fetched"
	"github.com/rekap/rekap/internal/runtime/stream"
)

// The client passes transaction markers without ending a poll, so one that is behind does not wait long.
const behindPollMs, caughtUpPollMs = 20, 2000

var (
	errStuck   = errors.New("the client does not fetch")
	errResized = errors.New("the client fetches too much or too little at a time")
)

// Read passes one partition's committed records to deliver, in order and in
// bounded batches, until deliver returns false or ctx ends. Empty batches report
// a position that moved over transaction markers, of having caught up, or of no longer knowing that.
//
// Each call has a client of its own, so a slow partition holds up no other and
// nothing needs pausing. The group is named for access control only.
func (c *Cluster) Read(ctx context.Context, group, topic string, partition int32, from int64, deliver func(stream.Batch) bool) error {
	r := reader{cluster: c, group: group, partition: ck.TopicPartition{Topic: &topic, Partition: partition}, next: from}
	r.fetch.bytes = leastFetchBytes
	r.identity = c.noteIdentity(ctx, topic, from)
	for {
		switch err := r.read(ctx, deliver); {
		case errors.Is(err, errResized):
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
	fetch     fetchSize

	client *ck.Consumer
	queue  *fetched.Queue
}

// read goes on from the reader's position with a new client.
func (r *reader) read(ctx context.Context, deliver func(stream.Batch) bool) (err error) {
	// Only an empty fetch reports a transaction that has opened. On the embedded broker they are rare.
	fetchWaitMs := 250
	if r.cluster.config.Solo {
		fetchWaitMs = 1500
	}
	r.client, err = ck.NewConsumer(r.cluster.clientConfig("reader", consumerSettings(r.group), ck.ConfigMap{
		"enable.partition.eof":       true,
		"fetch.queue.backoff.ms":     5,
		"fetch.wait.max.ms":          fetchWaitMs,
		"fetch.error.backoff.ms":     100,
		"max.partition.fetch.bytes":  r.fetch.bytes,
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
		resized := r.fetch.observe(records, r.queue.Length(), r.caughtUp)
		if changed && !deliver(stream.Batch{Records: records, Next: r.next, CaughtUp: r.caughtUp && !silence.doubted}) {
			return nil
		}
		if resized {
			return errResized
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
	first, most := r.client.Poll(timeoutMs), 1
	if message, ok := first.(*ck.Message); ok {
		if err := message.TopicPartition.Error; err != nil {
			return nil, err
		}
		records = append(records, toRecord(message))
		most = r.fetch.runLength(&records[0])
	}
	records, notices := r.queue.Take(records, most)
	if len(records) > 0 {
		r.next = records[len(records)-1].Offset + 1
	}
	for _, event := range append(notices, first) {
		switch event := event.(type) {
		case ck.PartitionEOF:
			r.next = max(r.next, int64(event.Offset)) // records may have followed it
		case ck.Error:
			if !isOutage(event) {
				return nil, event
			}
		}
	}
	r.locate()
	return records, nil
}

// locate moves past transaction markers, and compares the position with the high watermark of the last fetch.
// The end-of-partition event cannot report having caught up: a busy partition never gives one, and it also
// comes where an open transaction begins, with committed records waiting behind that.
func (r *reader) locate() {
	if positions, err := r.client.Position([]ck.TopicPartition{r.partition}); err == nil {
		r.next = max(r.next, int64(positions[0].Offset))
	}
	_, high, err := r.client.GetWatermarkOffsets(*r.partition.Topic, r.partition.Partition)
	r.caughtUp = err == nil && high >= 0 && r.next >= high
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
