package e2e

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const callerSpan = "00f067aa0ba902b7"

func traceID(n int) string { return fmt.Sprintf("%032x", n) }

func traceParent(n int, flags string) string {
	return "00-" + traceID(n) + "-" + callerSpan + "-" + flags
}

// awaitChain waits until a trace is exactly these spans, each "SERVICE NAME" and the child of the one before.
func (c *collector) awaitChain(t *testing.T, trace, parent string, want ...string) (chain []span) {
	t.Helper()
	testenv.Eventually(t, func() error {
		spans, _ := c.received()
		spans = slices.DeleteFunc(spans, func(s span) bool { return s.trace() != trace })
		var got []string
		chain = nil
		for at := parent; ; {
			child := slices.IndexFunc(spans, func(s span) bool { return s.parent() == at })
			if child < 0 {
				break
			}
			chain, got, at = append(chain, spans[child]), append(got, spans[child].service+" "+spans[child].GetName()), spans[child].id()
		}
		return testenv.Unless(slices.Equal(got, want) && len(spans) == len(want), "of %d spans the chain is %q, want %q", len(spans), got, want)
	})
	return chain
}

func TestATraceFollowsAReadingToItsRow(t *testing.T) {
	t.Parallel()
	c := newCollector(t)
	s := newDeployed(t, "REKAP_LOG_LEVEL=debug", "OTEL_EXPORTER_OTLP_ENDPOINT="+c.httpURL, "OTEL_BSP_SCHEDULE_DELAY=50", "OTEL_METRIC_EXPORT_INTERVAL=500")
	s.spawn("perekam")
	s.spawn("perekap", "OTEL_EXPORTER_OTLP_ENDPOINT="+c.grpcURL, "OTEL_EXPORTER_OTLP_PROTOCOL=grpc")
	s.spawn("sink", "OTEL_SERVICE_NAME=history")
	for _, p := range s.processes {
		p.awaitReady()
	}
	ingest := s.client("perekam").Ingest
	pipeline := []string{"rekap-perekam send " + s.events, "rekap-perekap commit " + s.group, "history write " + s.summaries}
	record := func(t *testing.T, parent, device string) {
		ctx := metadata.AppendToOutgoingContext(t.Context(), "traceparent", parent)
		_, err := ingest.RecordEvents(ctx, &rekapv1.RecordEventsRequest{Events: messages(reading("1", device, "08:00", 20))})
		testenv.Must(t, err)
	}
	summaryHeader := func(device string) string {
		summaries := s.kafka().ReadAll(s.summaries)
		header, _ := summaries[slices.IndexFunc(summaries, func(r stream.Record) bool { return string(r.Key) == device })].Header("traceparent")
		return string(header)
	}
	base := "http://" + s.processes["perekam"].AwaitLog(`msg=listening .*http=(\S+)`)
	// These come first, so that any span of theirs has arrived by the end.
	record(t, traceParent(9, "00"), "unsampled")
	for _, path := range []string{"/healthz", "/livez", "/metrics"} {
		mustAnswer(t, http.MethodGet, base+path, "")
	}
	connection, err := grpc.NewClient(s.addressOf("perekam"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	testenv.Must(t, err)
	defer connection.Close()
	_, err = grpc_health_v1.NewHealthClient(connection).Check(t.Context(), new(grpc_health_v1.HealthCheckRequest))
	testenv.Must(t, err)

	t.Run("from gRPC", func(t *testing.T) {
		record(t, traceParent(1, "01"), "by-grpc")
		chain := c.awaitChain(t, traceID(1), callerSpan, append([]string{"rekap-perekam rekap.v1.IngestService/RecordEvents"}, pipeline...)...)
		expectText(t, summaryHeader("by-grpc"), "00-"+traceID(1)+"-"+chain[2].id()+"-01")
		for i, role := range []string{"perekam", "perekap", "sink"} {
			s.processes[role].AwaitLog("trace_id=" + traceID(1) + " span_id=" + chain[i+1].id())
		}
	})
	t.Run("from HTTP", func(t *testing.T) {
		body := new(reading("1", "by-http", "08:00", 20)).AppendJSON(nil)
		mustAnswer(t, http.MethodPost, base+"/v1/events", string(body), "traceparent", traceParent(2, "01"))
		c.awaitChain(t, traceID(2), callerSpan, append([]string{"rekap-perekam POST /v1/events"}, pipeline...)...)
	})
	t.Run("from another producer", func(t *testing.T) {
		s.kafka().Produce(stream.Record{
			Topic: s.events, Partition: stream.ByKey, Key: []byte("by-kafka"), Value: new(reading("1", "by-kafka", "08:00", 20)).AppendJSON(nil),
			Headers: []stream.Header{{Key: "traceparent", Value: []byte(traceParent(3, "01"))}},
		})
		c.awaitChain(t, traceID(3), callerSpan, pipeline[1:]...)
	})
	t.Run("each batch of a stream that is still open", func(t *testing.T) {
		call, err := ingest.StreamEvents(metadata.AppendToOutgoingContext(t.Context(), "traceparent", traceParent(4, "01")))
		testenv.Must(t, err)
		for _, device := range []string{"streamed-1", "streamed-2"} {
			testenv.Must(t, call.Send(&rekapv1.StreamEventsRequest{Events: messages(reading("1", device, "08:00", 20))}))
		}
		var roots []span
		testenv.Eventually(t, func() error {
			spans, _ := c.received()
			roots = slices.DeleteFunc(spans, func(s span) bool {
				return s.parent() != "" || len(s.GetLinks()) != 1 || hex.EncodeToString(s.GetLinks()[0].GetTraceId()) != traceID(4)
			})
			return testenv.Unless(len(roots) == 2, "%d traces link to the stream's", len(roots))
		})
		for _, root := range roots {
			c.awaitChain(t, root.trace(), "", pipeline...)
		}
	})
	t.Run("nothing else is traced", func(t *testing.T) {
		s.drain()
		expectText(t, summaryHeader("unsampled"), "")
		if spans, _ := c.received(); len(spans) != 4+4+2+2*3 {
			t.Errorf("there are %d spans: %v", len(spans), spans)
		}
	})
	t.Run("metrics go the same ways", func(t *testing.T) {
		for _, want := range []string{"rekap-perekam rekap.ingest.events", "rekap-perekap rekap.books.records", "history rekap.sink.rows"} {
			testenv.Eventually(t, func() error {
				_, metrics := c.received()
				return testenv.Unless(slices.Contains(metrics, want), "no %q has come", want)
			})
		}
	})
}

func TestACollectorThatIsDownHarmsNothing(t *testing.T) {
	t.Parallel()
	p := spawn(t, "", "up", "--once", "--format", "csv", exampleFile, "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+testenv.FreeAddress(t))
	expectText(t, p.expectExit(0).Stdout.String(), exampleSummary)
	if warnings := strings.Count(p.Stderr.String(), "telemetry is incomplete"); warnings != 1 {
		t.Errorf("it warned %d times", warnings)
	}
}
