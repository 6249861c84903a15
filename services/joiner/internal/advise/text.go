package advise

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"github.com/rekap/rekap/internal/serde/timespan"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

func span(ms int64) string { return timespan.Format(timespan.RoundUp(milliseconds(ms))) }

// Text is the advice for a person to read.
func (a *Advice) Text() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %d records on the left, %d on the right, %d pairs\n\n", a.Join, a.LeftRecords, a.RightRecords, a.Pairs)
	fmt.Fprintf(&text, "gap to the nearest partner: p50 %s, p90 %s, p99 %s, max %s\n", span(a.P50Ms), span(a.P90Ms), span(a.P99Ms), span(a.MaxMs))

	const longestBar = 40
	var tallest int64
	for _, bar := range a.Histogram {
		tallest = max(tallest, bar.Pairs)
	}
	for _, bar := range a.Histogram {
		length := int((bar.Pairs*longestBar + tallest - 1) / tallest)
		fmt.Fprintf(&text, "  up to %5s  %-*s  %d\n", span(bar.UpToMs), longestBar, strings.Repeat("#", length), bar.Pairs)
	}
	fmt.Fprintf(&text, "\nrecommended window: %s (twice the p99)\n\n", span(a.RecommendedWindowMs))

	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "candidate\tmatches\tpairs\tstate")
	for _, c := range a.Candidates {
		name := spec.Window{Before: milliseconds(c.BeforeMs), After: milliseconds(c.AfterMs)}.Describe()
		if c.Current {
			name += " (current)"
		}
		if c.Recommended {
			name += " (recommended)"
		}
		// Rounded down, so that 100% means every pair.
		fmt.Fprintf(table, "%s\t%.1f%%\t%d\t%d records, %s\n", name, float64(int(c.Share*1000))/10, c.Pairs, c.StateRecords, humanize.Bytes(uint64(c.StateBytes)))
	}
	_ = table.Flush() // writing to a Builder cannot fail
	for _, note := range a.Notes {
		text.WriteString("\n" + note + "\n")
	}
	return text.String()
}

// CSV is the candidates alone.
func (a *Advice) CSV() string {
	var text strings.Builder
	text.WriteString("before_ms,after_ms,pairs,share,state_records,state_bytes,current,recommended\n")
	for _, c := range a.Candidates {
		fmt.Fprintf(&text, "%d,%d,%d,%.4f,%d,%d,%t,%t\n", c.BeforeMs, c.AfterMs, c.Pairs, c.Share, c.StateRecords, c.StateBytes, c.Current, c.Recommended)
	}
	return text.String()
}
