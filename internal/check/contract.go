// Package check checks the pipeline's contract. It reads Kafka and the database
// itself, so it answers whether or not the services run.
package check

import (
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde/timespan"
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
}

// round is one run of some checks.
type round struct {
	*System
	Limits
	// verified is the part of the summary topic whose rows were found in earlier rounds.
	verified *[]stream.Extent
}

type check struct {
	name  string
	limit func(Limits) string
	// run sets the verdict, unless it returns an error.
	run func(*round, context.Context, *rekapv1.Check) error
}

const replayCheck = "replay"

var contract = []check{
	{"backlog", func(l Limits) string { return "at most " + timespan.Format(l.Backlog) }, (*round).backlog},
	{"availability", func(l Limits) string { return fmt.Sprintf("at least %g%% a day", l.Availability) }, (*round).availability},
	{"event-retention", func(l Limits) string { return "at least " + timespan.Format(l.EventRetention) }, (*round).eventRetention},
	{"summary-retention", func(l Limits) string { return "at least " + timespan.Format(l.SummaryRetention) }, (*round).summaryRetention},
	{"history", func(Limits) string { return "caught up, none missing" }, (*round).history},
	{replayCheck, func(Limits) string { return "no difference" }, (*round).replay},
}

func (c check) unknown(limits Limits, nextStep string) *rekapv1.Check {
	return &rekapv1.Check{Name: c.name, Verdict: rekapv1.Verdict_VERDICT_UNKNOWN, Measured: "not known", Limit: c.limit(limits), NextStep: nextStep}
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
