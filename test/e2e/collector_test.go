package e2e

import (
	"context"
	"encoding/hex"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	collectmetrics "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	collecttraces "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	otlpresource "go.opentelemetry.io/proto/otlp/resource/v1"
	otlptrace "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rekap/rekap/internal/testing/testenv"
)

// collector receives OTLP over gRPC and over HTTP.
type collector struct {
	grpcURL, httpURL string

	mu    sync.Mutex
	spans []span
	// metrics are "SERVICE METRIC".
	metrics []string
}

type span struct {
	*otlptrace.Span
	service string
}

func (s span) trace() string  { return hex.EncodeToString(s.GetTraceId()) }
func (s span) id() string     { return hex.EncodeToString(s.GetSpanId()) }
func (s span) parent() string { return hex.EncodeToString(s.GetParentSpanId()) }

type traceReceiver struct {
	collecttraces.UnimplementedTraceServiceServer
	*collector
}

type metricReceiver struct {
	collectmetrics.UnimplementedMetricsServiceServer
	*collector
}

func newCollector(t *testing.T) *collector {
	c := new(collector)
	traces, metrics := traceReceiver{collector: c}, metricReceiver{collector: c}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	rpc := grpc.NewServer()
	collecttraces.RegisterTraceServiceServer(rpc, traces)
	collectmetrics.RegisterMetricsServiceServer(rpc, metrics)
	go func() { _ = rpc.Serve(listener) }()
	t.Cleanup(rpc.Stop)

	routes := http.NewServeMux()
	routes.HandleFunc("POST /v1/traces", func(_ http.ResponseWriter, r *http.Request) {
		_, _ = traces.Export(r.Context(), readProto(t, r, new(collecttraces.ExportTraceServiceRequest)))
	})
	routes.HandleFunc("POST /v1/metrics", func(_ http.ResponseWriter, r *http.Request) {
		_, _ = metrics.Export(r.Context(), readProto(t, r, new(collectmetrics.ExportMetricsServiceRequest)))
	})
	web := httptest.NewServer(routes)
	t.Cleanup(web.Close)
	c.grpcURL, c.httpURL = "http://"+listener.Addr().String(), web.URL
	return c
}

// readProto leaves the message empty if the sender was killed halfway.
func readProto[M proto.Message](t *testing.T, r *http.Request, message M) M {
	if body, err := io.ReadAll(r.Body); err == nil {
		if err := proto.Unmarshal(body, message); err != nil {
			t.Errorf("%s: %v", r.URL, err)
		}
	}
	return message
}

func (r traceReceiver) Export(_ context.Context, request *collecttraces.ExportTraceServiceRequest) (*collecttraces.ExportTraceServiceResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, resource := range request.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, s := range scope.GetSpans() {
				r.spans = append(r.spans, span{s, serviceName(resource.GetResource())})
			}
		}
	}
	return new(collecttraces.ExportTraceServiceResponse), nil
}

func (r metricReceiver) Export(_ context.Context, request *collectmetrics.ExportMetricsServiceRequest) (*collectmetrics.ExportMetricsServiceResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, resource := range request.GetResourceMetrics() {
		for _, scope := range resource.GetScopeMetrics() {
			for _, metric := range scope.GetMetrics() {
				r.metrics = append(r.metrics, serviceName(resource.GetResource())+" "+metric.GetName())
			}
		}
	}
	return new(collectmetrics.ExportMetricsServiceResponse), nil
}

func serviceName(resource *otlpresource.Resource) string {
	for _, attribute := range resource.GetAttributes() {
		if attribute.GetKey() == "service.name" {
			return attribute.GetValue().GetStringValue()
		}
	}
	return ""
}

func (c *collector) received() (spans []span, metrics []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans), slices.Clone(c.metrics)
}
