package joiner

import (
	"cmp"
	"context"
	"slices"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/shuffle"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
	"github.com/rekap/rekap/services/joiner/internal/join"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

const (
	// A task reads ahead on each of its partitions.
	maxPartitionsPerTask = 256
	// Each task of a shuffle writes to every other with each commit.
	maxOwners = 32
)

// addShuffle gives the join its shuffle, which fixes the number of its tasks for good.
func (r *runner) addShuffle(ctx context.Context, topology *engine.Topology) error {
	cluster, config := r.config.Engine.Kafka, &r.config.Engine
	saved, err := config.Journals.Inspect(config).Sample(ctx, 0)
	if err == nil && saved.Logic != nil && r.isOwn(saved) {
		_, err = (&join.Settings{Join: r.Join}).ReadLedger(saved.Logic)
	}
	if err != nil {
		return err
	}
	var owners int32
	if saved.Shuffle != nil {
		owners = saved.Shuffle.Tasks()
	} else if saved.Logic != nil {
		owners = 1 // version 1 of the state has every key in its first task
	}
	topic, err := cluster.Describe(ctx, shuffle.Topic(r.Name))
	if kafka.IsMissingTopic(err) {
		widest := max(topology.Inputs[spec.Left].Partitions, topology.Inputs[spec.Right].Partitions)
		topic, err = cluster.EnsureTopic(ctx, cluster.PurgedTopic(shuffle.Topic(r.Name), cmp.Or(owners, min(widest, maxOwners))))
	}
	if err == nil && topic.Partitions < owners {
		topic, err = cluster.AddPartitions(ctx, topic, owners)
	}
	topology.Owners = cmp.Or(owners, min(topic.Partitions, maxOwners))
	topology.Inputs, topology.Outputs = append(topology.Inputs, engine.Input{Topic: topic, Shuffle: true}), append(topology.Outputs, topic)
	return err
}

// checkPartitions refuses inputs whose equal keys would not meet.
func (r *runner) checkPartitions(ctx context.Context, topology engine.Topology) error {
	if count := topology.PartitionsPerTask(); count > maxPartitionsPerTask && !r.Copartitioned() {
		return stream.Fatalf("join %s: one task would read %d partitions, and the limit is %d; copartition the inputs instead",
			r.Name, count, maxPartitionsPerTask)
	}
	if !r.Copartitioned() {
		return nil
	}
	left, right := topology.Inputs[spec.Left], topology.Inputs[spec.Right]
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
		return p.Input < len(r.Inputs) && p.Topic != r.Inputs[p.Input].Topic
	})
}
