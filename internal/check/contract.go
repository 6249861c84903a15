// Package check checks the pipeline's contract. It reads Kafka and the database
// itself, so it answers whether or not the services run.
package check

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde/timespan"
	"github.com/rekap/rekap/internal/settings/summary"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/joiner"
	"github.com/rekap/rekap/services/perekap"
	"github.com/rekap/rekap/services/sink"
)

// Limits are the contract's thresholds.
type Limits struct {
	Backlog time.Duration
	// Availability is in percent. It must hold on each of the last Days, today included.
	Availability float64
	Days         int

	EventRetention, SummaryRetention time.Duration
	// SinkTimeout is how long a sink that is behind may stand still.
	SinkTimeout time.Duration
}

// System is a pipeline's stores and names.
type System struct {
	// Perekap lacks its History and its Report.
	Perekap perekap.ReplayConfig
	Sink    sink.Config
	// Joins are the files of the joins whose backlog counts too.
	Joins []joiner.File
	// SinkRuns is set if the broker is embedded, where the sink joins no group.
	SinkRuns *bool
	// Data is the folder of an embedded broker.
	Data string
	// Jobs are the declared summaries. WithoutSensors leaves out the built-in one, which Perekap and Sink describe.
	Jobs           []*summary.Job
	WithoutSensors bool
}

// For returns the system with a declared job in the built-in one's place.
func (s System) For(job *summary.Job) *System {
	s.Perekap.Config, s.Sink = s.Perekap.For(job), s.Sink.For(job)
	s.Perekap.Inspector = s.Perekap.Engine.Journals.Inspect(&s.Perekap.Engine)
	return &s
}

// Each returns the system once for each summary. Only the first has the joins.
func (s *System) Each() (systems []*System) {
	if !s.WithoutSensors {
		systems = append(systems, s)
	}
	for _, job := range s.Jobs {
		own := s.For(job)
		if len(systems) > 0 {
			own.Joins = nil
		}
		systems = append(systems, own)
	}
	return systems
}

// round is one run of some checks.
type round struct {
	*System
	Limits
	// verified is the part of each summary topic whose rows were found in earlier rounds.
	verified map[string][]stream.Extent
}

type check struct {
	name  string
	limit func(Limits) string
	// run sets the verdict, unless it returns an error.
	run func(*round, context.Context, *rekapv1.Check) error
}

const backlogCheck, availabilityCheck, replayCheck = "backlog", "availability", "replay"

var contract = []check{
	{backlogCheck, func(l Limits) string { return "at most " + timespan.Format(l.Backlog) }, (*round).backlog},
	{availabilityCheck, func(l Limits) string { return fmt.Sprintf("at least %g%% a day", l.Availability) }, (*round).availability},
	{"event-retention", func(l Limits) string { return "at least " + timespan.Format(l.EventRetention) }, (*round).eventRetention},
	{"summary-retention", func(l Limits) string { return "at least " + timespan.Format(l.SummaryRetention) }, (*round).summaryRetention},
	{"history", func(Limits) string { return "caught up, none missing" }, (*round).history},
	{replayCheck, func(Limits) string { return "no difference" }, (*round).replay},
}

func (c check) unknown(limits Limits, nextStep string) *rekapv1.Check {
	return &rekapv1.Check{Name: c.name, Verdict: rekapv1.Verdict_VERDICT_UNKNOWN, Measured: "not known", Limit: c.limit(limits), NextStep: nextStep}
}

// measureEach has one result for all jobs: that of the worst, with what was measured of each.
func (c check) measureEach(ctx context.Context, rounds []*round, obstacle error) (worst *rekapv1.Check) {
	severity := map[rekapv1.Verdict]int{rekapv1.Verdict_VERDICT_UNKNOWN: 1, rekapv1.Verdict_VERDICT_FAIL: 2}
	if obstacle != nil || c.name == availabilityCheck || len(rounds) == 1 {
		return c.measure(ctx, rounds[0], obstacle)
	}
	var measured, warnings []string
	for _, r := range rounds {
		result, job := c.measure(ctx, r, nil), r.Perekap.Engine.Group+": "
		if measured = append(measured, job+result.GetMeasured()); result.GetNextStep() != "" {
			result.NextStep = job + result.GetNextStep()
		}
		warnings = append(warnings, result.GetWarnings()...)
		if worst == nil || cmp.Or(severity[result.GetVerdict()]-severity[worst.GetVerdict()], c.compareValues(result, worst)) > 0 {
			worst = result
		}
	}
	worst.Measured, worst.Warnings = strings.Join(measured, "; "), warnings
	return worst
}

// compareValues is positive if the first is worse: a longer backlog, or a shorter retention.
func (c check) compareValues(a, b *rekapv1.Check) int {
	if strings.HasSuffix(c.name, "-retention") {
		return cmp.Compare(cmp.Or(b.GetValue(), math.Inf(1)), cmp.Or(a.GetValue(), math.Inf(1)))
	}
	return cmp.Compare(a.GetValue(), b.GetValue())
}

// measure takes an obstacle that keeps every check from running, if there is one.
func (c check) measure(ctx context.Context, r *round, obstacle error) *rekapv1.Check {
	result := c.unknown(r.Limits, "")
	if obstacle == nil {
		obstacle = c.run(r, ctx, result)
	}
	if obstacle != nil {
		result.Verdict, result.NextStep = rekapv1.Verdict_VERDICT_UNKNOWN, strings.ToValidUTF8(obstacle.Error(), "?")
	}
	result.CheckTime = timestamppb.Now()
	return result
}

// decide passes a check that has no next step.
func decide(result *rekapv1.Check, nextStep string) {
	result.Verdict, result.NextStep = rekapv1.Verdict_VERDICT_FAIL, nextStep
	if nextStep == "" {
		result.Verdict = rekapv1.Verdict_VERDICT_PASS
	}
}

func plural(count int64, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}
