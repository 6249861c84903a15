package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/timespan"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// Finding is one cause of loss.
type Finding struct {
	// Cause stays the same while the figures in Text change.
	Cause string
	Text  string
}

// RecommendedWindow is twice the 99th percentile of the gaps, and at least a second.
func RecommendedWindow(p99 time.Duration) time.Duration {
	return timespan.RoundUp(max(2*p99, time.Second))
}

// Findings explains what a join loses in any large share, likeliest cause first.
func Findings(j *spec.Join, e *Evidence) []Finding {
	findings := []Finding{{"partitioners", partitioners(j, e)}, {"keyless", keyless(j, e)}, {"disorder", disorder(j, e)}}
	if j.Kind == spec.StreamStream {
		findings = append(findings, Finding{"window", window(j, e)})
	} else {
		findings = append(findings, Finding{"table-came-later", tableCameLater(j, e)})
	}
	findings = slices.DeleteFunc(findings, func(f Finding) bool { return f.Text == "" })
	if text := noPartners(j, e); text != "" && len(findings) == 0 {
		return []Finding{{"no-partners", text}}
	}
	return findings
}

// isLarge is one in twenty.
func isLarge(part, whole int64) bool { return part > 0 && part*20 >= whole }

func span(d time.Duration) string { return timespan.Format(timespan.RoundUp(d)) }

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
	return fmt.Sprintf("equal keys are on different partitions, where they never meet: %s is partitioned %s, and %s %s. "+
		"Give both producers the same partitioner, or set repartition: true under a new name",
		j.Inputs[spec.Left].Topic, name(left), j.Inputs[spec.Right].Topic, name(right))
}

func keyless(j *spec.Join, e *Evidence) string {
	for _, side := range spec.Sides {
		if s := &e.Sides[side]; isLarge(s.Keyless, s.Read) {
			return fmt.Sprintf("%d of %d records on %s have no key, so they join nothing. Produce them with a key, or name a field with %s.key",
				s.Keyless, s.Read, j.Inputs[side].Topic, side)
		}
	}
	return ""
}

func disorder(j *spec.Join, e *Evidence) string {
	late, read := e.Disorder.Total(), e.Sides[spec.Left].Read+e.Sides[spec.Right].Read
	if !isLarge(late, read) {
		return ""
	}
	needed := span(e.Disorder.Quantile(0.99))
	if j.Kind != spec.StreamStream {
		return fmt.Sprintf("the input is out of order: %d of %d records were older than the history that the table keeps. "+
			"versioned: %s would have covered 99%% of them", late, read, needed)
	}
	return fmt.Sprintf("the input is out of order: %d of %d records arrived after their partners' time had passed. "+
		"grace: %s would have caught 99%% of them (it is %s); or sort the topics by time", late, read, needed, timespan.Format(j.Grace))
}

func window(j *spec.Join, e *Evidence) string {
	missed := e.NearMisses.Total()
	pairs := missed + min(e.Sides[spec.Left].Matched, e.Sides[spec.Right].Matched)
	if !isLarge(missed, pairs) {
		return ""
	}
	p99 := e.NearMisses.Quantile(0.99)
	mend := ""
	if j.Type == spec.InnerJoin {
		mend = ". With that in the file, `rekap replay --join FILE --apply` appends the missed pairs"
	}
	return fmt.Sprintf("%d of %d pairs were missed because the partners were too far apart for %s: the gap was typically %s, and within %s for 99%%. "+
		"window: %s would have caught them; `rekap advise` shows the gaps%s",
		missed, pairs, j.Describe(), span(e.NearMisses.Quantile(0.5)), span(p99), timespan.Format(RecommendedWindow(p99)), mend)
}

func tableCameLater(j *spec.Join, e *Evidence) string {
	events := e.Sides[spec.Left].Read
	early := min(e.NearMisses.Total(), events)
	if !isLarge(early, events) {
		return ""
	}
	cure := "On a first start, preload: true reads the table to its end first; give the join a new name to start it over"
	switch {
	case j.Inputs[spec.Right].Versioned > 0:
		cure = "If the rows are dated earlier and only arrive later, grace waits for them"
	case j.Preload || j.Kind == spec.StreamGlobal:
		cure = "Write each row before its events, or use a stream-stream join, which waits"
	}
	return fmt.Sprintf("%d of %d events found no row because they are older than the rows of %s, which came typically %s later. %s",
		early, events, j.Inputs[spec.Right].Topic, span(e.NearMisses.Quantile(0.5)), cure)
}

// noPartners is the last resort: most of a side expired, and nothing above says why.
func noPartners(j *spec.Join, e *Evidence) string {
	for _, side := range spec.Sides {
		s, other := &e.Sides[side], &e.Sides[side.Other()]
		if s.Expired <= s.Matched {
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
