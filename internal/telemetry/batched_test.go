package telemetry

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// recordSpans sets the global provider, so no test here is parallel.
func recordSpans(t *testing.T) *tracetest.SpanRecorder {
	recorder := tracetest.NewSpanRecorder()
	traceWith(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)))
	t.Cleanup(func() { tracing.Store(false) })
	return recorder
}

func withHeader(key string, offset int64, traceParent string) stream.Record {
	return stream.Record{Key: []byte(key), Offset: offset, Headers: []stream.Header{{Key: headerTraceParent, Value: []byte(traceParent)}}}
}

func inTrace(n int, key string, offset int64) stream.Record {
	return withHeader(key, offset, fmt.Sprintf("00-%032x-00000000000000aa-01", n))
}

// traceOf undoes inTrace, for small numbers. It is 0 for a record without a trace.
func traceOf(r stream.Record) int { return int(spanOf(&r).TraceID()[15]) }

func everything(int) int64 { return math.MaxInt64 }

func TestOutputsCarryTheTraceOfTheirKey(t *testing.T) {
	recorder := recordSpans(t)
	var traces Traces
	traces.Note(0, []stream.Record{inTrace(1, "a", 0), inTrace(1, "b", 1), {Key: []byte("c"), Offset: 2}, inTrace(2, "b", 3), inTrace(2, "", 4), inTrace(3, "d", 5)})
	traces.Note(1, []stream.Record{inTrace(4, "e", 0)})

	_, work := traces.Start(t.Context(), "commit", func(source int) int64 { return []int64{5, 0}[source] })
	shared := append(make([]stream.Header, 0, 4), stream.Header{Key: "other"})
	outputs := []stream.Record{
		{Key: []byte("a"), Headers: shared}, {Key: []byte("b"), Headers: shared}, {Key: []byte("c")}, {Key: []byte("d")}, {}, inTrace(9, "a", 0),
	}
	work.Mark(outputs)
	_ = work.End(nil)
	for i, want := range []int{1, 2, 0, 0, 0, 9} {
		if got := traceOf(outputs[i]); got != want {
			t.Errorf("output %d is in trace %d, want %d", i, got, want)
		}
	}
	spans := recorder.Ended()
	if len(spans) != 2 {
		t.Fatalf("%d spans", len(spans))
	}
	for i, span := range spans {
		if links := span.Links(); len(links) != 1 || !links[0].SpanContext.Equal(spans[1-i].SpanContext()) {
			t.Errorf("span %d does not link to the other: %v", i, links)
		}
	}

	// The records that the first commit had not reached belong to the next.
	if _, work = traces.Start(t.Context(), "commit", everything); len(work.spans) != 2 {
		t.Errorf("the next commit continues %d traces", len(work.spans))
	}
	if _, work = traces.Start(t.Context(), "commit", everything); work.Traced() {
		t.Error("a trace was continued twice")
	}
}

func TestTracesAreBounded(t *testing.T) {
	recorder := recordSpans(t)
	var traces Traces
	traces.Note(0, slices.Repeat([]stream.Record{inTrace(1, "a", 0)}, 2*maxKeys))
	for n := 2; n <= maxTraces+10; n++ {
		traces.Note(0, []stream.Record{inTrace(n, "a", 0)})
	}
	_, work := traces.Start(t.Context(), "commit", everything)
	_ = work.End(nil)
	spans := recorder.Ended()
	if len(spans) != maxTraces || len(spans[0].Links()) != maxTraces-1 || len(work.senders[0].keys) != maxKeys {
		t.Errorf("%d spans, %d links and %d keys", len(spans), len(spans[0].Links()), len(work.senders[0].keys))
	}
	if !slices.Contains(spans[0].Attributes(), attribute.Int("rekap.unfollowed_records", 10)) {
		t.Errorf("what was left out is not in %v", spans[0].Attributes())
	}
}

func TestHeadersThatAreNoSampledTraceAreIgnored(t *testing.T) {
	recordSpans(t)
	good := "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	for _, header := range []string{"", "1", good[:54], good[:54] + "0", good[:54] + "2", good + "-more", strings.ToUpper(good), "ff" + good[2:],
		"00-" + strings.Repeat("0", 32) + good[35:], strings.Repeat("\xff1", 1000), strings.Repeat("1", 55)} {
		var traces Traces
		if traces.Note(0, []stream.Record{withHeader("a", 0, header)}); len(traces.waiting) != 0 {
			t.Errorf("%.60q is followed", header)
		}
	}
}

func TestAFailureIsLoggedWithItsTrace(t *testing.T) {
	recorder := recordSpans(t)
	var traces Traces
	traces.Note(0, []stream.Record{inTrace(7, "a", 0)})
	_, work := traces.Start(t.Context(), "commit", everything)
	err := fmt.Errorf("committing: %w", work.End(stream.Fatalf("fenced \xff")))
	if status := recorder.Ended()[0].Status(); !stream.IsFatal(err) || status.Code != codes.Error || status.Description != "fenced ?" {
		t.Errorf("the error is %v, and the span's status %v", err, status)
	}
	var out strings.Builder
	log := WithTraceIDs(slog.New(slog.NewTextHandler(&out, nil))).With("service", "perekap")
	log.Warn("waiting", "cause", err)
	log.Warn("waiting", "cause", errors.New("untraced"))
	if first, second, _ := strings.Cut(out.String(), "\n"); !strings.Contains(first, fmt.Sprintf("trace_id=%032x", 7)) || strings.Contains(second, "trace_id") {
		t.Errorf("the log is:\n%s", &out)
	}
}

func TestWithoutACollectorNothingIsSpent(t *testing.T) {
	ctx, records := t.Context(), []stream.Record{inTrace(1, "a", 0)}
	var traces Traces
	if allocations := testing.AllocsPerRun(10, func() {
		traces.Note(0, records)
		_, work := traces.Start(StartSend(ctx, "topic", records, false), "commit", everything)
		work.Mark(records)
	}); allocations != 0 || len(records[0].Headers) != 1 {
		t.Errorf("%v allocations, and the headers are %v", allocations, records[0].Headers)
	}
}
