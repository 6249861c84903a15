package diagnose

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"time"
)

// LongestGapMs is a century. Longer gaps are wrong dates, and could overflow a time.Duration when doubled.
const LongestGapMs = 100 * 365 * 24 * 3600 * 1000

// Histogram counts durations in four buckets to each doubling. Each bucket knows
// its largest, so a quantile is a value that occurred and is never too small.
type Histogram []Bucket

// Bucket is the durations up to MaxMs that the bucket before it does not have.
type Bucket struct {
	MaxMs int64 `json:"max_ms"`
	Count int64 `json:"count"`
}

// bucketOf keeps a number's three highest bits.
func bucketOf(ms int64) int64 {
	shift := max(0, bits.Len64(uint64(ms))-3)
	return ms >> shift << shift
}

func (h *Histogram) add(ms, count int64) {
	ms = min(ms, LongestGapMs)
	i, found := slices.BinarySearchFunc(*h, bucketOf(ms), func(b Bucket, target int64) int { return cmp.Compare(bucketOf(b.MaxMs), target) })
	if !found {
		*h = slices.Insert(*h, i, Bucket{})
	}
	(*h)[i] = Bucket{MaxMs: max((*h)[i].MaxMs, ms), Count: (*h)[i].Count + count}
}

func (h *Histogram) merge(other Histogram) {
	for _, b := range other {
		h.add(b.MaxMs, b.Count)
	}
}

func (h *Histogram) halve() {
	for i := range *h {
		(*h)[i].Count /= 2
	}
	*h = slices.DeleteFunc(*h, func(b Bucket) bool { return b.Count == 0 })
}

// Total is how many durations there are.
func (h Histogram) Total() (total int64) {
	for _, b := range h {
		total += b.Count
	}
	return total
}

// Quantile returns a duration that at least the given share do not exceed.
func (h Histogram) Quantile(share float64) time.Duration {
	rank := int64(math.Ceil(share * float64(h.Total())))
	for _, b := range h {
		rank -= b.Count
		if rank <= 0 {
			return time.Duration(b.MaxMs) * time.Millisecond
		}
	}
	return 0
}
