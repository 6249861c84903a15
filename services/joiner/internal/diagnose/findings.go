package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde/timespan"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// Finding is one cause of loss.
type Finding struct {
	// Cause stays the same while the stats in Text change.
	Cause string
	Text  string
}

// RecommendedWindow is twice the 99th percentile of the gaps, and at least a second.
func RecommendedWindow(p99 time.Duration) time.Duration {
	return timespan.RoundUp(max(2*p99, time.Second))
}

// Findings explains late records, and whatever else a join loses in any large share, likeliest cause first.
func Findings(j *spec.Join, e *Evidence, setAsideTopic string) []Finding {
	findings := []Finding{
		{"partitioners", cmp.Or(partitioners(j, e), splitKeys(j, e))}, {"keyless", keyless(j, e)},
		{"wrong-clock", wrongClock(j, e)}, {"disorder", disorder(j, e, setAsideTopic)},
	}
	if j.Kind == spec.StreamStream {
		findings = append(findings, Finding{"window", window(j, e)})
	} else {
		findings = append(findings, Finding{"table-came-later", tableCameLater(j, e)})
	}
	findings = slices.DeleteFunc(findings, func(f Finding) bool { return f.Text == "" })
	if text := noPartners(j, e); text != "" && len(findings) == 0 {
		findings = []Finding{{"no-partners", text}}
	}
	if harmed := len(findings) > 0 || e.Sides[spec.Left].Premature+e.Sides[spec.Right].Premature > 0; harmed && e.Future.ReadAtMs > 0 {
		findings = slices.Insert(findings, 0, Finding{"future", future(j, e.Future)})
	}
	return findings
}

// isLarge is one in twenty.
func isLarge(part, whole int64) bool { return part > 0 && part*20 >= whole }

func span(d time.Duration) string { return timespan.Format(timespan.RoundUp(d)) }

// Span writes a duration as a setting that is at least as long.
func Span(ms int64) string { return span(time.Duration(min(ms, LongestGapMs)) * time.Millisecond) }

// Count writes a number with a noun whose plural ends in s.
func Count(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

const samePartitioner = "Give both producers the same partitioner, or set repartition: true under a new name"

func partitioners(j *spec.Join, e *Evidence) string {
	left, right := &e.Sides[spec.Left], &e.Sides[spec.Right]
	agree := left.NotMurmur2+right.NotMurmur2 == 0 || left.NotCRC32+right.NotCRC32 == 0
	known := func(s *SideEvidence) bool { return s.NotMurmur2 == 0 || s.NotCRC32 == 0 }
	// A few keys of some third partitioner can look like a known one's by chance.
	const convincing = 10
	if agree || min(left.Placed, right.Placed) == 0 || !known(left) && !known(right) || max(left.Placed, right.Placed) < convincing {
		return ""
	}
	name := func(s *SideEvidence) string {
		switch {
		case s.NotMurmur2 == 0:
			return "by murmur2, as Java's producer does"
		case s.NotCRC32 == 0:
			return "by CRC32, as librdkafka's producer does"
		default:
			return fmt.Sprintf("in some other way (%d of %d are not where murmur2 would put them)", s.NotMurmur2, s.Placed)
		}
	}
	return fmt.Sprintf("equal keys are on different partitions, where they never meet: %s is partitioned %s, and %s %s. %s",
		j.Inputs[spec.Left].Topic, name(left), j.Inputs[spec.Right].Topic, name(right), samePartitioner)
}

// splitKeys needs no known partitioner, and no more than one key.
func splitKeys(j *spec.Join, e *Evidence) string {
	common, split, example := compareKeys(e.Sides[spec.Left].Keys, e.Sides[spec.Right].Keys)
	if !isLarge(split, common) {
		return ""
	}
	left, right := example[spec.Left], example[spec.Right]
	return fmt.Sprintf("equal keys are on different partitions, where they never meet: %d of %d that were compared, "+
		"such as %q on partition %d of %s and partition %d of %s. %s",
		split, common, left.Start, left.Partition, j.Inputs[spec.Left].Topic, right.Partition, j.Inputs[spec.Right].Topic, samePartitioner)
}

func future(j *spec.Join, r FutureRecord) string {
	text := fmt.Sprintf("the record with key %q at offset %d of %s partition %d is dated %s, %s ahead of the wall clock when it was read. ",
		r.Key, r.Offset, j.Inputs[r.Side].Topic, r.Partition, time.UnixMilli(r.TimeMs).UTC().Format(time.RFC3339), Span(r.TimeMs-r.ReadAtMs))
	if r.TimeMs-r.ReadAtMs <= stream.MaxClockLeadMs {
		text += "Such a record ends the wait of those before it, and holds back those behind it until the other input is read. "
	}
	return text + "Correct its producer's clock or time zone"
}

func wrongClock(j *spec.Join, e *Evidence) string {
	if !isLarge(e.WrongClocks, e.Sides[spec.Left].Read) {
		return ""
	}
	return fmt.Sprintf("the times on %s and %s are over ten years apart, which has cost %s. %s",
		j.Inputs[spec.Left].Topic, j.Inputs[spec.Right].Topic, Count(e.WrongClocks, "pair"), WrongClockAdvice)
}

// WrongClockAdvice is the advice for records that are WrongClockMs apart.
const WrongClockAdvice = "A clock is unset, or timestamps count seconds where Kafka counts milliseconds; " +
	"correct the producer, or name a field with left.time or right.time"

func keyless(j *spec.Join, e *Evidence) string {
	for _, side := range spec.Sides {
		switch s, in := &e.Sides[side], j.Inputs[side]; {
		case !isLarge(s.Keyless, s.Read):
		case in.KeyField != "":
			return fmt.Sprintf("%d of %d records on %s have null in %s, so they join nothing. Check %s.key", s.Keyless, s.Read, in.Topic, in.KeyField, side)
		default:
			return fmt.Sprintf("%d of %d records on %s have no key, so they join nothing. Produce them with a key, or name a field with %s.key",
				s.Keyless, s.Read, in.Topic, side)
		}
	}
	return ""
}

func disorder(j *spec.Join, e *Evidence, setAsideTopic string) string {
	late, needed := e.Disorder.Total(), e.Disorder.Quantile(0.99)
	if late == 0 {
		return ""
	}
	cause, passed := "the input is out of order", "the partners' time had passed"
	advice := fmt.Sprintf("Sort the topics by time, or raise the grace from %s: grace: %s would have caught 99%% of them%s",
		timespan.Format(j.Grace), span(needed), replayHint(j))
	if j.Kind != spec.StreamStream {
		passed, advice = "the table's history had moved on", fmt.Sprintf("versioned: %s would have covered 99%% of them", span(needed))
	}
	switch {
	case needed.Milliseconds() >= WrongClockMs:
		cause, advice = "some times are over ten years old", WrongClockAdvice
	case e.lateAfter(e.Future):
		cause = "following a record from the future"
	}
	return fmt.Sprintf("%s: %s arrived after %s, and each is copied to %s as late. %s", cause, Count(late, "record"), passed, setAsideTopic, advice)
}

func window(j *spec.Join, e *Evidence) string {
	missed := e.NearMisses.Total()
	pairs := missed + min(e.Sides[spec.Left].Matched, e.Sides[spec.Right].Matched)
	if !isLarge(missed, pairs) {
		return ""
	}
	p99 := e.NearMisses.Quantile(0.99)
	return fmt.Sprintf("%d of %d pairs were missed because the partners were too far apart for %s: the gap was typically %s, and within %s for 99%%. "+
		"window: %s would have caught them; `rekap advise` shows the gaps%s",
		missed, pairs, j.Describe(), span(e.NearMisses.Quantile(0.5)), span(p99), timespan.Format(RecommendedWindow(p99)), replayHint(j))
}

func replayHint(j *spec.Join) string {
	if j.Type != spec.InnerJoin {
		return ""
	}
	return ". With that in the file, `rekap replay --join FILE --apply` appends the missed pairs"
}

func tableCameLater(j *spec.Join, e *Evidence) string {
	events := e.Sides[spec.Left].Read
	early := min(e.NearMisses.Total(), events)
	if !isLarge(early, events) {
		return ""
	}
	advice := "On a first start, preload: true reads the table to its end first; give the join a new name to start it over"
	switch {
	case j.Inputs[spec.Right].Versioned > 0:
		advice = "If the rows are dated earlier and only arrive later, grace waits for them"
	case j.Preload || j.Kind == spec.StreamGlobal:
		advice = "Write each row before its events, or use a stream-stream join, which waits"
	}
	return fmt.Sprintf("%d of %d events found no row because they are older than the rows of %s, which came typically %s later. %s",
		early, events, j.Inputs[spec.Right].Topic, span(e.NearMisses.Quantile(0.5)), advice)
}

// noPartners is the last resort: most of a side expired, and nothing above says why.
func noPartners(j *spec.Join, e *Evidence) string {
	for _, side := range spec.Sides {
		s, other := &e.Sides[side], &e.Sides[side.Other()]
		if s.Expired <= s.Matched || 2*other.SetAside > other.Read { // what was set aside has a warning of its own
			continue
		}
		text := fmt.Sprintf("%d of %d records on %s found no partner", s.Expired, s.Expired+s.Matched, j.Inputs[side].Topic)
		if other.LastKey == nil {
			return text + fmt.Sprintf(", and nothing has been read from %s. Check its name and its producer", j.Inputs[side.Other()].Topic)
		}
		return text + fmt.Sprintf(", not even a distant one. If that is unexpected, check that both sides spell keys alike: here %q, there %q",
			s.LastKey, other.LastKey)
	}
	return ""
}
