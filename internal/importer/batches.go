package importer

import (
	"context"

	"github.com/rekap/rekap/internal/importer/linger"
)

// readBatches reads lines until next fails or ctx ends. It then calls end, and closes the channel after the last batch.
func readBatches[L any](ctx context.Context, next func() (L, error), size func(L) int, end func(error)) <-chan []L {
	lines, batches := make(chan L, 64), make(chan []L)
	go func() {
		defer close(lines)
		l, err := next()
		for err == nil && put(ctx, lines, l) {
			l, err = next()
		}
		end(err)
	}()
	go batchLines(ctx, lines, size, batches)
	return batches
}

func put[T any](ctx context.Context, queue chan<- T, item T) bool {
	select {
	case queue <- item:
		return true
	case <-ctx.Done():
		return false
	}
}

func batchLines[L any](ctx context.Context, lines <-chan L, size func(L) int, batches chan<- []L) {
	defer close(batches)
	for {
		var batch []L
		var bytes int
		select {
		case <-ctx.Done():
			return
		case first, open := <-lines:
			if !open {
				return
			}
			linger.Gather(first, lines, BatchLinger, func(l L) bool {
				batch, bytes = append(batch, l), bytes+size(l)
				return len(batch) == MaxBatchLines || bytes >= maxBatchBytes
			})
		}
		if !put(ctx, batches, batch) {
			return
		}
	}
}
