// Package telemetry is the process's OpenTelemetry: its providers and exporters,
// the services' metrics, and the traces that travel in Kafka headers.
package telemetry

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
)

const (
	scope = "github.com/rekap/rekap"
	// A stop waits this long for a collector to take what is left.
	flushTimeout = 2 * time.Second
	// Each scrape asks Kafka and the stores, so only a few may wait at once.
	maxScrapes = 4
	// A collector that is down is logged this often.
	reminderInterval = time.Minute
)

// Providers are the global ones of a process.
type Providers struct {
	registry  *prometheus.Registry
	shutdowns []func(context.Context) error
}

// Start installs the global providers as the OTEL_* variables say. Unless they
// name a collector, nothing is dialled and nothing is traced.
func Start(ctx context.Context, serviceName string, log *slog.Logger) (*Providers, error) {
	otel.SetLogger(logr.FromSlogHandler(log.Handler()))
	otel.SetErrorHandler(&errorLog{log: log})
	p := &Providers{registry: prometheus.NewRegistry()}
	p.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	scraped, err := otelprometheus.New(otelprometheus.WithRegisterer(p.registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return nil, err
	}
	identity := newResource(ctx, serviceName)

	options := []sdkmetric.Option{sdkmetric.WithResource(identity), sdkmetric.WithReader(scraped), sdkmetric.WithView(callDurations)}
	if exporter, ok := metricExport.open(ctx, os.Getenv, log); ok {
		options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
	}
	meters := sdkmetric.NewMeterProvider(options...)
	otel.SetMeterProvider(meters)
	p.shutdowns = append(p.shutdowns, meters.Shutdown)

	if exporter, ok := traceExport.open(ctx, os.Getenv, log); ok {
		tracers := sdktrace.NewTracerProvider(sdktrace.WithResource(identity), sdktrace.WithBatcher(exporter))
		traceWith(tracers)
		otel.SetTextMapPropagator(propagation.TraceContext{})
		p.shutdowns = append(p.shutdowns, tracers.Shutdown)
	}
	return p, nil
}

func newResource(ctx context.Context, serviceName string) *resource.Resource {
	host, _ := os.Hostname() // the process id alone will do
	identity, err := resource.New(ctx,
		resource.WithAttributes(semconv.ServiceName(serviceName), semconv.ServiceInstanceID(fmt.Sprint(host, "/", os.Getpid()))),
		resource.WithTelemetrySDK(),
		resource.WithFromEnv(), // last, so that it wins
	)
	if err != nil {
		otel.Handle(err) // the resource has all but the invalid attributes
	}
	return identity
}

// Routes serves the metrics to Prometheus.
func (p *Providers) Routes(mux *http.ServeMux) {
	mux.Handle("GET /metrics", promhttp.HandlerFor(p.registry, promhttp.HandlerOpts{
		MaxRequestsInFlight: maxScrapes, ErrorHandling: promhttp.ContinueOnError,
	}))
}

// Close exports what is left. A collector that is down is logged, and fails no stop.
func (p *Providers) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	var flushes sync.WaitGroup
	for _, shutdown := range p.shutdowns {
		flushes.Go(func() {
			if err := shutdown(ctx); err != nil {
				otel.Handle(err)
			}
		})
	}
	flushes.Wait()
}

// errorLog takes the SDK's errors, which repeat at every export.
type errorLog struct {
	log *slog.Logger

	mu       sync.Mutex
	loggedAt time.Time
}

func (f *errorLog) Handle(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	level := slog.LevelDebug
	if time.Since(f.loggedAt) >= reminderInterval {
		level, f.loggedAt = slog.LevelWarn, time.Now()
	}
	f.log.Log(context.Background(), level, "telemetry is incomplete; check the OTEL_* variables and the collector", "cause", err)
}
