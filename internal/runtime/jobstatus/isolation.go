package jobstatus

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/rekap/rekap/internal/runtime/retry"
)

// Isolation keeps a job's fatal error from ending its process, and from failing the health of the other jobs.
type Isolation struct {
	// Enabled is set for a job from a folder of them.
	Enabled bool
	failure retry.Problem
}

// Contain takes what a job's run has returned, and returns what the process should end with.
func (i *Isolation) Contain(ctx context.Context, log *slog.Logger, err error) error {
	if !i.Enabled || err == nil || ctx.Err() != nil {
		return err
	}
	log.Error("a job has stopped, and the others go on; repair the cause, and restart the process", "cause", err)
	i.failure.Set(fmt.Errorf("it has stopped until the process is restarted: %w", err))
	return nil
}

// Probe passes once the job has failed.
func (i *Isolation) Probe(probe func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if i.failure.Err() != nil {
			return nil
		}
		return probe(ctx)
	}
}

// Explain puts a failure in the job's report.
func (i *Isolation) Explain(report *Report) {
	if err := i.failure.Err(); err != nil {
		report.Problem, report.Failed = err, true
	}
}
