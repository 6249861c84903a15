package task

import (
	"fmt"
	"time"

	"github.com/rekap/rekap/internal/runtime/shuffle"
	"github.com/rekap/rekap/internal/runtime/stream"
)

// So many arrivals are decoded and prefetched together.
const runLength = 1024

// arrivals is the task's partition of an ordered shuffle. It is the last source, and takes no part in the merge of the others.
type arrivals[T any] struct {
	*shuffle.Exchange
	input[T]
	run     []shuffle.Entry
	decoded []T
	// expectedAt is when the origins' ends were last known.
	expectedAt time.Time
	warned     bool
}

// openExchange takes the shuffle's source out of the merge.
func (t *Task[T]) openExchange(saved *shuffle.State, lostBlocks bool) (err error) {
	last := len(t.inputs) - 1
	a := &arrivals[T]{input: t.inputs[last], run: make([]shuffle.Entry, 0, runLength), decoded: make([]T, runLength)}
	t.inputs, t.arrivals = t.inputs[:last], a
	if a.Exchange, err = shuffle.Open(*t.Shuffle, t.Partition, t.stamp.Journal, saved, t.positions()); err == nil && lostBlocks {
		a.Forget()
	}
	return err
}

func (t *Task[T]) positions() shuffle.Offsets {
	positions := make(shuffle.Offsets, t.Shuffle.Input())
	for i := range t.inputs {
		place := &t.inputs[i].place
		positions[place.Input] = append(positions[place.Input], place.Offset)
	}
	return positions
}

// ExpectOrigins tells a task with an ordered shuffle where every partition of the other inputs ends. Call it before offering
// records from beyond the ends that it last gave, and from time to time while the task is idle.
func (t *Task[T]) ExpectOrigins(ends shuffle.Offsets) {
	t.arrivals.Expect(ends)
	t.arrivals.expectedAt = t.Now()
}

func (x *tx[T]) Forward(owner int32, r *stream.Record, clockMs int64) {
	t, in := x.task, x.stepping
	if t.arrivals != nil {
		t.arrivals.Send(owner, in.place.Input, r, in.queue[in.head].timeMs, clockMs)
		return
	}
	t.bundler.Add(owner, r, x.Emit)
}

// offerBundles queues a run of what a batch of an unordered shuffle carries, and keeps the rest for later.
func (t *Task[T]) offerBundles(in *input[T], batch stream.Batch) {
	in.unbundled = in.unbundled[:0]
	now, taken := t.Now(), 0
	for ; taken < len(batch.Records) && len(in.queue) < runLength; taken++ {
		r := &batch.Records[taken]
		if t.frontiers != nil && t.frontiers.IsOwn(r) {
			in.queue = append(in.queue, item[T]{record: r, isMark: true, offset: r.Offset, timeMs: stream.BeforeAll})
			continue
		}
		first, hasOrigin, done := len(in.unbundled), false, 0
		in.unbundled, hasOrigin = shuffle.Unbundle(in.unbundled, r)
		carried := in.unbundled[first:]
		if r.Offset == in.place.Offset {
			done = in.place.Done
		}
		for ; done < len(carried); done++ {
			in.queue = append(in.queue, item[T]{})
			it := &in.queue[len(in.queue)-1]
			if it.record, it.offset, it.done, it.partition = &carried[done], r.Offset, (done+1)%len(carried), -1; hasOrigin {
				it.partition = it.record.Partition
			}
			it.timeMs = t.logic.Decode(in.place.Input, it.record, now, &it.decoded)
		}
	}
	if in.rest = (stream.Batch{}); taken < len(batch.Records) {
		in.rest = stream.Batch{Records: batch.Records[taken:], Next: batch.Next, CaughtUp: batch.CaughtUp}
		in.next, in.atEnd = in.rest.Records[0].Offset, false
	}
}

// AwaitFrontier tells a task with a heartbeat where the partitions of the origin stand, once they are read up to their ends.
func (t *Task[T]) AwaitFrontier(ends map[int32]int64, at stream.Frontier) {
	t.frontiers.Await(ends, at)
}

// reachFrontier first waits for what the shuffle held at the start, which a restore may have put there behind no mark.
func (t *Task[T]) reachFrontier() {
	last := &t.inputs[len(t.inputs)-1]
	if t.shuffleRead = t.shuffleRead || len(t.inputs) == 1 || last.atEnd && last.empty(); t.shuffleRead {
		t.frontiers.Reach(t.inputs[0].place.Offset)
	}
}

// followOrigin moves the frontiers up to an item, and reports whether that is for the logic.
// The time by which such a job merges must be the record timestamp.
func (t *Task[T]) followOrigin(it *item[T], nowMs int64) bool {
	if it.isMark {
		t.frontiers.Receive(it.record)
	} else if it.timeMs <= nowMs+stream.MaxClockLeadMs {
		t.frontiers.Read(it.partition, min(it.timeMs, nowMs))
	}
	return !it.isMark
}

func (x *tx[T]) Frontier() stream.Frontier {
	if x.task.frontiers == nil {
		return stream.UnknownFrontier()
	}
	return x.task.frontiers.Lowest()
}

// mayStepOrigins is false while the task is as far ahead of the others as it may be.
func (t *Task[T]) mayStepOrigins() bool { return t.arrivals == nil || !t.arrivals.Full() }

func (t *Task[T]) offerBlocks(batch stream.Batch) {
	a := t.arrivals
	for i := range batch.Records {
		if !a.Receive(&batch.Records[i]) && !a.warned {
			a.warned = true
			t.Notify(fmt.Sprintf("offset %d of %s partition %d was not written by this job and is skipped; let nothing else write to that topic",
				batch.Records[i].Offset, a.place.Topic, t.Partition))
		}
	}
	if len(batch.Records) > 0 {
		t.offeredAt = t.Now()
	}
	a.next, a.atEnd = batch.Next, batch.CaughtUp
	t.moved = t.moved || a.Held(a.next) != a.place.Offset
}

func (t *Task[T]) stepArrivals(tx *tx[T]) {
	a, now := t.arrivals, t.Now()
	run := a.Take(a.run)
	if len(run) == 0 {
		return
	}
	defer clear(run) // lets go of the records
	t.cache.round++
	for i := range run {
		if e := &run[i]; !e.IsMark() {
			t.logic.Decode(e.Origin, &e.Record, now, &a.decoded[i])
			t.Arrived(&e.Record)
		}
	}
	follower, _ := t.logic.(stream.ClockFollower)
	for i, prefetched := 0, false; i < len(run); i++ {
		if t.cold && !prefetched {
			prefetched = true
			tx.prefetch(func() { t.prefetchArrivals(run, i) })
		}
		tx.arrival = &run[i]
		if follower != nil && run[i].ClockMs != shuffle.NoClock {
			follower.FollowClock(tx, run[i].ClockMs)
		}
		if !run[i].IsMark() {
			t.logic.Step(&a.decoded[i], tx)
		}
		tx.arrival, t.moved = nil, true
		if a.Done(&run[i]); t.commitIsFull() {
			stream.Abort(t.commit(tx.ctx))
		}
	}
}

func (t *Task[T]) prefetchArrivals(run []shuffle.Entry, from int) {
	for i := from; i < len(run); i++ {
		if !run[i].IsMark() {
			t.logic.Prefetch(&t.arrivals.decoded[i], &t.cache)
		}
	}
}

// Stepped returns how far the records of a task's source have had their effects. With an ordered
// shuffle, that is how far the slowest of their owners has got. The checkpoints are those of all tasks.
func Stepped(checkpoints []Checkpoint, number int, source Source) Place {
	place := checkpoints[number].Place(source)
	if checkpoints[number].Shuffle == nil {
		return place
	}
	for _, owner := range checkpoints {
		if owner.Shuffle == nil {
			place.Offset = 0
		} else {
			place.Offset = min(place.Offset, owner.Shuffle.Stepped(source.Input, source.Partition))
		}
	}
	return place
}
