package app

import (
	"context"
	"errors"
	"time"

	"github.com/rekap/rekap/internal/check"
	"github.com/rekap/rekap/internal/settings"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/perekap"
)

// Progress shows long work that goes through several steps.
type Progress interface {
	Show(step string, done, total int64)
	Clear()
}

// Check is `rekap check`.
type Check struct {
	Stores  Stores
	Checker check.Checker
	// Every, if set, is the interval at which the checks are repeated and served.
	Every       time.Duration
	Changed     perekap.ChangedRules
	NewProgress func() Progress
	// Report is given the results of each round.
	Report func([]*rekapv1.Check) error
}

// Run checks once, or until ctx ends.
func (c *Check) Run(ctx context.Context, options *Options) error {
	return runProcess(ctx, options, func(ctx context.Context, p *process) error {
		// The files only say where the history is; this command runs no connector.
		files := &process{options: options, log: p.log, connectors: p.connectors}
		p.connectors = nil
		var wrongUsage error
		c.Checker.Limits.SinkTimeout, c.Checker.WithoutSensors = c.Stores.SinkTimeout, c.Stores.Jobs.WithoutSensors
		c.Checker.WithoutSummaries = len(c.Stores.Jobs.Summaries) == 0
		c.Checker.With = func(ctx context.Context, use func(*check.System)) error {
			err := c.Stores.inspect(ctx, files, func(system *check.System) error {
				progress := c.NewProgress()
				defer progress.Clear()
				system.Perekap.Changed, system.Perekap.Progress = c.Changed, progress.Show
				use(system)
				return nil
			})
			if errors.As(err, new(settings.UsageError)) {
				wrongUsage = err
			}
			return err
		}
		report := func(checks []*rekapv1.Check) error {
			if wrongUsage != nil {
				return wrongUsage
			}
			return c.Report(checks)
		}
		if c.Every == 0 {
			c.Checker.Run(ctx)
			return report(c.Checker.Results())
		}
		if err := p.openListeners(); err != nil {
			return err
		}
		return p.serve(ctx, p.logReady, check.Scheduled(&c.Checker, c.Every, report))
	})
}
