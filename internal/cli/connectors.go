package cli

import (
	"context"

	"github.com/rekap/rekap/internal/connect"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/server"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// readConnectors comes before the services are built, as a file may configure one of them.
func (p *process) readConnectors() error {
	for _, path := range p.flags.Connector {
		connector, err := connect.ReadFile(path)
		if err != nil {
			return usagef("--connector: %w", err)
		}
		p.connectors = append(p.connectors, connector)
	}
	return nil
}

// withPlugin makes the process run connectors of a service's kind, and returns
// the service with their warnings added to its status.
func (p *process) withPlugin(service server.Service, plugin connect.Plugin, pipeline *pipelineFlags, cluster *kafka.Cluster) server.Service {
	if p.worker == nil {
		p.worker = connect.NewWorker(cluster, pipeline.EventsTopic+"-rekap-connectors", p.log)
	}
	if p.folder != nil && p.folder.Broker() != nil {
		p.worker.KeepInFolder(p.folder.ConnectorsPath())
	}
	p.worker.AddPlugin(plugin)
	report := service.Report
	service.Report = func(ctx context.Context, status *rekapv1.ServiceStatus) {
		if report != nil {
			report(ctx, status)
		}
		status.Warnings = append(status.Warnings, p.worker.Warnings(ctx, plugin)...)
	}
	return service
}

// hostConnectors gives each file to the plugin of its class, now that all plugins are known.
func (p *process) hostConnectors(shell *server.Server) error {
	if p.worker == nil {
		return checkThat(len(p.connectors) == 0, "--connector: this service runs no connectors; give the file to another")
	}
	for i, connector := range p.connectors {
		if err := p.worker.AddFile(connector); err != nil {
			return usagef("--connector: %s: %w", p.flags.Connector[i], err)
		}
	}
	shell.Add(server.Companion{Routes: p.worker.Routes, Run: p.worker.Run})
	return nil
}
