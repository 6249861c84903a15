package perekam

import (
	"context"
	"errors"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/rekap/rekap/internal/telemetry"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// turnedAway is the outcome of the events of a batch that was not taken at all, which its sender is told to send again.
const turnedAway = "turned_away"

var ingested = telemetry.Counter("rekap.ingest.events", "Events that senders gave this instance, by what became of them.")

// observeResults counts a settled batch, and ends its span.
func (s *service) observeResults(ctx context.Context, results []*rekapv1.EventResult) {
	var failed error
	counts := map[rekapv1.Outcome]int{}
	for start, end := 0, 0; start < len(results); start = end {
		// Neighbours nearly always share their result.
		for end < len(results) && results[end] == results[start] {
			end++
		}
		counts[results[start].GetOutcome()] += end - start
		if failed == nil && results[start].GetOutcome() == rekapv1.Outcome_OUTCOME_FAILED {
			failed = errors.New(results[start].GetReason())
		}
	}
	named := make(map[string]int, len(counts))
	for outcome, count := range counts {
		named[strings.ToLower(strings.TrimPrefix(outcome.String(), "OUTCOME_"))] = count
	}
	s.observe(ctx, named, failed)
}

func (s *service) observe(ctx context.Context, countByOutcome map[string]int, fault error) {
	span := trace.SpanFromContext(ctx)
	for outcome, count := range countByOutcome {
		ingested.Add(ctx, int64(count), metric.WithAttributes(attribute.String("outcome", outcome)))
		if span.IsRecording() {
			span.SetAttributes(attribute.Int("rekap.events."+outcome, count))
			s.Log.DebugContext(ctx, "answered for events", "outcome", outcome, "count", count)
		}
	}
	_ = telemetry.End(span, fault) // the sender is given the fault as it is
}
