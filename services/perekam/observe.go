package perekam

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/rekap/rekap/internal/telemetry"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// turnedAway stands for the events of a batch that was not taken at all, and so has no results.
const turnedAway = rekapv1.Outcome_OUTCOME_UNSPECIFIED

var outcomeNames = [...]string{
	turnedAway:                      "turned_away",
	rekapv1.Outcome_OUTCOME_STORED:  "stored",
	rekapv1.Outcome_OUTCOME_SPOOLED: "spooled",
	rekapv1.Outcome_OUTCOME_REFUSED: "refused",
	rekapv1.Outcome_OUTCOME_FAILED:  "failed",
}

// tally counts events by outcome.
type tally [len(outcomeNames)]int

var (
	ingested = telemetry.Counter("rekap.ingest.events", "Events that senders gave this instance, by what became of them.")
	// outcomeLabels are made once, since a batch may be a single event.
	outcomeLabels = func() (labels [len(outcomeNames)][]metric.AddOption) {
		for outcome, name := range outcomeNames {
			labels[outcome] = []metric.AddOption{metric.WithAttributes(attribute.String("outcome", name))}
		}
		return labels
	}()
)

func (s *service) observeResults(ctx context.Context, results []*rekapv1.EventResult) {
	var counts tally
	var failure error
	for _, result := range results {
		counts[result.GetOutcome()]++
		if failure == nil && result.GetOutcome() == rekapv1.Outcome_OUTCOME_FAILED {
			failure = errors.New(result.GetReason())
		}
	}
	s.observe(ctx, counts, failure)
}

// observe counts a batch's events, and ends its span.
func (s *service) observe(ctx context.Context, counts tally, failure error) {
	span := trace.SpanFromContext(ctx)
	for outcome, count := range counts {
		// Zeros are added too: a series that first appears with a failure would show no increase.
		ingested.Add(ctx, int64(count), outcomeLabels[outcome]...)
		if count > 0 && span.IsRecording() {
			span.SetAttributes(attribute.Int("rekap.events."+outcomeNames[outcome], count))
			s.Log.DebugContext(ctx, "answered for events", "outcome", outcomeNames[outcome], "count", count)
		}
	}
	_ = telemetry.End(span, failure) // the sender is given the error as it is
}
