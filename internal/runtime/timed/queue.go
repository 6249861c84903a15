package timed

import (
	"container/heap"
	"math"
	"slices"
)

// queue hands out records oldest first. Most come in order, and only the others pay for a heap.
type queue struct {
	inOrder []queued
	others  recordHeap
}

// queued repeats a record's time, so that most comparisons follow no pointer.
type queued struct {
	timeMs int64
	record *Record
}

func (a queued) before(b queued) bool {
	return a.timeMs < b.timeMs || a.timeMs == b.timeMs && a.record.compare(&b.record.Place) < 0
}

func (q *queue) push(record *Record) {
	next, last := queued{record.TimeMs, record}, len(q.inOrder)-1
	switch {
	case last < 0 || q.inOrder[last].before(next):
		q.inOrder = append(q.inOrder, next)
		return
	case last == 0 || q.inOrder[last-1].before(next): // the last may be far ahead, and would send all later ones to the heap
		next, q.inOrder[last] = q.inOrder[last], next
	}
	q.others = append(q.others, next)
	heap.Fix(&q.others, len(q.others)-1) // heap.Push and heap.Pop would allocate
}

func (q *queue) startsInOrder() bool {
	return len(q.inOrder) > 0 && (len(q.others) == 0 || q.inOrder[0].before(q.others[0]))
}

// first has no record, and the highest time, if the queue is empty.
func (q *queue) first() queued {
	switch {
	case q.startsInOrder():
		return q.inOrder[0]
	case len(q.others) > 0:
		return q.others[0]
	default:
		return queued{timeMs: math.MaxInt64}
	}
}

func (q *queue) pop() (first *Record) {
	if q.startsInOrder() {
		first, q.inOrder[0].record, q.inOrder = q.inOrder[0].record, nil, q.inOrder[1:]
		return first
	}
	first = q.others[0].record
	q.others.Swap(0, len(q.others)-1)
	q.others.Pop()
	heap.Fix(&q.others, 0)
	return first
}

type recordHeap []queued

func (h *recordHeap) Len() int           { return len(*h) }
func (h *recordHeap) Less(i, j int) bool { return (*h)[i].before((*h)[j]) }
func (h *recordHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *recordHeap) Push(x any)         { *h = append(*h, x.(queued)) }

func (h *recordHeap) Pop() any {
	*h = slices.Delete(*h, len(*h)-1, len(*h))
	return nil
}
