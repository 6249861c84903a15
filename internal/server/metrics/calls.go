// Package metrics measures and traces a server's calls, and exports its status as metrics.
package metrics

import (
	"net/http"
	"slices"
	"strings"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"google.golang.org/grpc/stats"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/rekap/rekap/internal/server"
)

// Observer must be called after telemetry.Start.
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
	serviceName, methodName, _ := strings.Cut(strings.TrimPrefix(call.FullMethodName, "/"), "/")
	descriptor, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(serviceName)) // nil is no service
	service, ok := descriptor.(protoreflect.ServiceDescriptor)
	if !ok || service.ParentFile().Package() != "rekap.v1" || service.Name() == "StatusService" {
		return false
	}
	method := service.Methods().ByName(protoreflect.Name(methodName))
	return method != nil && !method.IsStreamingClient() && !method.IsStreamingServer()
}

// isObservedRequest leaves out the same, and the page's files.
func isObservedRequest(r *http.Request) bool {
	return !slices.Contains([]string{"/livez", "/healthz", "/metrics", "/v1/status", "/v1/summaries/watch", "/v1/rows/watch", "/"}, r.URL.Path) &&
		!strings.HasPrefix(r.URL.Path, "/assets/")
}
