package engine

import (
	"context"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/runtime/retry"
	"github.com/rekap/rekap/internal/runtime/stream"
)

// CatchUp waits until the job has committed the results of all that its inputs hold now, whichever instances run it.
func (e *Engine) CatchUp(ctx context.Context) error {
	if err := e.awaitEnds(ctx); err != nil {
		return err
	}
	return e.awaitEnds(ctx) // for the records that were forwarded meanwhile
}

func (e *Engine) awaitEnds(ctx context.Context) error {
	var first []stream.Progress
	return retry.Poll(ctx, 250*time.Millisecond, 0, func() (bool, error) {
		checkpoints, err := e.Checkpoints(ctx)
		if err != nil {
			return false, err
		}
		present, err := e.Progress(ctx, checkpoints)
		if first == nil {
			first = present
		}
		return !slices.ContainsFunc(first, func(was stream.Progress) bool {
			i := slices.IndexFunc(present, func(is stream.Progress) bool { return is.Topic == was.Topic && is.Partition == was.Partition })
			return i >= 0 && present[i].Position < min(was.End, present[i].End) // an end goes down if its topic is created again
		}), err
	})
}
