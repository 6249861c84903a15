package ops

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/stream"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/perekap"
)

// A producer may send records with old timestamps. They are backlog only if perekap has not taken them after this long.
const secondLookAfter = 2 * time.Second

func (r *round) backlog(ctx context.Context, result *rekapv1.Check) error {
	unprocessed, err := perekap.Unprocessed(ctx, r.Perekap.Config, r.Perekap.Inspector)
	if err != nil {
		return err
	}
	age, where, err := r.oldest(ctx, unprocessed)
	if err == nil && age > r.Backlog {
		time.Sleep(secondLookAfter)
		var later []stream.Extent
		if later, err = perekap.Unprocessed(ctx, r.Perekap.Config, r.Perekap.Inspector); err != nil {
			return err
		}
		for i, was := range unprocessed {
			if j := slices.IndexFunc(later, func(e stream.Extent) bool { return e.Topic == was.Topic && e.Partition == was.Partition }); j >= 0 {
				unprocessed[i].Start = later[j].Start
			}
		}
		age, where, err = r.oldest(ctx, unprocessed)
	}
	if err != nil {
		return err
	}
	result.Value, result.Measured = new(age.Seconds()), "0s: no record waits"
	if where != nil {
		result.Measured = fmt.Sprintf("%s, in %s partition %d", age.Round(time.Second), where.Topic, where.Partition)
	}
	if decide(result, ""); age > r.Backlog {
		decide(result, "start perekap if `rekap status` does not show it serving; if it does, run more instances, up to one for each partition")
	}
	return nil
}

// oldest returns no extent if none holds a record.
func (r *round) oldest(ctx context.Context, extents []stream.Extent) (age time.Duration, where *stream.Extent, err error) {
	config := &r.Perekap.Engine
	for _, extent := range extents {
		at, found, err := config.Kafka.OldestTime(ctx, config.Group, extent)
		if err != nil {
			return 0, nil, err
		}
		if waited := max(0, time.Since(at)); found && (where == nil || waited > age) {
			age, where = waited, &extent
		}
	}
	return age, where, nil
}
