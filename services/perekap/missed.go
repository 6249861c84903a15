package perekap

import (
	"context"
	"errors"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/internal/settings/summary"
)

// Missed updates are read in pieces of at most about this size, so that no reader waits for a client.
const windowsPerPiece, offsetsPerPiece = 10_000, 250_000

var errPieceIsFull = errors.New("the piece is full")

// sendMissed sends the newest value of each window that has changed since the resume point, up to where the hub takes over.
func (w *watch) sendMissed(ctx context.Context) error {
	if err := w.checkResumePoint(ctx); err != nil {
		return err
	}
	for partition, end := range w.hub.skipWaiting(w.watcher).offsets {
		for from := &w.point.offsets[partition]; *from < end; {
			next, err := w.readMissed(ctx, stream.Extent{Topic: w.tail.topic.Name, Partition: int32(partition), Start: *from, End: end})
			if err != nil {
				return api.Unavailable(err)
			}
			for *from != next {
				changes, isLast, err := w.hub.takeMissed(w.watcher)
				if err != nil {
					return err
				}
				if isLast {
					*from = next
				}
				if err := w.send(delivery{changes: changes}); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// checkResumePoint also lets the tail catch up, since the token may come from an instance that was ahead of this one.
func (w *watch) checkResumePoint(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	extents, err := w.tail.catchUp(ctx)
	if err != nil {
		return api.Unavailable(err)
	}
	missed, err := w.point.countMissed(w.tail.topic, extents)
	if err != nil || missed == 0 || w.config.Job != nil { // a declared job keys each window apart
		return err
	}
	limits, _ := w.tail.kafka.Limits(ctx, w.tail.topic.Name) // a topic can be read without the right to read its settings
	if limits.Compacted {
		return tokenExpired("%s is compacted, so it may have lost updates of earlier windows", w.tail.topic.Name)
	}
	return nil
}

// readMissed leaves the first piece of an extent with the hub, and returns the offset after it.
func (w *watch) readMissed(ctx context.Context, extent stream.Extent) (next int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	if err := w.hub.resuming.Acquire(ctx, 1); err != nil {
		return 0, errors.New("many watches are resuming at once; try again shortly")
	}
	defer w.hub.resuming.Release(1)

	extent.End = min(extent.End, extent.Start+offsetsPerPiece)
	var piece []*change
	places := map[summary.RowID]int{}
	err = w.tail.kafka.ReadTo(ctx, w.tail.group, extent, func(batch stream.Batch) error {
		batch = batch.Before(extent.End)
		for _, newest := range w.hub.readChanges(batch.Records) {
			if place, isKnown := places[newest.id]; isKnown {
				piece[place] = newest
			} else if w.watches(newest.id.Key) {
				places[newest.id], piece = len(piece), append(piece, newest)
			}
		}
		next = batch.Next
		if len(piece) >= windowsPerPiece {
			return errPieceIsFull
		}
		return nil
	})
	if err != nil && !errors.Is(err, errPieceIsFull) {
		return 0, err
	}
	w.hub.holdMissed(w.watcher, piece)
	return next, nil
}
