package server

import (
	"context"

	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
)

// healthHandler tells each watcher of a stop. The library's own Watch may end with its context before it has sent that.
type healthHandler struct {
	*health.Server
	serving context.Context
}

func (h healthHandler) Watch(request *grpc_health_v1.HealthCheckRequest, stream grpc_health_v1.Health_WatchServer) error {
	watcher := &healthWatcher{Health_WatchServer: stream}
	err := h.Server.Watch(request, watcher)
	if h.serving.Err() != nil && watcher.told == grpc_health_v1.HealthCheckResponse_SERVING {
		_ = stream.Send(&grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_NOT_SERVING}) // fails if the watcher has gone
	}
	return err
}

type healthWatcher struct {
	grpc_health_v1.Health_WatchServer
	told grpc_health_v1.HealthCheckResponse_ServingStatus
}

func (w *healthWatcher) Send(response *grpc_health_v1.HealthCheckResponse) error {
	w.told = response.GetStatus()
	return w.Health_WatchServer.Send(response)
}
