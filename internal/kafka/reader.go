package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/rekap/rekap/internal/kafka/bulk"
	"github.com/rekap/rekap/internal/runtime/retry"
	"github.com/rekap/rekap/internal/runtime/stream"
)

const (
	// A reader looks at its position this often while nothing arrives.
	behindWait, caughtUpWait = 100 * time.Millisecond, 2 * time.Second
	// It shares a consumer again once it has passed fewer offsets than this within that time.
	calmOffsets, calmTime = 10_000, 10 * time.Second
)

var (
	errStuck = errors.New("the client does not fetch")
	errMoved = errors.New("another client suits the reader better")
)

// Read passes one partition's committed records to deliver, in order and in
// bounded batches, until deliver returns false or ctx ends. Empty batches report
// a position that moved over transaction markers, of having caught up, or of no longer knowing that.
//
// A slow call holds up no other. The group is named for access control only.
func (c *Cluster) Read(ctx context.Context, group, topic string, partition int32, from int64, deliver func(stream.Batch) bool) error {
	r := c.newReader(ctx, group, topic, partition, from)
	r.follows = true
	return r.run(ctx, deliver)
}

// ReadTo is Read up to a known end, such as a captured high watermark. The last batch may go beyond it.
func (c *Cluster) ReadTo(ctx context.Context, group string, extent stream.Extent, deliver func(stream.Batch) error) error {
	if extent.Start >= extent.End {
		return nil
	}
	var failure error
	err := c.newReader(ctx, group, extent.Topic, extent.Partition, extent.Start).run(ctx, func(batch stream.Batch) bool {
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

	// A reader that follows its partition shares a consumer unless it is busy, when it holds one of the cluster's ownConsumers.
	// Any other is in a hurry and soon done, and has its own.
	follows, busy bool
	calmFrom      int64
	calmSince     time.Time

	client *consumer
	queue  *bulk.Queue
	timer  *time.Timer
}

func (c *Cluster) newReader(ctx context.Context, group, topic string, partition int32, from int64) *reader {
	return &reader{
		cluster: c, group: group, partition: ck.TopicPartition{Topic: &topic, Partition: partition}, next: from,
		identity: c.noteIdentity(ctx, topic, from), fetch: fetchSize{bytes: leastFetchBytes}, timer: time.NewTimer(0),
	}
}

func (r *reader) run(ctx context.Context, deliver func(stream.Batch) bool) error {
	defer r.calmDown()
	for topic, partition := *r.partition.Topic, r.partition.Partition; ; {
		switch err := r.read(ctx, deliver); {
		case errors.Is(err, errMoved):
		case errors.Is(err, errStuck):
			r.cluster.config.Log.Warn("a partition has records that do not arrive, so its client is replaced", "topic", topic, "partition", partition)
			r.caughtUp = false
		case err != nil && ctx.Err() == nil:
			return fmt.Errorf("reading %s partition %d from offset %d: %w", topic, partition, r.next, err)
		default:
			return err
		}
	}
}

// read goes on from the reader's position with another client.
func (r *reader) read(ctx context.Context, deliver func(stream.Batch) bool) (err error) {
	if r.follows && !r.busy {
		r.client, err = r.cluster.sharedConsumer(r)
	} else {
		r.client, err = r.cluster.ownConsumer(r)
	}
	if err != nil {
		return err
	}
	defer func() { r.client.release(err != nil && !errors.Is(err, errMoved) && ctx.Err() == nil) }()
	if r.queue, err = bulk.QueueOf(r.client.Consumer, *r.partition.Topic, r.partition.Partition); err != nil {
		return err
	}
	defer r.queue.Close()
	r.partition.Offset = ck.Offset(r.next)
	if err := r.client.assign(r.partition); err != nil {
		return err
	}
	defer r.client.unassign(r.partition)
	return r.deliverAll(ctx, deliver)
}

func (r *reader) deliverAll(ctx context.Context, deliver func(stream.Batch) bool) error {
	silence := r.cluster.watchSilence(ctx, r.partition, r.queue.Raise)
	defer silence.close()
	for ctx.Err() == nil {
		next, caughtUp, doubted := r.next, r.caughtUp, silence.doubted
		records, err := r.poll(ctx)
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
		busy := r.fetch.observe(records, r.queue.Length(), r.caughtUp)
		if changed && !deliver(stream.Batch{Records: records, Next: r.next, CaughtUp: r.caughtUp && !silence.doubted}) {
			return nil
		}
		if r.reconsider(busy) {
			return errMoved
		}
	}
	return ctx.Err()
}

// reconsider reports whether the reader should move to another client.
func (r *reader) reconsider(busy bool) bool {
	if busy || r.next-r.calmFrom >= calmOffsets {
		r.calmFrom, r.calmSince = r.next, time.Now()
	}
	switch {
	case r.follows && !r.busy:
		r.busy = busy && r.cluster.ownConsumers.TryAcquire(1)
		return r.busy
	case r.busy && r.caughtUp && time.Since(r.calmSince) >= calmTime:
		r.calmDown()
		return true
	default:
		return r.fetch.bytes != r.client.fetchBytes
	}
}

func (r *reader) calmDown() {
	if r.busy {
		r.busy = false
		r.cluster.ownConsumers.Release(1)
	}
}

// poll waits for something to arrive, and then takes the records that are already fetched.
func (r *reader) poll(ctx context.Context) ([]stream.Record, error) {
	if r.queue.Length() == 0 {
		r.await(ctx)
	}
	if err := context.Cause(r.client.life); err != nil {
		return nil, err
	}
	if r.queue.Length() == 0 {
		r.compareWithEnd()
		return nil, nil
	}
	records, notices := r.queue.Take(nil, 1)
	if len(records) > 0 {
		var more []ck.Event
		records, more = r.queue.Take(records, r.fetch.runLength(&records[0]))
		r.next, notices = records[len(records)-1].Offset+1, append(notices, more...)
	}
	for _, event := range notices {
		switch event := event.(type) {
		case ck.PartitionEOF:
			r.next = max(r.next, int64(event.Offset)) // records may have followed it
		case ck.Error:
			if !isOutage(event) {
				return nil, event
			}
		}
	}
	if positions, err := r.client.Position([]ck.TopicPartition{r.partition}); err == nil { // it is past transaction markers too
		r.next = max(r.next, int64(positions[0].Offset))
	}
	r.compareWithEnd()
	return records, nil
}

func (r *reader) await(ctx context.Context) {
	if r.caughtUp {
		r.timer.Reset(time.Until(retry.Aligned(time.Now().Add(caughtUpWait))))
	} else {
		r.timer.Reset(behindWait)
	}
	select {
	case <-r.queue.Filled:
	case <-r.timer.C:
	case <-r.client.life.Done():
	case <-ctx.Done():
	}
}

// compareWithEnd takes the high watermark of the last fetch.
// The end-of-partition event cannot report having caught up: a busy partition never gives one, and it also
// comes where an open transaction begins, with committed records waiting behind that.
func (r *reader) compareWithEnd() {
	_, high, err := r.client.GetWatermarkOffsets(*r.partition.Topic, r.partition.Partition)
	r.caughtUp = err == nil && high >= 0 && r.next >= high
}
