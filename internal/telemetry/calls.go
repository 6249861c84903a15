package telemetry

import (
	"net/http"
	"slices"
	"strings"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"google.golang.org/grpc/stats"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/rekap/rekap/internal/server"
)

// callDurations gives the libraries' histograms the buckets of our own; gRPC's has over forty.
var callDurations = sdkmetric.NewView(
	sdkmetric.Instrument{Name: "*.server.*.duration"},
	sdkmetric.Stream{Aggregation: sdkmetric.AggregationExplicitBucketHistogram{Boundaries: secondsBuckets}},
)

// Observer measures and traces a server's calls, and makes metrics of its status. It must be made after Start.
func Observer() server.Observer {
	return server.Observer{
		GRPC:  otelgrpc.NewServerHandler(otelgrpc.WithFilter(isObservedRPC)),
		HTTP:  otelhttp.NewMiddleware("http", otelhttp.WithFilter(isObservedRequest)),
		Watch: watchStatus,
	}
}

// isObservedRPC leaves out what is polled, streams, whose spans might never end, and
// methods that do not exist, whose names would be labels of a caller's choosing.
func isObservedRPC(call *stats.RPCTagInfo) bool {
	name := strings.ReplaceAll(strings.TrimPrefix(call.FullMethodName, "/"), "/", ".")
	descriptor, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(name)) // nil is no method
	method, ok := descriptor.(protoreflect.MethodDescriptor)
	return ok && method.ParentFile().Package() == "rekap.v1" && method.Parent().Name() != "StatusService" &&
		!method.IsStreamingClient() && !method.IsStreamingServer()
}

func isObservedRequest(r *http.Request) bool {
	return !slices.Contains([]string{"/livez", "/healthz", "/metrics", "/v1/status"}, r.URL.Path) &&
		r.Header.Get("Accept") != "text/event-stream"
}
