package task

import (
	"slices"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// input is the one batch of a source that the task is working on.
type input[T any] struct {
	place Place
	queue []item[T]
	// head is the next item to step; those before prefetched have had their Prefetch.
	head, prefetched int
	next             int64
	// atEnd is what the last batch said, and end an offset that the source is known to have reached.
	atEnd bool
	end   int64

	// These are for an unordered shuffle: the records in the queue, and the part of the batch that is not there yet.
	unbundled []stream.Record
	rest      stream.Batch
}

type item[T any] struct {
	decoded T
	record  *stream.Record
	timeMs  int64
	// offset is that of the record or of its bundle. Done is the Place's once it is stepped.
	offset int64
	done   int
	// partition is that of the record's origin, or -1 if it has none.
	partition int32
	// isMark means that the record is for the task's frontiers, and is not decoded.
	isMark bool
}

func (in *input[T]) empty() bool { return in.head == len(in.queue) }

func (in *input[T]) caughtUp() bool { return in.atEnd && in.next >= in.end }

func (in *input[T]) pop() {
	it := &in.queue[in.head]
	if in.place.Offset, in.place.Done, in.place.Unfinished = it.offset, it.done, false; it.done == 0 {
		in.place.Offset++
	}
	if in.head++; in.empty() {
		clear(in.queue) // lets go of the records
		clear(in.unbundled)
		in.place.Offset = in.next
	}
}

// Wants reports whether the task is ready for the next batch of a source.
func (t *Task[T]) Wants(source int) bool {
	if source == len(t.inputs) {
		return !t.arrivals.Ready()
	}
	return t.inputs[source].empty()
}

// Offer hands over the next batch of a source that the task Wants. It may change the batch.
func (t *Task[T]) Offer(source int, batch stream.Batch) {
	if source == len(t.inputs) {
		t.offerBlocks(batch)
		return
	}
	t.offer(&t.inputs[source], batch)
}

func (t *Task[T]) offer(in *input[T], batch stream.Batch) {
	in.queue, in.head, in.prefetched = in.queue[:0], 0, 0
	in.next, in.atEnd = batch.Next, batch.CaughtUp
	now := t.Now()
	if t.bundler != nil && in.place.Input == t.Shuffle.Input() {
		t.offerBundles(in, batch)
	} else {
		in.queue = slices.Grow(in.queue, len(batch.Records))[:len(batch.Records)]
		for i := range batch.Records {
			it, r := &in.queue[i], &batch.Records[i]
			it.record, it.offset, it.partition = r, r.Offset, r.Partition
			it.timeMs = t.logic.Decode(in.place.Input, r, now, &it.decoded)
		}
	}
	if !in.empty() {
		t.cache.round++
		t.offeredAt = now
	} else if in.place.Offset != in.next {
		in.place.Offset, in.place.Done, t.moved = in.next, 0, true
	}
}

// Expect says that a source has reached an offset. The task does not take it for caught up before it has read that far.
func (t *Task[T]) Expect(source int, end int64) { t.inputs[source].end = end }

// Idle reports whether all that the sources hold is processed and committed.
func (t *Task[T]) Idle() bool { return !t.behind() && !t.Runnable() && !t.uncommitted() }

// Runnable reports whether Advance has a record to work on.
func (t *Task[T]) Runnable() bool {
	return t.oldest() != nil || t.arrivals != nil && t.arrivals.Ready()
}

// oldest returns the input whose next record is the oldest; the first one wins a
// tie. It returns nil while an input has unread records that might be older.
func (t *Task[T]) oldest() *input[T] {
	if !t.mayStepOrigins() {
		return nil
	}
	var oldest *input[T]
	for i := range t.inputs {
		switch in := &t.inputs[i]; {
		case in.place.Unfinished && !in.empty():
			return in
		case in.empty() && !in.caughtUp():
			return nil
		case in.empty():
		case oldest == nil || in.queue[in.head].timeMs < oldest.queue[oldest.head].timeMs:
			oldest = in
		}
	}
	return oldest
}

// unfinished reports whether a crash has cut a record short that is still to be stepped again.
func (t *Task[T]) unfinished() bool {
	for i := range t.inputs {
		if t.inputs[i].place.Unfinished {
			return true
		}
	}
	return t.arrivals != nil && t.arrivals.State().Unfinished != nil
}

func (t *Task[T]) quiet() time.Duration {
	switch a := t.arrivals; {
	case t.behind() || t.Runnable(), a != nil && !a.Drained():
		return 0
	case a != nil: // since then, another task's origins may have had records that it has not sent
		return max(0, a.expectedAt.Sub(t.offeredAt))
	default:
		return t.Now().Sub(t.offeredAt)
	}
}

func (t *Task[T]) behind() bool {
	for i := range t.inputs {
		if !t.inputs[i].caughtUp() {
			return true
		}
	}
	return t.arrivals != nil && !t.arrivals.caughtUp()
}

// hasReadAll reports whether the merge has stepped all that its sources hold.
func (t *Task[T]) hasReadAll() bool {
	for i := range t.inputs {
		if in := &t.inputs[i]; !in.caughtUp() || !in.empty() {
			return false
		}
	}
	return true
}
