package cli

import (
	"context"
	"fmt"

	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/server/metrics"
	"github.com/rekap/rekap/internal/telemetry"
)

// startTelemetry comes before anything else is opened, so that it is closed last and exports the last commit.
func (p *process) startTelemetry(ctx context.Context) error {
	providers, err := telemetry.Start(ctx, "rekap-"+p.name, p.log)
	if err != nil {
		return fmt.Errorf("starting telemetry: %w", err)
	}
	p.atExit(func() error { providers.Close(); return nil })
	p.log, p.observer = telemetry.WithTraceIDs(p.log), metrics.Observer()
	p.companions = append(p.companions, server.Companion{Routes: providers.Routes})
	return nil
}
