package backup

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/replay"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
)

// ErrNotEmpty is wrapped by the errors that refuse stores which are in use.
var ErrNotEmpty = errors.New("a restore fills only empty stores, so nothing was written. Name another --prefix, data folder or cluster")

// Target is where a job is restored.
type Target struct {
	// Engine.Stores may be nil.
	Engine engine.Config
	// Timeout is how long to wait for a crashed instance to leave the group.
	Timeout  time.Duration
	Progress replay.Progress
}

// Check refuses a job that this rekap cannot read, and a target that has state. One that has run and read nothing has none.
func (t *Target) Check(ctx context.Context, job *Job, known stream.Format) error {
	if err := (&task.Checkpoint{Kind: job.Kind, Version: job.Version}).CheckFormat(known); err != nil {
		return err
	}
	if members, err := t.Engine.Kafka.Members(ctx, t.Engine.Group); err != nil || members > 0 {
		return cmp.Or(err, t.explainBusy(replay.ErrBusy))
	}
	inspector := t.Engine.Journals.Inspect(&t.Engine)
	for partition, hasRun := int32(0), true; hasRun; partition++ {
		hasRun = false
		err := inspector.State(ctx, partition, func(piece []state.Change) error {
			hasRun = hasRun || len(piece) > 0
			if slices.ContainsFunc(piece, func(c state.Change) bool { return c.Key != task.CheckpointKey }) {
				return fmt.Errorf("group %s has state; %w", t.Engine.Group, ErrNotEmpty)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *Target) explainBusy(err error) error {
	if errors.Is(err, replay.ErrBusy) {
		return fmt.Errorf("job %s is running; stop every instance, and run this again", t.Engine.Group)
	}
	return err
}

// Restore gives a job's tasks their state, and then calls rest. Until that has succeeded, the job refuses to start.
// The logic must be stream.Portable, and its keys divided among all tasks.
func Restore[T any](ctx context.Context, r *Reader, saved *Job, target Target, job engine.Job[T], rest func(context.Context) error) (err error) {
	scratch, err := replay.NewScratch(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(target.explainBusy(err), scratch.Close()) }()
	if target.Engine.Stores == nil {
		target.Engine.Stores = scratch.Stores
	}
	ledgers := make([][]byte, len(saved.Saved))
	for i := range ledgers {
		ledgers[i] = saved.Saved[i]
	}
	target.Engine.Incomplete = true
	repair := replay.Repair[T]{
		Engine: &target.Engine, Job: job, Timeout: target.Timeout, Finish: rest,
		Find: func(ctx context.Context, _ func([]stream.Record) error) error {
			return r.dealOut(ctx, saved, job.Tasks(), scratch)
		},
		Mend: func(ctx context.Context, partition int32, logic stream.Logic[T], tx stream.Tx) {
			target.Progress("restoring the state of "+target.Engine.Group, int64(partition), int64(job.Tasks()))
			portable := logic.(stream.Portable)
			portable.Inherit(tx, ledgers)
			stream.Abort(replay.Merge(ctx, "", scratch.Table(everyTask), scratch.Table(strconv.Itoa(int(partition))), func(_ string, shared, own []byte) error {
				portable.Import(tx, append(shared, own...))
				tx.MayCommit()
				return nil
			}))
		},
	}
	if err := repair.Do(ctx); err != nil {
		return err
	}
	// Each task commits once more, without that mark.
	target.Engine.Incomplete, repair.Finish = false, nil
	repair.Find = func(context.Context, func([]stream.Record) error) error { return nil }
	repair.Mend = func(context.Context, int32, stream.Logic[T], stream.Tx) {}
	return repair.Do(ctx)
}

// Parcels visits a job's state. Partition is that of the task that had the parcel.
func (r *Reader) Parcels(job *Job, visit func(partition int32, p stream.Parcel) error) error {
	return r.Each(job.Section(stateSection), func(entry []byte) error {
		u := stream.Unpacker{Data: entry}
		partition, order, key := int32(u.Int()), [2]int64{u.Int(), u.Int()}, u.Bytes()
		return visit(partition, stream.Parcel{Key: key, Order: order, Data: u.Data})
	})
}

const everyTask = "all"

// dealOut sorts the parcels into a table for each task, and one for those that all get.
func (r *Reader) dealOut(ctx context.Context, job *Job, tasks int32, scratch *replay.Scratch) error {
	pending, size, count := map[string][]state.Change{}, 0, uint64(0)
	flush := func() (err error) {
		for table, changes := range pending {
			err = errors.Join(err, scratch.Table(table).Put(ctx, changes))
		}
		clear(pending)
		size = 0
		return err
	}
	err := r.Parcels(job, func(owner int32, p stream.Parcel) error {
		if !job.Misplaced {
			owner = stream.PartitionFor(p.Key, tasks)
		}
		table := strconv.Itoa(int(owner))
		if p.Key == nil {
			table = everyTask
		}
		var order []byte
		for _, n := range []uint64{uint64(p.Order[0]) ^ 1<<63, uint64(p.Order[1]) ^ 1<<63, count} { // negative numbers sort first
			order = binary.BigEndian.AppendUint64(order, n)
		}
		pending[table] = append(pending[table], state.Change{Key: string(order), Value: p.Data})
		if count, size = count+1, size+len(p.Data)+100; size < batchBytes {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}
