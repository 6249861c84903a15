package app

import (
	"context"

	"github.com/rekap/rekap/internal/connect"
	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/server/api"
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
	p.connectors = append(p.connectors, p.options.FolderConnectors...)
	return nil
}

// withPlugin makes the process run connectors of a service's kind, and returns
// the service with their reports added to its status.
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
		for _, connector := range a.worker.Reports(ctx, plugin) {
			api.AddJob(status, connector)
		}
	}
	return service
}

// hostConnectors gives each file to the plugin of its class, now that all plugins are known. Of a folder's, it takes those that have one.
func (p *process) hostConnectors(shell *server.Server) error {
	if p.worker == nil {
		return settings.Require(len(p.options.ConnectorFiles) == 0, "--connector: this service runs no connectors; give the file to another")
	}
	for _, connector := range p.connectors {
		if connector.Isolated && !p.worker.Handles(connector) {
			continue
		}
		if err := p.worker.AddFile(connector); err != nil && connector.Isolated {
			p.leaveOut(WrongFile{connector.Path, err})
		} else if err != nil {
			return settings.Usagef("--connector: %s: %w", connector.Path, err)
		}
	}
	shell.Add(server.Companion{Routes: p.worker.Routes, Run: p.worker.Run})
	return nil
}
