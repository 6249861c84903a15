package kafka

import (
	"context"
	"sync"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

const (
	// A silent partition's leader is asked this often, and has this long to answer.
	silenceInterval = 2 * time.Second
	// A client is stuck once the leader has told this many times running of records that have not come.
	stuckAfterAnswers = 5
)

// silence tells a partition that is idle from one that cannot be read, which to the client look alike.
// Without it, a task would go on with its other inputs, and a join would expire what waits for this one.
type silence struct {
	// doubted means that the partition may have records that have not arrived.
	doubted bool

	next int64
	// since is when the position last moved, or the last answer came.
	since        time.Time
	answersAhead int
	asking       bool
	ask          func()
	ends         chan int64
	close        func()
}

const unknownEnd = -1

// watchSilence calls wake when an answer has come. It calls it no more once closed.
func (c *Cluster) watchSilence(ctx context.Context, p ck.TopicPartition, wake func()) *silence {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	s := &silence{since: time.Now(), ends: make(chan int64, 1), close: func() { cancel(); running.Wait() }}
	s.ask = func() {
		if c.config.Solo { // its broker is there for as long as the process is
			return
		}
		running.Go(func() {
			defer wake()
			ctx, cancel := context.WithTimeout(ctx, silenceInterval)
			defer cancel()
			if ends, err := c.listOffsets(ctx, *p.Topic, []int32{p.Partition}, ck.LatestOffsetSpec, ck.IsolationLevelReadCommitted); err == nil {
				s.ends <- ends[p.Partition]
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
		s.answersAhead++
		if end <= next {
			s.answersAhead = 0
		}
	default:
	}
	switch {
	case next != s.next:
		s.doubted, s.answersAhead, s.next, s.since = false, 0, next, time.Now()
	case !s.asking && time.Since(s.since) >= silenceInterval:
		s.asking = true
		s.ask()
	}
}

func (s *silence) stuck() bool { return s.answersAhead >= stuckAfterAnswers }
