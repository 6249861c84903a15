package bench

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/client"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// BenchmarkTracing sends events from gRPC to PostgreSQL with no collector, with one call in a hundred
// traced, and with all traced, in turn. The first round warms the servers.
func BenchmarkTracing(b *testing.B) {
	calls, rounds := 1000, 3
	if testing.Short() {
		calls, rounds = 4, 1
	}
	rekap := build(b)
	var traceBytes atomic.Int64
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body)
		traceBytes.Add(size)
	}))
	defer collector.Close()
	sampling := func(share string) []string {
		return []string{"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=" + collector.URL, "OTEL_TRACES_SAMPLER=parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG=" + share}
	}

	figures := map[string][]float64{}
	for range rounds + 1 {
		off := ratePipeline(b, rekap, calls, []string{})
		figures["untraced-events/s"] = append(figures["untraced-events/s"], off)
		figures["ratio-at-1%"] = append(figures["ratio-at-1%"], ratePipeline(b, rekap, calls, sampling("0.01"))/off)
		figures["ratio-at-100%"] = append(figures["ratio-at-100%"], ratePipeline(b, rekap, calls, sampling("1"))/off)
	}
	if traceBytes.Load() == 0 {
		b.Fatal("no trace was exported")
	}
	b.ReportMetric(0, "ns/op")
	for unit, values := range figures {
		b.ReportMetric(median(values[1:]), unit)
	}
}

// ratePipeline returns the events a second of a new `rekap up` on real servers, until the history has them all.
func ratePipeline(b *testing.B, rekap string, calls int, environment []string) float64 {
	const eventsInCall, senders = 500, 8
	name, address := testenv.Name(), testenv.FreeAddress(b)
	process := exec.CommandContext(b.Context(), rekap, "up", "--kafka", kafkatest.RealKafka(b), "--redis", testenv.OwnRealRedis(b), "--db", testenv.Postgres(b),
		"--events-topic", name+"-events", "--summaries-topic", name, "--group", name, "--connector-name", name,
		"--listen", address, "--http", "127.0.0.1:0", "--log-level", "error")
	process.Env, process.Stderr = environment, b.Output()
	testenv.Must(b, process.Start())
	c, err := client.Dial([]string{address})
	testenv.Must(b, err)
	defer c.Close()
	testenv.Eventually(b, func() error { return c.Drain(b.Context(), testenv.Timeout) })

	started := time.Now()
	var sending errgroup.Group
	sending.SetLimit(senders)
	for call := range calls {
		sending.Go(func() error {
			request := new(rekapv1.RecordEventsRequest)
			for n := call * eventsInCall; n < (call+1)*eventsInCall; n++ {
				request.Events = append(request.Events, &rekapv1.Event{
					EventId: fmt.Sprint(n), DeviceId: fmt.Sprint("sensor-", n%devices), OccurredAt: timestamppb.New(started), TemperatureC: new(21.5),
				})
			}
			_, err := c.Ingest.RecordEvents(b.Context(), request)
			return err
		})
	}
	testenv.Must(b, sending.Wait())
	testenv.Must(b, c.Drain(b.Context(), testenv.Timeout))
	took := time.Since(started)

	var counted int64
	for _, service := range c.Status(b.Context())[0].Services {
		counted += service.GetBooks().GetCounted()
	}
	if counted != int64(calls*eventsInCall) {
		b.Fatalf("%d events were counted", counted)
	}
	testenv.Must(b, process.Process.Signal(syscall.SIGTERM))
	testenv.Must(b, process.Wait())
	return float64(counted) / took.Seconds()
}
