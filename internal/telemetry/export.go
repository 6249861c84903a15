package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

const (
	protocolGRPC = "grpc"
	protocolHTTP = "http/protobuf"
)

// export chooses a signal's exporter, which then reads the other OTEL_EXPORTER_OTLP_* variables itself.
type export[E any] struct {
	// signal is spelt as in the variables' names.
	signal string
	// inert are the values of OTEL_SIGNAL_EXPORTER that send nothing.
	inert              []string
	overGRPC, overHTTP func(context.Context) (E, error)
}

var (
	traceExport = export[sdktrace.SpanExporter]{
		signal: "TRACES", inert: []string{"none"},
		overGRPC: func(ctx context.Context) (sdktrace.SpanExporter, error) { return otlptracegrpc.New(ctx) },
		overHTTP: func(ctx context.Context) (sdktrace.SpanExporter, error) { return otlptracehttp.New(ctx) },
	}
	metricExport = export[sdkmetric.Exporter]{
		signal: "METRICS", inert: []string{"none", "prometheus"},
		overGRPC: func(ctx context.Context) (sdkmetric.Exporter, error) { return otlpmetricgrpc.New(ctx) },
		overHTTP: func(ctx context.Context) (sdkmetric.Exporter, error) { return otlpmetrichttp.New(ctx) },
	}
)

// open only warns of unfit variables, as OpenTelemetry's specification asks: they are often set for a whole cluster.
func (e export[E]) open(ctx context.Context, getenv func(string) string, log *slog.Logger) (exporter E, ok bool) {
	protocol, err := e.protocol(getenv)
	switch protocol {
	case protocolGRPC:
		exporter, err = e.overGRPC(ctx)
	case protocolHTTP:
		exporter, err = e.overHTTP(ctx)
	}
	if err != nil {
		log.Warn(strings.ToLower(e.signal)+" are not exported", "cause", err)
	}
	return exporter, protocol != "" && err == nil
}

// protocol is empty if the signal is not to be exported.
func (e export[E]) protocol(getenv func(string) string) (string, error) {
	word := func(name string) string { return strings.ToLower(strings.TrimSpace(getenv(name))) }
	// A signal's own variable goes before the general one.
	otlpVariable := func(suffix string) string {
		if own := "OTEL_EXPORTER_OTLP_" + e.signal + "_" + suffix; word(own) != "" {
			return own
		}
		return "OTEL_EXPORTER_OTLP_" + suffix
	}
	exporterName, endpointName, protocolName := "OTEL_"+e.signal+"_EXPORTER", otlpVariable("ENDPOINT"), otlpVariable("PROTOCOL")
	exporters := strings.FieldsFunc(word(exporterName), func(r rune) bool { return r == ',' || r == ' ' })
	endpoint, protocol := word(endpointName), cmp.Or(word(protocolName), protocolHTTP)

	if word("OTEL_SDK_DISABLED") == "true" || len(exporters) == 0 && endpoint == "" {
		return "", nil
	}
	if len(exporters) > 0 && !slices.Contains(exporters, "otlp") {
		for _, exporter := range exporters {
			if !slices.Contains(e.inert, exporter) {
				return "", fmt.Errorf("%s names %.40q; use otlp or %s", exporterName, exporter, strings.Join(e.inert, " or "))
			}
		}
		return "", nil
	}
	if protocol != protocolGRPC && protocol != protocolHTTP {
		return "", fmt.Errorf("%s is %.40q; use %s or %s", protocolName, protocol, protocolGRPC, protocolHTTP)
	}
	if endpoint != "" && !isEndpoint(endpoint, protocol) {
		// The value is left out, as it may hold a password.
		return "", fmt.Errorf("%s is not a collector's URL; write it as http://HOST:PORT or https://HOST:PORT", endpointName)
	}
	return protocol, nil
}

// isEndpoint keeps an exporter from falling back on its default, which is localhost.
func isEndpoint(endpoint, protocol string) bool {
	address, err := url.Parse(endpoint)
	if err != nil {
		return false
	}
	if address.Scheme == "http" || address.Scheme == "https" {
		return address.Host != ""
	}
	return protocol == protocolGRPC // which has target names of its own
}
