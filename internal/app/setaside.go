package app

import (
	"context"

	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/server/setaside"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// hostSetAside serves the set-aside records of the services' jobs, and adds the warnings about their
// topics to each one's status. It returns nil if no service has jobs.
func (p *process) hostSetAside(services []server.Service) (hosted *setaside.Service) {
	var all []setaside.Jobs
	for i, service := range services {
		if jobs, ok := server.HandlerAs[setaside.Jobs](service); ok {
			all = append(all, jobs)
			services[i].Report = func(ctx context.Context, status *rekapv1.ServiceStatus) {
				service.Report(ctx, status)
				status.Warnings = append(status.Warnings, setaside.Warnings(ctx, jobs.SetAsideTopics())...)
			}
		}
	}
	if len(all) == 0 {
		return nil
	}
	if p.worker != nil {
		all = append(all, p.worker)
	}
	hosted = setaside.NewService(p.log, all...)
	p.companions = append(p.companions, server.Companion{
		API: &rekapv1.SetAsideService_ServiceDesc, Handler: hosted, Run: hosted.Run, Unlisted: !hosted.HasDefault(),
	})
	return hosted
}
