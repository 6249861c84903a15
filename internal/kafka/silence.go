package kafka

import (
	"context"
	"sync"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// A silent partition's leader is asked this often, and has this long to answer.
const silenceInterval = 2 * time.Second

// silence tells a partition that is idle from one that cannot be read, which to the client look alike.
// Without it, a task would go on with its other inputs, and a join would expire what waits for this one.
type silence struct {
	// doubted means that the partition may have records that have not arrived.
	doubted bool

	next int64
	// since is when the position last moved, or the last answer came.
	since  time.Time
	asking bool
	ask    func()
	ends   chan int64
	close  func()
}

const unknownEnd = -1

func (c *Cluster) watchSilence(ctx context.Context, topic string, partition int32) *silence {
	ctx, cancel := context.WithCancel(ctx)
	var questions sync.WaitGroup
	s := &silence{since: time.Now(), ends: make(chan int64, 1), close: func() { cancel(); questions.Wait() }}
	s.ask = func() {
		questions.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, silenceInterval)
			defer cancel()
			if ends, err := c.listOffsets(ctx, topic, []int32{partition}, ck.LatestOffsetSpec, ck.IsolationLevelReadCommitted); err == nil {
				s.ends <- ends[partition]
			} else {
				s.ends <- unknownEnd
			}
		})
	}
	return s
}

// observe takes the reader's position after each poll, and never waits.
func (s *silence) observe(next int64) {
	select {
	case end := <-s.ends:
		s.doubted, s.asking, s.since = end == unknownEnd || end > next, false, time.Now()
	default:
	}
	switch {
	case next != s.next:
		s.doubted, s.next, s.since = false, next, time.Now()
	case !s.asking && time.Since(s.since) > silenceInterval:
		s.asking = true
		s.ask()
	}
}
