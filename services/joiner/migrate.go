package joiner

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/replay"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
	"github.com/rekap/rekap/services/joiner/internal/join"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// migrator does the reading for one task's join.Migration. What must be put in order goes through a temporary file.
type migrator struct {
	*runner
	migration *join.Migration
	task      *task.Task[join.Entry]
	scratch   *replay.Scratch
}

func (r *runner) migrate(ctx context.Context, inputs []engine.Input, logic *join.Logic, t *task.Task[join.Entry]) (err error) {
	m := migrator{runner: r, migration: logic.Migration(), task: t}
	if m.migration == nil {
		return nil
	}
	if m.scratch, err = replay.NewScratch(ctx); err != nil {
		return fmt.Errorf("migrating the state: %w", err)
	}
	defer func() { err = errors.Join(err, m.scratch.Close()) }()
	if err := t.Apply(ctx, m.migration.Start); err != nil {
		return err
	}
	for _, side := range spec.Sides {
		if r.IsKeyedTable(side) {
			if err := m.reread(ctx, side, inputs[side]); err != nil {
				return fmt.Errorf("reading %s again to migrate the state: %w", inputs[side].Name, err)
			}
		}
	}
	if err := m.settle(ctx); err != nil {
		return fmt.Errorf("migrating the state: %w", err)
	}
	if err := t.Apply(ctx, m.migration.Finish); err != nil {
		return err
	}
	return t.Flush(ctx)
}

// reread applies what the task has read of a table.
func (m migrator) reread(ctx context.Context, side spec.Side, in engine.Input) error {
	m.task.Log.Info("reading a table again, once, since the stored rows lack their record keys", "topic", in.Name)
	extents, err := m.config.Engine.Kafka.Extents(ctx, in.Topic)
	if err != nil {
		return err
	}
	records := m.scratch.Table(side.String())
	for _, place := range m.task.Places() {
		if place.Input != int(side) {
			continue
		}
		extents[place.Partition].End = place.Offset
		if err := m.copyInMergeOrder(ctx, side, extents[place.Partition], records); err != nil {
			return err
		}
	}
	for page, err := range records.Pages(ctx, "") {
		if err != nil {
			return err
		}
		entries, now := make([]join.Entry, len(page)), time.Now()
		for i, packed := range page {
			u := stream.Unpacker{Data: packed.Value}
			record := stream.Record{Topic: in.Name, Partition: int32(u.Int()), Offset: u.Int(), TimeMs: u.Int(), Key: u.Bytes(), Value: u.Bytes()}
			entries[i] = m.migration.Decode(side, &record, now)
		}
		if err := m.task.Apply(ctx, func(tx stream.Tx) { m.migration.Reread(tx, entries) }); err != nil {
			return err
		}
	}
	if !m.migration.ReadAll(side, extents) {
		m.task.Notify(fmt.Sprintf("%s no longer holds every record that the join had read, so some stored rows may lack their record keys. "+
			"They stay until a record with their join key comes, and no tombstone deletes them before; send the table's rows again", in.Name))
	}
	return nil
}

// copyInMergeOrder sorts by the highest time so far in each partition, which gives the order of a task's merge.
func (m migrator) copyInMergeOrder(ctx context.Context, side spec.Side, extent stream.Extent, records replay.Table) error {
	highestMs := int64(math.MinInt64)
	return m.config.Engine.Kafka.Scan(ctx, m.Name, extent, func(batch stream.Batch) error {
		changes, now := make([]state.Change, len(batch.Records)), time.Now()
		for i, r := range batch.Records {
			entry := m.migration.Decode(side, &r, now)
			highestMs = max(highestMs, entry.MergeTimeMs())
			key := binary.BigEndian.AppendUint64(nil, uint64(highestMs)^1<<63) // negative times sort first
			key = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(key, uint32(r.Partition)), uint64(r.Offset))
			value := stream.PackBytes(stream.PackBytes(stream.PackInts(nil, int64(r.Partition), r.Offset, r.TimeMs), r.Key), r.Value)
			changes[i] = state.Change{Key: string(key), Value: value}
		}
		return records.Put(ctx, changes)
	})
}

// settle visits every join key. Only the journal can list them.
func (m migrator) settle(ctx context.Context) error {
	if err := m.task.Flush(ctx); err != nil {
		return err
	}
	roots, config := m.scratch.Table("roots"), &m.config.Engine
	err := config.Journals.Inspect(config).State(ctx, m.task.Partition, func(piece []state.Change) error {
		var changes []state.Change
		for _, change := range piece {
			if root, ok := join.RootToSettle(change.Key); ok && change.Value != nil {
				changes = append(changes, state.Change{Key: root, Value: []byte{1}})
			}
		}
		return roots.Put(ctx, changes)
	})
	if err != nil {
		return err
	}
	for page, err := range roots.Pages(ctx, "") {
		if err != nil {
			return err
		}
		keys := make([]string, len(page))
		for i := range page {
			keys[i] = page[i].Key
		}
		if err := m.task.Apply(ctx, func(tx stream.Tx) { m.migration.Settle(tx, keys) }); err != nil {
			return err
		}
	}
	return nil
}
