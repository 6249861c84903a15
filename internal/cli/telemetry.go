package cli

import "context"

// startTelemetry sets p.observer, adds /metrics to p.companions and wraps p.log.
func (p *process) startTelemetry(context.Context) error { return nil }
