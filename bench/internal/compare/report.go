package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// A figure has one value for each round. Their median is what counts.
type figure struct {
	name   string
	target *target
	// headline, if set, is a format that puts the median into the last line.
	headline string
	values   []float64
}

type target struct {
	text  string
	holds func(float64) bool
}

func atLeast(limit float64) *target {
	return &target{"at least " + formatNumber(limit), func(v float64) bool { return v >= limit }}
}

func above(limit float64) *target {
	return &target{"above " + formatNumber(limit), func(v float64) bool { return v > limit }}
}

func atMost(limit float64) *target {
	return &target{"at most " + formatNumber(limit), func(v float64) bool { return v <= limit }}
}

func under(limit float64) *target {
	return &target{"under " + formatNumber(limit), func(v float64) bool { return v < limit }}
}

func (f *figure) add(value float64) { f.values = append(f.values, value) }

func (f *figure) median() float64 {
	sorted := slices.Sorted(slices.Values(f.values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// ratio divides round by round, since the machine's speed drifts.
func ratio(name string, dividend, divisor *figure, t *target) *figure {
	f := &figure{name: name, target: t}
	for round, value := range dividend.values {
		f.add(value / divisor.values[round])
	}
	return f
}

func (f *figure) inHeadline(format string) *figure {
	f.headline = format
	return f
}

// formatNumber keeps three significant digits.
func formatNumber(v float64) string {
	if math.IsInf(v, 0) || math.IsNaN(v) {
		return fmt.Sprint(v)
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
	return humanize.Commaf(rounded)
}

// report prints each row as soon as it is measured.
type report struct {
	out     io.Writer
	caveats []string

	targets        int
	missed, failed []string
	headlines      []string
}

func (r *report) add(row string, figures []*figure, err error) {
	if err != nil {
		r.failed = append(r.failed, row)
		fmt.Fprintf(r.out, "%-10s FAILED: %v\n\n", row, err)
		return
	}
	for _, f := range figures {
		median, verdict := formatNumber(f.median()), ""
		if f.target != nil {
			r.targets++
			verdict = f.target.text + ": held"
			if !f.target.holds(f.median()) {
				verdict = f.target.text + ": MISSED"
				r.missed = append(r.missed, row+" ("+f.name+")")
			}
		}
		if f.headline != "" {
			r.headlines = append(r.headlines, fmt.Sprintf(f.headline, median))
		}
		spread := fmt.Sprintf("(%s to %s)", formatNumber(slices.Min(f.values)), formatNumber(slices.Max(f.values)))
		fmt.Fprintln(r.out, strings.TrimSpace(fmt.Sprintf("%-10s %-54s %10s  %-26s %s", row, f.name, median, spread, verdict)))
	}
	fmt.Fprintln(r.out)
}

// finish prints the headline.
func (r *report) finish() (allHeld bool) {
	parts := []string{fmt.Sprintf("%d of %d targets held", r.targets-len(r.missed), r.targets)}
	if len(r.headlines) > 0 {
		parts = slices.Insert(parts, 0, "rekap against Kafka Streams, with equal results: "+strings.Join(r.headlines, ", "))
	}
	if len(r.missed) > 0 {
		parts = append(parts, "missed: "+strings.Join(r.missed, ", "))
	}
	if len(r.failed) > 0 {
		parts = append(parts, "failed: "+strings.Join(r.failed, ", "))
	}
	if len(r.caveats) > 0 {
		fmt.Fprintf(r.out, "NOT A FULL RUN (%s): ", strings.Join(r.caveats, "; "))
	}
	fmt.Fprintln(r.out, strings.Join(parts, "; "))
	return len(r.missed)+len(r.failed) == 0
}
