package perekap

import (
	"context"
	"errors"
	"time"

	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/replay"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/perekap/internal/window"
)

// Apply is Replay with perekap stopped, after which the state, the summary topic and the table are made to agree
// with the log. Each window is repaired in one commit with its summary, so an Apply that is cut short can be run again.
// It waits up to the timeout for a crashed perekap to leave its group. Engine.Stores may be nil.
func Apply(ctx context.Context, config ReplayConfig, timeout time.Duration) (ReplayResult, error) {
	result, err := withReplayer(ctx, config, func(r *replayer) error {
		var err error
		if r.topics.retractions, err = r.Engine.Kafka.EnsureTopic(ctx, engine.RetractionsTopic(r.Engine.Group)); err != nil {
			return err
		}
		if r.Engine.Stores == nil {
			r.Engine.Stores = r.scratch.Stores
		}
		r.rules.RetractionsTopic = r.topics.retractions.Name
		return replay.Repair[window.Event]{
			Engine: &r.Engine, Timeout: timeout, Job: newJob(r.topics, r.rules), Find: r.findToMend, Mend: r.mend, Finish: r.correctRows,
		}.Do(ctx)
	})
	if errors.Is(err, replay.ErrBusy) {
		err = errors.New("perekap is running in group " + config.Engine.Group + "; stop every instance, and run this again")
	}
	return result, err
}

func (r *replayer) findToMend(ctx context.Context, _ func([]stream.Record) error) error {
	if err := r.find(ctx, true); err != nil {
		return err
	}
	return r.noteReasons(ctx)
}

func (r *replayer) mend(ctx context.Context, partition int32, logic stream.Logic[window.Event], tx stream.Tx) {
	r.Progress("mending the state", int64(partition), int64(r.topics.events.Partitions))
	mended := logic.(*window.Logic)
	for page, err := range r.eachDifference(ctx) {
		stream.Abort(err)
		for _, d := range page {
			mended.Mend(tx, d.Finding, reader(ctx, r.recounted))
		}
	}
	if r.hasWholeLog {
		stream.Abort(replay.Merge(ctx, window.LoneIDPrefix, r.recounted, r.live, func(key string, recounted, live []byte) error {
			mended.MendLoneID(tx, key, recounted, live)
			return nil
		}))
	}
	if r.amendsFinal() {
		mended.NoteAmended()
	}
}

// noteReasons lets the books take an event that is now counted from the reason under which it stood.
func (r *replayer) noteReasons(ctx context.Context) (err error) {
	defer stream.Recover(&err)
	extents, err := r.Engine.Kafka.Extents(ctx, r.topics.setAside)
	if err != nil || r.result.Differing == 0 {
		return err
	}
	logic := window.New(r.rules, 0)
	for _, extent := range extents {
		err := r.Engine.Kafka.Scan(ctx, r.Engine.Group, extent, func(batch stream.Batch) error {
			var reasons []state.Change
			for i := range batch.Records {
				if key, reason, ok := logic.WasAside(&batch.Records[i]); ok {
					reasons = append(reasons, state.Change{Key: key, Value: reason})
				}
			}
			return r.recounted.Put(ctx, reasons)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *replayer) correctRows(ctx context.Context) error {
	for page, err := range r.eachDifference(ctx) {
		if err != nil {
			return err
		}
		var corrections []stream.Record
		for _, d := range page {
			if !d.HasNoRow {
				corrections = append(corrections, d.Correction)
			}
		}
		if err := r.History.Correct(ctx, corrections); err != nil {
			return err
		}
	}
	return nil
}
