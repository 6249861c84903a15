package server

import (
	"context"
	"strings"
	"sync"

	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// About is what a process knows beside its services' own reports.
type About struct {
	Version string
	// Lag, if set, returns a service's progress by its consumer group's offsets, or none if it does not know that group.
	Lag func(ctx context.Context, service string) ([]*rekapv1.InputProgress, error)
	// Behind, if set, returns the status of the services to which the process passes calls on.
	Behind func(context.Context) ([]*rekapv1.ServiceStatus, error)
}

type statusHandler struct {
	rekapv1.UnimplementedStatusServiceServer
	server *Server
}

func (h statusHandler) GetStatus(ctx context.Context, _ *rekapv1.GetStatusRequest) (*rekapv1.GetStatusResponse, error) {
	response := new(rekapv1.GetStatusResponse)
	if behind := h.server.about.Behind; behind != nil {
		var err error
		if response.Services, err = behind(ctx); err != nil {
			return nil, err
		}
	}
	response.Services = append(response.Services, h.server.Status(ctx)...)
	return response, nil
}

func (h statusHandler) GetLag(ctx context.Context, request *rekapv1.GetLagRequest) (*rekapv1.GetLagResponse, error) {
	if h.server.about.Lag == nil {
		return new(rekapv1.GetLagResponse), nil
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	inputs, err := h.server.about.Lag(ctx, request.GetService())
	if err != nil {
		return nil, api.Unavailable(err)
	}
	return &rekapv1.GetLagResponse{Inputs: inputs}, nil
}

// Status asks each service for its stats.
func (s *Server) Status(ctx context.Context) (statuses []*rekapv1.ServiceStatus) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var reports sync.WaitGroup
	for i, findings := range s.health.latest() {
		service := s.services[i]
		status := &rekapv1.ServiceStatus{Name: service.Name, Serving: allWell(findings), Dependencies: findings, Version: s.about.Version, Rules: service.Rules}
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
