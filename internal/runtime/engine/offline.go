package engine

import (
	"context"
	"fmt"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
)

// Fence claims each journal of a job, which finishes or undoes any commit that was left open.
func Fence(ctx context.Context, config *Config, topology Topology, assignment kafka.Assignment) error {
	return eachJournal(ctx, config, topology, assignment, func(journal Journal, _ Lease) error {
		_, err := journal.Claim(ctx)
		return err
	})
}

// ApplyToEach opens each task of a stopped job, and commits a change without reading any input.
func ApplyToEach[T any](
	ctx context.Context, config *Config, job Job[T], assignment kafka.Assignment,
	change func(ctx context.Context, partition int32, logic stream.Logic[T], tx stream.Tx),
) error {
	return eachJournal(ctx, config, job.Topology, assignment, func(journal Journal, lease Lease) error {
		logic := job.NewLogic(lease.Partition)
		t, err := openTask(ctx, config, job, logic, journal, lease)
		if err == nil {
			err = t.Apply(ctx, func(tx stream.Tx) { change(ctx, lease.Partition, logic, tx) })
		}
		if err != nil {
			return err
		}
		return t.Flush(ctx)
	})
}

func eachJournal(ctx context.Context, config *Config, topology Topology, assignment kafka.Assignment, use func(Journal, Lease) error) error {
	journals, err := config.Journals.Prepare(ctx, config, topology)
	if err != nil {
		return err
	}
	if err := newResults(config, topology, journals).claim(ctx, false); err != nil {
		return err
	}
	for partition := range topology.Tasks() {
		lease := Lease{Partition: partition, Assignment: assignment, Log: config.Log.With("partition", partition)}
		journal := journals.Open(lease)
		err := use(journal, lease)
		if journal.Close(); err != nil {
			return fmt.Errorf("partition %d: %w", partition, err)
		}
	}
	return nil
}
