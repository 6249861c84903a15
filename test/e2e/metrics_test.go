package e2e

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// mustAnswer makes a request that must succeed. The headers are names and values in turn.
func mustAnswer(t *testing.T, method, url, body string, headers ...string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	testenv.Must(t, err)
	for header := range slices.Chunk(headers, 2) {
		request.Header.Set(header[0], header[1])
	}
	response, err := http.DefaultClient.Do(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("%s %s: %s, %v: %s", method, url, response.Status, err, answer)
	}
	return string(answer)
}

func TestMetricsWithoutAnySetting(t *testing.T) {
	t.Parallel()
	j := &joins{system: newEmbedded(t), role: "up", origin: time.Now().Add(-time.Hour)}
	j.runJoins(j.ordersJoin("orders", "kind: stream-stream; type: inner; window: 5s; grace: 0s"))
	events := messages(reading("1", "boiler", "08:00", 20), reading("1", "boiler", "08:00", 20), reading("2", "boiler", "11:00", 21),
		reading("3", "boiler", "08:30", 22), reading("4", "boiler", "11:01", -300))
	_, err := j.client().Ingest.RecordEvents(t.Context(), &rekapv1.RecordEventsRequest{Events: events})
	testenv.Must(t, err)
	j.kafka().Produce(j.record("j-don", "A", "order", 0), j.record("j-tt", "A", "payment", time.Second))
	j.awaitRead(j.api(), "orders", 2) // or the later orders could overtake the payment
	j.kafka().Produce(j.record("j-don", "A", "unpaid", time.Minute), j.record("j-don", "A", "open", 2*time.Minute))
	j.awaitRead(j.api(), "orders", 4)
	j.drain()

	metrics := mustAnswer(t, http.MethodGet, "http://"+j.processes["up"].AwaitLog(`msg=listening .*http=(\S+)`)+"/metrics", "")
	for line := range strings.Lines(`rekap_ingest_events_total{outcome="stored"} 4
		rekap_ingest_events_total{outcome="refused"} 1
		rekap_ingest_events_total{outcome="failed"} 0
		rekap_books_records_total{outcome="counted",rekap_job="m8-perekap-streams"} 2
		rekap_books_records_total{outcome="duplicate",rekap_job="m8-perekap-streams"} 1
		rekap_books_records_total{outcome="late",rekap_job="m8-perekap-streams"} 1
		rekap_lag_offsets{kind="table",partition="0",rekap_job="sink-jdbc-suhu",rekap_service="sink",topic="m8-suhu-rangkuman"} 0
		rekap_lag_seconds{kind="table",partition="0",rekap_job="sink-jdbc-suhu",rekap_service="sink",topic="m8-suhu-rangkuman"} 0
		rekap_owned_partitions{rekap_service="perekap"} 3
		rekap_serving{rekap_service="joiner"} 1
		rekap_dependency_up{dependency="database",rekap_service="sink"} 1
		rekap_spool_size_bytes 0
		rekap_spool_limit_bytes 1.073741824e+09
		rekap_sink_rows_total{connector="sink-jdbc-suhu",outcome="written",rekap_job="sink-jdbc-suhu"} 2
		rekap_join_read_total{join="orders",rekap_job="orders",side="left"} 3
		rekap_join_records{join="orders",outcome="matched",rekap_job="orders",side="left"} 1
		rekap_join_records{join="orders",outcome="expired",rekap_job="orders",side="left"} 1
		rekap_join_records{join="orders",outcome="waiting",rekap_job="orders",side="left"} 1
		rekap_join_results_total{join="orders",rekap_job="orders"} 1`) {
		if line = strings.TrimSpace(line); !strings.Contains(metrics, "\n"+line+"\n") {
			t.Errorf("there is no %s", line)
		}
	}
	expectContains(t, metrics, `rekap_commit_duration_seconds_count{failed="false",group="orders",rekap_job="orders"}`,
		`rekap_sink_write_duration_seconds_count{connector="sink-jdbc-suhu",failed="false",rekap_job="sink-jdbc-suhu"}`, `rpc_method="rekap.v1.IngestService/RecordEvents"`)
	if strings.Contains(metrics, "boiler") {
		t.Error("a device is in a label")
	}
	for _, r := range slices.Concat(j.kafka().ReadAll(j.events), j.kafka().ReadAll(j.summaries)) {
		if slices.ContainsFunc(r.Headers, func(h stream.Header) bool { return h.Key == "traceparent" }) {
			t.Errorf("a record of %s is traced", r.Topic)
		}
	}
}
