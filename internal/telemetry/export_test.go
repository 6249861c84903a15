package telemetry

import (
	"strings"
	"testing"
)

func TestWhatTheVariablesExport(t *testing.T) {
	const endpoint = "EXPORTER_OTLP_ENDPOINT=http://collector:4318;"
	for _, c := range []struct{ variables, traces, metrics string }{
		{"", "", ""},
		{"EXPORTER_OTLP_ENDPOINT= ;TRACES_EXPORTER=;SERVICE_NAME=a;TRACES_SAMPLER=always_on;EXPORTER_OTLP_PROTOCOL=grpc", "", ""},
		{endpoint, protocolHTTP, protocolHTTP},
		{endpoint + "EXPORTER_OTLP_PROTOCOL=grpc;EXPORTER_OTLP_METRICS_PROTOCOL=http/protobuf", protocolGRPC, protocolHTTP},
		{"EXPORTER_OTLP_TRACES_ENDPOINT=https://collector/v1/traces", protocolHTTP, ""},
		{"METRICS_EXPORTER=prometheus, OTLP", "", protocolHTTP},
		{endpoint + "TRACES_EXPORTER=none", "", protocolHTTP},
		{endpoint + "METRICS_EXPORTER=prometheus", protocolHTTP, ""},
		{endpoint + "SDK_DISABLED=TRUE", "", ""},
		{endpoint + "SDK_DISABLED=false", protocolHTTP, protocolHTTP},
		{"EXPORTER_OTLP_ENDPOINT=collector:4317;EXPORTER_OTLP_TRACES_PROTOCOL=grpc", protocolGRPC, "OTEL_EXPORTER_OTLP_ENDPOINT"},
		{"EXPORTER_OTLP_ENDPOINT=127.0.0.1:4317;EXPORTER_OTLP_TRACES_PROTOCOL=grpc", "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT"},
		{"EXPORTER_OTLP_TRACES_ENDPOINT=http://me:secret@bad host", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", ""},
		{endpoint + "TRACES_EXPORTER=zipkin;EXPORTER_OTLP_PROTOCOL=http/json", "OTEL_TRACES_EXPORTER", "OTEL_EXPORTER_OTLP_PROTOCOL"},
	} {
		values := map[string]string{}
		for variable := range strings.SplitSeq(c.variables, ";") {
			name, value, _ := strings.Cut(variable, "=")
			values["OTEL_"+name] = value
		}
		// outcome is the protocol, or the variable that the error names.
		outcome := func(protocol string, err error) string {
			if err == nil {
				return protocol
			}
			if strings.Contains(err.Error(), "secret") {
				t.Errorf("a password is in: %v", err)
			}
			return protocol + strings.Fields(err.Error())[0]
		}
		getenv := func(name string) string { return values[name] }
		if traces, metrics := outcome(traceExport.protocol(getenv)), outcome(metricExport.protocol(getenv)); traces != c.traces || metrics != c.metrics {
			t.Errorf("%s: traces %q and metrics %q, want %q and %q", c.variables, traces, metrics, c.traces, c.metrics)
		}
	}
}
