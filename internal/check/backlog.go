package check

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/joiner"
	"github.com/rekap/rekap/services/perekap"
)

// A producer may send records with old timestamps. They are backlog only if their job has not taken them after this long.
const secondLookAfter = 2 * time.Second

// jobBacklog is what waits for one job.
type jobBacklog struct {
	service string
	age     time.Duration
	// where is nil if no record waits.
	where *stream.Extent
	// holding are the transactions that the job waits for. One holds up the task's other inputs too.
	holding []*kafka.OpenTransaction
}

func (r *round) backlog(ctx context.Context, result *rekapv1.Check) error {
	worst, err := r.backlogOf(ctx, "perekap", func() ([]stream.Extent, error) {
		if r.WithoutSensors && len(r.Jobs) == 0 {
			return nil, nil
		}
		return perekap.Unprocessed(ctx, r.Perekap.Config, r.Perekap.Inspector)
	})
	if err != nil {
		return err
	}
	holding := worst.holding
	for _, file := range r.Joins {
		b, err := r.backlogOf(ctx, "the joiner", func() ([]stream.Extent, error) { return joiner.Unprocessed(ctx, file, r.Perekap.Engine) })
		if err != nil {
			return err
		}
		holding = append(holding, b.holding...)
		if worst.where == nil || b.age > worst.age {
			worst = b
		}
	}
	result.Value, result.Measured = new(worst.age.Seconds()), "0s: no record waits"
	if worst.where != nil {
		result.Measured = fmt.Sprintf("%s, in %s partition %d", worst.age.Round(time.Second), worst.where.Topic, worst.where.Partition)
	}
	switch {
	case worst.age <= r.Backlog:
		decide(result, "")
	case len(worst.holding) > 0:
		decide(result, worst.holding[0].String())
	default:
		decide(result, fmt.Sprintf("start %s if `rekap status` does not show it serving; if it does, run more instances, up to one for each partition", worst.service))
	}
	for _, open := range holding {
		if text := open.String(); text != result.GetNextStep() && !slices.Contains(result.GetWarnings(), text) {
			result.Warnings = append(result.Warnings, text)
		}
	}
	return nil
}

func (r *round) backlogOf(ctx context.Context, service string, unprocessed func() ([]stream.Extent, error)) (jobBacklog, error) {
	waiting, err := unprocessed()
	if err != nil {
		return jobBacklog{}, err
	}
	if b, err := r.measureBacklog(ctx, service, waiting); err != nil || b.age <= r.Backlog {
		return b, err
	}
	time.Sleep(secondLookAfter)
	later, err := unprocessed()
	if err != nil {
		return jobBacklog{}, err
	}
	for i := range min(len(waiting), len(later)) {
		if later[i].Topic == waiting[i].Topic && later[i].Partition == waiting[i].Partition {
			waiting[i].Start = later[i].Start
		}
	}
	return r.measureBacklog(ctx, service, waiting)
}

func (r *round) measureBacklog(ctx context.Context, service string, waiting []stream.Extent) (jobBacklog, error) {
	b, config := jobBacklog{service: service}, &r.Perekap.Engine
	for _, extent := range waiting {
		backlog, err := config.Kafka.Backlog(ctx, config.Group, extent)
		if err != nil {
			return b, err
		}
		if waited := max(0, time.Since(backlog.Oldest)); !backlog.Oldest.IsZero() && (b.where == nil || waited > b.age) {
			b.age, b.where = waited, &extent
		}
		if backlog.Behind != nil {
			b.holding = append(b.holding, backlog.Behind)
		}
	}
	return b, nil
}
