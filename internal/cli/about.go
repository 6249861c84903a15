package cli

import (
	"cmp"

	"github.com/rekap/rekap/internal/check"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/server"
)

// reportLag lets the process answer for the progress of services that cannot.
func (p *process) reportLag(cluster *kafka.Cluster, pipeline *pipelineFlags) {
	p.lag = &check.CommittedLag{Kafka: cluster, Events: pipeline.EventsTopic, Summaries: pipeline.SummariesTopic}
}

func (p *process) about(services []server.Service) server.About {
	about := server.About{Version: versionName()}
	if p.lag == nil {
		return about
	}
	p.lag.Group = cmp.Or(services[len(services)-1].Group, p.lag.Events)
	p.lag.Stated = map[string][]kafka.Subscription{}
	for _, service := range services {
		p.lag.Stated[service.Name] = service.Inputs
	}
	about.Lag = p.lag.Of
	return about
}
