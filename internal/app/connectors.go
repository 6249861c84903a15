package app

import (
	"context"

	"github.com/rekap/rekap/internal/connect"
	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/settings"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// readConnectors comes before the services are built, as a file may configure one of them.
func (p *process) readConnectors() error {
	for _, path := range p.options.ConnectorFiles {
		connector, err := connect.ReadFile(path)
		if err != nil {
			return settings.Usagef("--connector: %w", err)
		}
		p.connectors = append(p.connectors, connector)
	}
	return nil
}

// withPlugin makes the process run connectors of a service's kind, and returns
// the service with their warnings added to its status.
func (a *assembly) withPlugin(service server.Service, plugin connect.Plugin) server.Service {
	if a.worker == nil {
		a.worker = connect.NewWorker(a.runtime.Kafka, a.Pipeline.Events.Name+"-rekap-connectors", a.log)
		a.worker.Providers, a.worker.Version = connect.Providers{Dir: a.options.ConfigDir, Env: a.options.ConfigEnv}, a.options.Version
	}
	if a.folder != nil && a.folder.Broker() != nil {
		a.worker.KeepInFolder(a.folder.ConnectorsPath())
	}
	a.worker.AddPlugin(plugin)
	report := service.Report
	service.Report = func(ctx context.Context, status *rekapv1.ServiceStatus) {
		if report != nil {
			report(ctx, status)
		}
		status.Warnings = append(status.Warnings, a.worker.Warnings(ctx, plugin)...)
	}
	return service
}

// hostConnectors gives each file to the plugin of its class, now that all plugins are known.
func (p *process) hostConnectors(shell *server.Server) error {
	if p.worker == nil {
		return settings.Require(len(p.connectors) == 0, "--connector: this service runs no connectors; give the file to another")
	}
	for i, connector := range p.connectors {
		if err := p.worker.AddFile(connector); err != nil {
			return settings.Usagef("--connector: %s: %w", p.options.ConnectorFiles[i], err)
		}
	}
	shell.Add(server.Companion{Routes: p.worker.Routes, Run: p.worker.Run})
	return nil
}
