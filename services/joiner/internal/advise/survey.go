// Package advise measures how far apart a join's partners are, and what each window would catch. It is pure.
package advise

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/rekap/rekap/services/joiner/internal/diagnose"
	"github.com/rekap/rekap/services/joiner/internal/join"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// Survey gathers both sides' records in bounded memory. When it is full it goes
// on with half of the keys, keeping each of those whole.
type Survey struct {
	capacity  int
	sightings []sighting
	// thinning is how often the keys were halved.
	thinning int
	// crowded means that one key alone fills the survey, which then takes no more.
	crowded bool

	sides [2]tally
	// newest is each partition's highest time so far.
	newest map[[2]int32]int64
}

type sighting struct {
	keyHash uint64
	timeMs  int64
	// behindMs is how far out of order the record was in its partition.
	behindMs  int64
	partition int32
	side      uint8
}

type tally struct {
	records, bytes, unusable int64
	firstMs, lastMs          int64
	// invalid would be set aside, the first of them for this error.
	invalid  int64
	firstErr error
}

// NewSurvey keeps at most capacity records, at 32 bytes each.
func NewSurvey(capacity int) *Survey {
	empty := tally{firstMs: math.MaxInt64, lastMs: math.MinInt64}
	return &Survey{capacity: capacity, sides: [2]tally{empty, empty}, newest: map[[2]int32]int64{}}
}

// Add takes each partition's records in order.
func (s *Survey) Add(e join.Entry) {
	t := &s.sides[e.Side]
	if e.Fault != nil {
		t.invalid, t.firstErr = t.invalid+1, cmp.Or(t.firstErr, e.Fault)
		return
	}
	if !e.Timed || e.Key == nil || e.Record.Value == nil {
		t.unusable++
		return
	}
	t.records, t.bytes = t.records+1, t.bytes+int64(len(e.Key)+len(e.Record.Value))
	t.firstMs, t.lastMs = min(t.firstMs, e.TimeMs), max(t.lastMs, e.TimeMs)
	source := [2]int32{int32(e.Side), e.Record.Partition}
	newest, seen := s.newest[source]
	if !seen || e.TimeMs > newest {
		newest, s.newest[source] = e.TimeMs, e.TimeMs
	}
	hash := xxh3.Hash(e.Key)
	for len(s.sightings) >= s.capacity && !s.crowded {
		s.thin()
	}
	if !s.crowded && bits.TrailingZeros64(hash) >= s.thinning {
		s.sightings = append(s.sightings, sighting{hash, e.TimeMs, newest - e.TimeMs, e.Record.Partition, uint8(e.Side)})
	}
}

func (s *Survey) thin() {
	goes := func(x sighting) bool { return bits.TrailingZeros64(x.keyHash) <= s.thinning }
	s.crowded = !slices.ContainsFunc(s.sightings, func(x sighting) bool { return !goes(x) })
	if !s.crowded {
		s.sightings = slices.DeleteFunc(s.sightings, goes)
		s.thinning++
	}
}

// pairing is each sampled left record with the nearest right record of its key.
type pairing struct {
	// gapsMs are the right's time minus the left's.
	gapsMs []int64
	// alone have no right record with their key; apart have theirs on another partition.
	alone, apart int64
	// wrongClock are too far from theirs for any window to be meant.
	wrongClock int64
}

func (s *Survey) pair() (p pairing) {
	slices.SortFunc(s.sightings, func(a, b sighting) int {
		return cmp.Or(cmp.Compare(a.keyHash, b.keyHash), cmp.Compare(a.side, b.side), cmp.Compare(a.timeMs, b.timeMs))
	})
	for rest := s.sightings; len(rest) > 0; {
		lefts, all := 0, 0
		for ; all < len(rest) && rest[all].keyHash == rest[0].keyHash; all++ {
			if spec.Side(rest[all].side) == spec.Left {
				lefts++
			}
		}
		for _, left := range rest[:lefts] {
			if lefts == all {
				p.alone++
				continue
			}
			right := nearest(rest[lefts:all], left.timeMs)
			gapMs := right.timeMs - left.timeMs
			if max(gapMs, -gapMs) >= diagnose.WrongClockMs {
				p.wrongClock++
				continue
			}
			p.gapsMs = append(p.gapsMs, gapMs)
			if right.partition != left.partition {
				p.apart++
			}
		}
		rest = rest[all:]
	}
	return p
}

func nearest(byTime []sighting, timeMs int64) sighting {
	i, _ := slices.BinarySearchFunc(byTime, timeMs, func(x sighting, t int64) int { return cmp.Compare(x.timeMs, t) })
	if i == len(byTime) || i > 0 && timeMs-byTime[i-1].timeMs < byTime[i].timeMs-timeMs {
		i--
	}
	return byTime[i]
}
