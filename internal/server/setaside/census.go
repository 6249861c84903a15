package setaside

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const (
	// A count reads at most this many further offsets of a partition, the newest.
	maxCountedOffsets = 100_000
	countTimeout      = time.Second
)

// Exceptions gathers the records for which the usual advice of their reason would be wrong.
type Exceptions interface {
	// Add reports whether it took the record.
	Add(*rekapv1.SetAsideRecord) bool
	Describe() []string
}

// Held is what a set-aside topic holds, as far as it has been read.
type Held struct {
	// Exceptions are described in words.
	Exceptions []string

	usual, excepted counts
	whole           bool
}

// counts are by reason and topic of origin.
type counts map[[2]string]int64

func (c counts) add(record *rekapv1.SetAsideRecord) {
	const maxKinds = 1000 // another producer may write any header
	if kind := [2]string{record.GetReason(), record.GetOriginTopic()}; len(c) < maxKinds || c[kind] > 0 {
		c[kind]++
	}
}

func (c counts) sum(reason, origin string) (sum int64) {
	for kind, count := range c {
		if (reason == "" || reason == kind[0]) && (origin == "" || origin == kind[1]) {
			sum += count
		}
	}
	return sum
}

// Of returns how many of the records that a job has booked under a reason are neither cleared, retried nor exceptions.
// If that is not known, it returns them all.
func (h Held) Of(reason string, booked int64) int64 { return h.count(reason, "", booked) }

// From is Of for the records of one input topic, whatever their reason.
func (h Held) From(topic string, booked int64) int64 { return h.count("", topic, booked) }

// IsEmpty reports whether the topic is known to hold nothing that is not cleared.
func (h Held) IsEmpty() bool { return h.whole && len(h.usual)+len(h.excepted) == 0 }

func (h Held) count(reason, origin string, booked int64) int64 {
	if h.whole || h.excepted.sum(reason, origin) > 0 {
		return min(booked, h.usual.sum(reason, origin))
	}
	return booked
}

// census counts a topic's records, and reads only the new ones each time. The books
// cannot serve for warnings, because they still count what was cleared.
type census struct {
	last atomic.Pointer[Held]

	// turn guards the rest.
	turn chan struct{}
	// counted has, for each partition, the start that it had and the offset that the count has reached.
	counted         []stream.Extent
	usual, excepted counts
	exceptions      Exceptions
	retries         retries
	// reachedEnd means that the count has been up to date, and skipped that it has left records out.
	reachedEnd, skipped bool
}

// Held is for status, so it soon gives up on reading and returns what it knows.
func (t *Topic) Held(ctx context.Context) Held {
	ctx, cancel := context.WithTimeout(ctx, countTimeout)
	defer cancel()
	c := &t.census
	select {
	case c.turn <- struct{}{}:
		if t.count(ctx) == nil {
			c.reachedEnd = true
		}
		c.publish()
		<-c.turn
	case <-ctx.Done():
	}
	if held := c.last.Load(); held != nil {
		return *held
	}
	return Held{}
}

func (t *Topic) count(ctx context.Context) error {
	extents, err := t.Extents(ctx)
	if err != nil {
		return err
	}
	c := &t.census
	goesOn := func(was, is stream.Extent) bool {
		return was.TopicID == is.TopicID && was.Start == is.Start && was.End <= is.End
	}
	wasRetried, err := c.retries.refresh(ctx, t)
	if err != nil {
		return err
	}
	retried := c.retries.through(extents)
	if c.usual == nil || wasRetried || !slices.EqualFunc(c.counted, extents, goesOn) {
		c.restart(extents, t.NewExceptions)
	}
	for i, unread := range extents {
		unread.Start = max(c.counted[i].End, unread.End-maxCountedOffsets)
		c.skipped = c.skipped || unread.Start > c.counted[i].End
		err := t.kafka.Scan(ctx, t.Group, unread, func(batch stream.Batch) error {
			for j := range batch.Records {
				record := message(&batch.Records[j])
				through := retried[record.GetReason()]
				c.add(record, i < len(through) && batch.Records[j].Offset < through[i].End)
			}
			c.counted[i].End = batch.Next
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *census) restart(extents []stream.Extent, newExceptions func() Exceptions) {
	c.counted = slices.Clone(extents)
	for i := range c.counted {
		c.counted[i].End = c.counted[i].Start
	}
	c.usual, c.excepted, c.reachedEnd, c.skipped = counts{}, counts{}, false, false
	if newExceptions != nil {
		c.exceptions = newExceptions()
	}
}

// add counts an exception in any case, since a retry leaves those out.
func (c *census) add(record *rekapv1.SetAsideRecord, wasRetried bool) {
	if c.exceptions != nil && c.exceptions.Add(record) {
		c.excepted.add(record)
	} else if !wasRetried {
		c.usual.add(record)
	}
}

func (c *census) publish() {
	held := &Held{usual: maps.Clone(c.usual), excepted: maps.Clone(c.excepted), whole: c.reachedEnd && !c.skipped}
	if c.exceptions != nil {
		held.Exceptions = c.exceptions.Describe()
	}
	c.last.Store(held)
}
