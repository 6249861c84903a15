package advise

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/serde/timespan"
	"github.com/rekap/rekap/services/joiner/internal/diagnose"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// Advice is what a survey shows. It is also the JSON output.
type Advice struct {
	Join         string `json:"join"`
	LeftRecords  int64  `json:"left_records"`
	RightRecords int64  `json:"right_records"`
	// Pairs are the left records whose key is on the right too. With a sample, counts are scaled up.
	Pairs               int64       `json:"pairs"`
	P50Ms               int64       `json:"p50_ms"`
	P90Ms               int64       `json:"p90_ms"`
	P99Ms               int64       `json:"p99_ms"`
	MaxMs               int64       `json:"max_ms"`
	RecommendedWindowMs int64       `json:"recommended_window_ms"`
	Histogram           []Bar       `json:"histogram"`
	Candidates          []Candidate `json:"candidates"`
	Notes               []string    `json:"notes"`
}

// Bar is the gaps up to UpToMs that the bar before it does not have.
type Bar struct {
	UpToMs int64 `json:"up_to_ms"`
	Pairs  int64 `json:"pairs"`
}

// Candidate is what one window would do.
type Candidate struct {
	BeforeMs int64   `json:"before_ms"`
	AfterMs  int64   `json:"after_ms"`
	Pairs    int64   `json:"pairs"`
	Share    float64 `json:"share"`
	// The state is each side's rate times before + after + grace.
	StateRecords int64 `json:"state_records"`
	StateBytes   int64 `json:"state_bytes"`
	Current      bool  `json:"current"`
	Recommended  bool  `json:"recommended"`
}

// Window describes the candidate as a join's file would.
func (c Candidate) Window() string {
	return spec.Window{Before: milliseconds(c.BeforeMs), After: milliseconds(c.AfterMs)}.Describe()
}

// ladder is the windows that people choose.
var ladder = []time.Duration{
	time.Second, 5 * time.Second, 15 * time.Second, time.Minute, 5 * time.Minute, 15 * time.Minute,
	time.Hour, 6 * time.Hour, timespan.Day, 3 * timespan.Day, 7 * timespan.Day, 30 * timespan.Day,
}

// Advise ends the survey.
func (s *Survey) Advise(j *spec.Join) (*Advice, error) {
	p := s.pair()
	a := &Advice{Join: j.Name, LeftRecords: s.sides[spec.Left].records, RightRecords: s.sides[spec.Right].records, Notes: []string{}}
	unjoinable := s.unjoinable(j, p)
	if len(p.gapsMs) == 0 && len(unjoinable) > 0 {
		return nil, errors.New("there are no pairs to measure. " + strings.Join(unjoinable, " "))
	}
	if len(p.gapsMs) == 0 {
		return nil, fmt.Errorf("no key is on both %s (%d records) and %s (%d records), and %d records had no usable key or time; "+
			"check the topics, and how each side spells its keys", j.Inputs[spec.Left].Topic, a.LeftRecords, j.Inputs[spec.Right].Topic, a.RightRecords, s.unusable())
	}
	distances := make([]int64, len(p.gapsMs))
	for i, gap := range p.gapsMs {
		distances[i] = max(gap, -gap)
	}
	slices.Sort(distances)
	a.Pairs = s.scale(int64(len(distances)))
	a.P50Ms, a.P90Ms, a.P99Ms, a.MaxMs = quantile(distances, 0.5), quantile(distances, 0.9), quantile(distances, 0.99), quantile(distances, 1)
	recommended := diagnose.RecommendedWindow(milliseconds(a.P99Ms))
	a.RecommendedWindowMs = recommended.Milliseconds()
	a.Histogram = s.histogram(distances)

	windows := []spec.Window{j.Window, {Before: recommended, After: recommended, Grace: j.Grace}}
	for _, bar := range a.Histogram {
		windows = append(windows, spec.Window{Before: milliseconds(bar.UpToMs), After: milliseconds(bar.UpToMs), Grace: j.Grace})
	}
	slices.SortFunc(windows, func(v, w spec.Window) int {
		return cmp.Or(cmp.Compare(v.Retention(), w.Retention()), cmp.Compare(v.Before, w.Before))
	})
	for _, w := range slices.Compact(windows) {
		c := s.candidate(w, p.gapsMs)
		c.Current, c.Recommended = w == j.Window, w.Before == recommended && w.After == recommended
		a.Candidates = append(a.Candidates, c)
	}
	a.Notes = append(a.Notes, unjoinable...)
	s.addNotes(a, j, p)
	return a, nil
}

func milliseconds(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }

func quantile(sorted []int64, share float64) int64 {
	return sorted[int(math.Ceil(share*float64(len(sorted))))-1]
}

func (s *Survey) scale(sampled int64) int64 { return sampled << s.thinning }

func (s *Survey) unusable() int64 { return s.sides[spec.Left].unusable + s.sides[spec.Right].unusable }

// histogram runs from the first rung of the ladder that has any gaps to the last.
func (s *Survey) histogram(sorted []int64) (bars []Bar) {
	for _, rung := range append(slices.Clip(ladder), timespan.RoundUp(milliseconds(sorted[len(sorted)-1]))) {
		count, _ := slices.BinarySearch(sorted, rung.Milliseconds()+1)
		if count > 0 || len(bars) > 0 {
			bars = append(bars, Bar{UpToMs: rung.Milliseconds(), Pairs: s.scale(int64(count))})
		}
		sorted = sorted[count:]
		if len(sorted) == 0 {
			break
		}
	}
	return bars
}

func (s *Survey) candidate(w spec.Window, gapsMs []int64) Candidate {
	c := Candidate{BeforeMs: w.Before.Milliseconds(), AfterMs: w.After.Milliseconds()}
	for _, gap := range gapsMs {
		if -c.BeforeMs <= gap && gap <= c.AfterMs {
			c.Pairs++
		}
	}
	c.Share, c.Pairs = float64(c.Pairs)/float64(len(gapsMs)), s.scale(c.Pairs)
	for _, t := range s.sides {
		kept := min(1, float64(w.Retention().Milliseconds())/float64(max(1, t.lastMs-t.firstMs)))
		c.StateRecords += int64(math.Ceil(kept * float64(t.records)))
		c.StateBytes += int64(math.Ceil(kept * float64(t.bytes)))
	}
	return c
}

// unjoinable describes the records that no window can join.
func (s *Survey) unjoinable(j *spec.Join, p pairing) (notes []string) {
	for side, t := range s.sides {
		if t.invalid > 0 {
			notes = append(notes, fmt.Sprintf("%s on %s would be set aside. The first: %v.", diagnose.Count(t.invalid, "record"), j.Inputs[side].Topic, t.firstErr))
		}
	}
	if p.wrongClock > 0 {
		notes = append(notes, fmt.Sprintf("In %s, the times are over ten years apart. %s.", diagnose.Count(s.scale(p.wrongClock), "pair"), diagnose.WrongClockAdvice))
	}
	return notes
}

func (s *Survey) addNotes(a *Advice, j *spec.Join, p pairing) {
	note := func(applies bool, format string, args ...any) {
		if applies {
			a.Notes = append(a.Notes, fmt.Sprintf(format, args...))
		}
	}
	behind := make([]int64, len(s.sightings))
	for i, x := range s.sightings {
		if x.behindMs < diagnose.WrongClockMs { // no grace is meant to cover more
			behind[i] = x.behindMs
		}
	}
	slices.Sort(behind)
	disorder := timespan.RoundUp(milliseconds(quantile(behind, 0.99)))
	note(disorder > j.Grace, "The topics are out of order, and the shares above assume enough grace: grace: %s would cover 99%% of the records (it is %s).",
		timespan.Format(disorder), timespan.Format(j.Grace))
	note(p.apart > 0 && j.Copartitioned(), "%d pairs have their two records on different partitions, where no window joins them; set repartition: true.", s.scale(p.apart))
	note(p.alone > 0, "%d records on %s have no partner at any distance, and are not in the shares.", s.scale(p.alone), j.Inputs[spec.Left].Topic)
	note(s.unusable() > 0, "%d records were passed over: no key, no value, or a time in the future.", s.unusable())
	note(s.thinning > 0, "The figures come from one key in %d.", s.scale(1))
	note(s.crowded, "One key has more records than are kept in memory, so the figures come from the records read first.")
}
