package perekap

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/retry"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// tail follows the end of the summary topic.
type tail struct {
	kafka     *kafka.Cluster
	group     string
	topic     kafka.Topic
	positions []atomic.Int64
	stop      context.CancelFunc
	// A read can be shared only among the watchers of one tail.
	settled *sharedReads[time.Time]
	pages   *sharedReads[latestPage]
}

// newTail stands before any open transaction, whose records may yet be committed.
func newTail(ctx context.Context, cluster *kafka.Cluster, group, name string) (*tail, error) {
	topic, err := cluster.Describe(ctx, name)
	if err != nil {
		return nil, err
	}
	ends, err := cluster.StableEnds(ctx, topic)
	if err != nil {
		return nil, err
	}
	t := &tail{kafka: cluster, group: group, topic: topic, positions: make([]atomic.Int64, topic.Partitions)}
	t.settled, t.pages = newSharedReads[time.Time](), newSharedReads[latestPage]()
	for partition, end := range ends {
		t.positions[partition].Store(end)
	}
	return t, nil
}

func (t *tail) start(publish func(*tail, []*rekapv1.Summary), fail func(*tail, error)) {
	var ctx context.Context
	ctx, t.stop = context.WithCancel(context.Background())
	readers, ctx := errgroup.WithContext(ctx)
	readers.Go(func() error { return t.kafka.AwaitChange(ctx, t.topic) })
	for partition := range t.topic.Partitions {
		position := &t.positions[partition]
		readers.Go(func() error {
			return t.kafka.Read(ctx, t.group, t.topic.Name, partition, position.Load(), func(batch stream.Batch) bool {
				publish(t, readSummaries(batch.Records))
				position.Store(batch.Next)
				return true
			})
		})
	}
	go func() { fail(t, readers.Wait()) }()
}

// readSummaries skips what is not a summary. The sink sets that aside and reports it.
func readSummaries(records []stream.Record) []*rekapv1.Summary {
	summaries := make([]*rekapv1.Summary, 0, len(records))
	for i := range records {
		if summary, err := event.ParseSummary(records[i].Text()); err == nil {
			summaries = append(summaries, api.SummaryMessage(summary))
		}
	}
	return summaries
}

// catchUp waits until everything that the topic holds now has been published.
func (t *tail) catchUp(ctx context.Context) error {
	extents, err := t.kafka.Extents(ctx, t.topic)
	if err != nil {
		return err
	}
	for _, extent := range extents {
		published := func() (bool, error) { return t.positions[extent.Partition].Load() >= extent.End, nil }
		if retry.Poll(ctx, 5*time.Millisecond, 0, published) != nil {
			return t.kafka.ExplainStall(ctx, t.group, extent, fmt.Errorf("%s cannot be read to its end yet; try again shortly", t.topic.Name))
		}
	}
	return nil
}
