package server

import (
	"context"
	"strings"
	"sync"

	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

type statusHandler struct {
	rekapv1.UnimplementedStatusServiceServer
	server *Server
}

func (h statusHandler) GetStatus(ctx context.Context, _ *rekapv1.GetStatusRequest) (*rekapv1.GetStatusResponse, error) {
	return &rekapv1.GetStatusResponse{Services: h.server.Status(ctx)}, nil
}

// Status asks each service for its figures.
func (s *Server) Status(ctx context.Context) (statuses []*rekapv1.ServiceStatus) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var reports sync.WaitGroup
	for i, findings := range s.health.latest() {
		service := s.services[i]
		status := &rekapv1.ServiceStatus{Name: service.Name, Serving: allWell(findings), Dependencies: findings}
		statuses = append(statuses, status)
		if service.Report != nil {
			reports.Go(func() {
				service.Report(ctx, status)
				for i, warning := range status.Warnings {
					status.Warnings[i] = strings.ToValidUTF8(warning, "?") // one bad byte would fail the whole response
				}
			})
		}
	}
	reports.Wait()
	return statuses
}
