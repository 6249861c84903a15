package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/retry"
)

// ErrGroupBusy means that a group has other members.
var ErrGroupBusy = errors.New("the group has members")

// Alone runs work as the only member of a group. It waits up to the timeout for the sessions
// of crashed members to time out, and ends work's context if another instance joins.
func Alone(
	ctx context.Context, cluster *kafka.Cluster, group string, topic kafka.Topic, timeout time.Duration,
	work func(context.Context, kafka.Assignment) error,
) error {
	err := retry.Poll(ctx, 200*time.Millisecond, timeout, func() (bool, error) {
		members, err := cluster.Members(ctx, group)
		return members == 0, err
	})
	if errors.Is(err, retry.ErrTimeout) {
		return ErrGroupBusy
	} else if err != nil {
		return err
	}
	membership, leave := context.WithCancel(ctx)
	defer leave()
	outcome := ErrGroupBusy
	err = cluster.Join(membership, group, topic, func(owning context.Context, assignment kafka.Assignment) error {
		defer leave()
		if members, err := cluster.Members(ctx, group); err != nil || members > 1 {
			return err
		}
		if outcome = work(owning, assignment); outcome != nil && owning.Err() != nil {
			outcome = ErrGroupBusy
		}
		return nil
	})
	if err != nil || ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	}
	return outcome
}

// Fence claims each journal of a job, which finishes or undoes any commit that was left open.
func Fence(ctx context.Context, config *Config, topology Topology, assignment kafka.Assignment) error {
	return eachJournal(ctx, config, topology, assignment, func(journal Journal, _ Lease) error {
		_, err := journal.Claim(ctx)
		return err
	})
}

// Amend opens each task of a job without reading any input, and commits what its logic does in Expire.
func Amend[T any](ctx context.Context, config *Config, job Job[T], assignment kafka.Assignment) error {
	return eachJournal(ctx, config, job.Topology, assignment, func(journal Journal, lease Lease) error {
		t, err := openTask(ctx, config, job, journal, lease)
		if err != nil {
			return err
		}
		if err := t.Advance(ctx); err != nil {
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
