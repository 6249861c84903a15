package perekap

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/retry"
	"github.com/rekap/rekap/internal/runtime/stream"
)

// tail follows the end of the summary topic.
type tail struct {
	kafka *kafka.Cluster
	group string
	topic kafka.Topic
	stop  context.CancelFunc
	// published is guarded by mu, which is the hub's.
	mu        *sync.Mutex
	published progress
	// A read can be shared only among the watchers of one tail.
	settled *sharedReads[time.Time]
	pages   *sharedReads[latestPage]
}

// progress is how far updates have got.
type progress struct {
	// offsets are by partition of the summary topic. They are shared, and never changed in place.
	offsets []int64
	// Every event that was on Kafka at completeAt has its summary before those offsets. It is zero until that is known.
	completeAt time.Time
}

// newTail stands before any open transaction, whose records may yet be committed.
func newTail(ctx context.Context, cluster *kafka.Cluster, group, name string, mu *sync.Mutex) (*tail, error) {
	topic, err := cluster.Describe(ctx, name)
	if err != nil {
		return nil, err
	}
	ends, err := cluster.StableEnds(ctx, topic)
	if err != nil {
		return nil, err
	}
	t := &tail{kafka: cluster, group: group, topic: topic, mu: mu, published: progress{offsets: make([]int64, topic.Partitions)}}
	t.settled, t.pages = newSharedReads[time.Time](), newSharedReads[latestPage]()
	for partition, end := range ends {
		t.published.offsets[partition] = end
	}
	return t, nil
}

func (t *tail) start(h *hub) {
	var ctx context.Context
	ctx, t.stop = context.WithCancel(context.Background())
	readers, ctx := errgroup.WithContext(ctx)
	readers.Go(func() error { return t.kafka.AwaitChange(ctx, t.topic) })
	readers.Go(func() error { return t.trackCompleteness(ctx, h.catchUpJob) })
	for partition, from := range t.published.offsets {
		readers.Go(func() error {
			return t.kafka.Read(ctx, t.group, t.topic.Name, int32(partition), from, func(batch stream.Batch) bool {
				h.publish(t, int32(partition), h.readChanges(batch.Records), batch.Next)
				return true
			})
		})
	}
	go func() { h.dropAll(t, readers.Wait()) }()
}

// trackCompleteness passes over errors: the time then stands still, and status has the cause.
func (t *tail) trackCompleteness(ctx context.Context, catchUpJob func(context.Context) error) error {
	return retry.Poll(ctx, heartbeatInterval, 0, func() (bool, error) {
		began := time.Now()
		err := catchUpJob(ctx)
		if err == nil {
			_, err = t.catchUp(ctx)
		}
		if err == nil {
			t.mu.Lock()
			t.published.completeAt = began
			t.mu.Unlock()
		}
		return false, nil
	})
}

// catchUp waits until everything that the topic holds now has been published, and returns what that is.
func (t *tail) catchUp(ctx context.Context) ([]stream.Extent, error) {
	extents, err := t.kafka.Extents(ctx, t.topic)
	if err != nil {
		return nil, err
	}
	for _, extent := range extents {
		isPublished := func() (bool, error) {
			t.mu.Lock()
			defer t.mu.Unlock()
			return t.published.offsets[extent.Partition] >= extent.End, nil
		}
		if retry.Poll(ctx, 10*time.Millisecond, 0, isPublished) != nil {
			return nil, t.kafka.ExplainStall(ctx, t.group, extent, fmt.Errorf("%s cannot be read to its end yet; try again shortly", t.topic.Name))
		}
	}
	return extents, nil
}
