package engine

import (
	"context"
	"sync"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
)

// How many batches of an input are read ahead while its worker is busy.
const readAhead = 4

// Feed reads partitions in the background.
type Feed struct {
	kafka   *kafka.Cluster
	group   string
	batches []chan stream.Batch
	arrived chan struct{}
	ctx     context.Context
	stop    context.CancelCauseFunc
	readers sync.WaitGroup
	timer   *time.Timer
}

// NewFeed reads nothing until Add is called. Close it when done.
func NewFeed(ctx context.Context, cluster *kafka.Cluster, group string) *Feed {
	f := &Feed{kafka: cluster, group: group, arrived: make(chan struct{}, 1), timer: time.NewTimer(0)}
	f.ctx, f.stop = context.WithCancelCause(ctx)
	return f
}

// Add starts reading a partition, as the feed's next input.
func (f *Feed) Add(topic string, partition int32, offset int64) {
	batches := make(chan stream.Batch, readAhead)
	f.batches = append(f.batches, batches)
	f.readers.Go(func() {
		f.stop(f.kafka.Read(f.ctx, f.group, topic, partition, offset, func(batch stream.Batch) bool { return f.push(batches, batch) }))
	})
}

func (f *Feed) push(batches chan<- stream.Batch, batch stream.Batch) bool {
	select {
	case batches <- batch:
	case <-f.ctx.Done():
		return false
	}
	select {
	case f.arrived <- struct{}{}:
	default:
	}
	return true
}

// Take returns an input's next batch if there is one.
func (f *Feed) Take(input int) (stream.Batch, bool) {
	select {
	case batch := <-f.batches[input]:
		return batch, true
	default:
		return stream.Batch{}, false
	}
}

// Wait returns when a batch may have arrived, at the deadline, or when the feed has stopped.
func (f *Feed) Wait(deadline time.Time) {
	f.timer.Reset(time.Until(deadline))
	select {
	case <-f.arrived:
	case <-f.timer.C:
	case <-f.ctx.Done():
	}
}

// Err says why the feed has stopped, or is nil.
func (f *Feed) Err() error { return context.Cause(f.ctx) }

// Close stops the readers and waits for them.
func (f *Feed) Close() {
	f.stop(nil)
	f.readers.Wait()
}
