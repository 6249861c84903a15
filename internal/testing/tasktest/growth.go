package tasktest

import (
	"runtime"
	"slices"
	"testing"
)

// Load runs logic over input of a size.
type Load func(t testing.TB, size int) Cost

func (c Cost) each(total int64) float64 { return float64(total) / float64(c.Records) }

// ExpectLinear compares the changelog's bytes for each record at a size and at ten times that.
func (load Load) ExpectLinear(t *testing.T, size int) {
	t.Helper()
	small, large := load(t, size), load(t, 10*size)
	was, is := small.each(small.WrittenBytes), large.each(large.WrittenBytes)
	if t.Logf("changelog bytes for each record: %.1f at 1×, %.1f at 10×", was, is); is > 1.2*was {
		t.Error("the changelog grows faster than the input")
	}
}

// ReportGrowth reports the cost for each record at a size and at ten times that, and
// their ratio, which is 1 if cost is linear. Times are medians of b.N alternating rounds.
// With -short, the sizes are a hundredth.
func (load Load) ReportGrowth(b *testing.B, size int) {
	rounds := b.N
	if testing.Short() {
		size /= 100
	}
	var costs [2]Cost
	var times [2][]float64
	for range rounds {
		for i, scale := range []int{1, 10} {
			runtime.GC()
			costs[i] = load(b, scale*size)
			times[i] = append(times[i], costs[i].each(costs[i].Took.Nanoseconds()))
		}
	}
	for i, scale := range []string{"1x", "10x"} {
		slices.Sort(times[i])
		b.ReportMetric(times[i][rounds/2], "ns/record@"+scale)
		b.ReportMetric(costs[i].each(costs[i].WrittenBytes), "written-B/record@"+scale)
		b.ReportMetric(costs[i].each(costs[i].ReadBytes), "read-B/record@"+scale)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[1][rounds/2]/times[0][rounds/2], "time-ratio")
	b.ReportMetric(costs[1].each(costs[1].WrittenBytes)/costs[0].each(costs[0].WrittenBytes), "written-ratio")
}

// ExpectLevel compares the last of some footprints with the first, which must be past the warm-up.
func ExpectLevel(t *testing.T, footprints []Footprint) {
	t.Helper()
	t.Logf("bytes: %+v", footprints)
	first, last := footprints[0], footprints[len(footprints)-1]
	if first.Store == 0 || last.Store > first.Store*103/100 || last.Changelog > first.Changelog*103/100 || last.Heap > first.Heap*115/100 {
		t.Error("the footprint does not level off")
	}
}
