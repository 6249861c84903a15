package joiner

import (
	"context"
	"slices"

	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
	"github.com/rekap/rekap/services/joiner/internal/join"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// A task has a client for each partition that it reads.
const maxPartitionsPerTask = 256

// checkPartitions refuses inputs whose equal keys would not meet.
func (r *runner) checkPartitions(ctx context.Context, inputs []engine.Input) error {
	var readWhole int32
	for _, in := range inputs {
		if in.Whole {
			readWhole += in.Partitions
		}
	}
	if readWhole > maxPartitionsPerTask {
		return stream.Fatalf("join %s: one task would read %d partitions, and the limit is %d; copartition the inputs instead",
			r.Name, readWhole, maxPartitionsPerTask)
	}
	if !r.Copartitioned() {
		return nil
	}
	left, right := inputs[spec.Left], inputs[spec.Right]
	if err := r.checkStoredPartitions(ctx, max(left.Partitions, right.Partitions)); err != nil {
		return err
	}
	if left.Partitions != right.Partitions {
		return stream.Fatalf("join %s: %s has %d partitions and %s has %d, so equal keys would not meet; "+
			"give both the same number, or set repartition: true", r.Name, left.Name, left.Partitions, right.Name, right.Partitions)
	}
	return nil
}

// checkStoredPartitions looks at every task before any starts, since one that holds nothing would go on and miss rows.
func (r *runner) checkStoredPartitions(ctx context.Context, partitions int32) error {
	settings, config := &join.Settings{Join: r.Join, Partitions: partitions}, &r.config.Engine
	var ledgers []*join.Ledger
	for inspector := config.Journals.Inspect(config); ; {
		saved, err := inspector.Sample(ctx, int32(len(ledgers)))
		if err != nil && !stream.IsFatal(err) {
			return err
		}
		if saved.Logic == nil && err == nil {
			return settings.CheckPartitions(ledgers)
		}
		ledger, unfit := settings.ReadLedger(saved.Logic)
		if err != nil || unfit != nil || !r.isOwn(saved) {
			return nil //nolint:nilerr // the engine refuses such state, with its real cause
		}
		if len(ledgers) == 0 && ledger.Partitions == partitions {
			return nil
		}
		ledgers = append(ledgers, ledger)
	}
}

func (r *runner) isOwn(saved task.Checkpoint) bool {
	return saved.CheckFormat(join.Format()) == nil && !slices.ContainsFunc(saved.Places, func(p task.Place) bool {
		return p.Input >= len(r.Inputs) || p.Topic != r.Inputs[p.Input].Topic
	})
}
