package engine

import (
	"context"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
)

const (
	// The first pauses are short, so that a job that is often restarted gets its turn.
	firstPurgePause, longestPurgePause = time.Second, 30 * time.Second
	// A failure is logged once it has lasted this long, and then as often.
	purgeWarningInterval = 5 * time.Minute
)

// purgeShuffle deletes the blocks of an ordered shuffle that this instance's tasks have stepped, until ctx ends.
func (e *Engine) purgeShuffle(ctx context.Context) error {
	purged, quietSince := map[int32]stream.Position{}, time.Now()
	for pause := firstPurgePause; ; pause = min(2*pause, longestPurgePause) {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		if err := e.purgeOwned(ctx, purged); err == nil {
			quietSince = time.Now()
		} else if time.Since(quietSince) >= purgeWarningInterval {
			quietSince = time.Now()
			e.config.Log.Warn("the repartition topic grows, since its processed records cannot be deleted", "err", err)
		}
	}
}

func (e *Engine) purgeOwned(ctx context.Context, purged map[int32]stream.Position) error {
	for _, partition := range e.Owned() {
		checkpoint, _, err := e.Read(ctx, partition)
		if err != nil || checkpoint.Shuffle == nil {
			return err
		}
		if stepped := checkpoint.Places[len(checkpoint.Places)-1].Position; stepped != purged[partition] {
			if err := e.config.Kafka.Purge(ctx, partition, stepped); err != nil {
				return err
			}
			purged[partition] = stepped
		}
	}
	return nil
}
