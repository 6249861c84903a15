package replay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/retry"
	"github.com/rekap/rekap/internal/runtime/stream"
)

// ErrBusy means that a repair cannot have its job to itself.
var ErrBusy = errors.New("the group has members")

// Repair corrects what a job has committed. One that is cut short can be run again, and then finds what is left.
type Repair[T any] struct {
	Engine *engine.Config
	Job    engine.Job[T]
	// Find compares the job with its log. It gives write the results that the output topic lacks and that need no change of state.
	Find func(ctx context.Context, write func([]stream.Record) error) error
	// Mend, if set, then corrects each task's state and results, in that task's own commits.
	// For that the job must be stopped. Otherwise it may run, and only other repairs are kept out.
	Mend func(ctx context.Context, partition int32, logic stream.Logic[T], tx stream.Tx)
	// Finish, if set, comes last.
	Finish func(context.Context) error
	// Timeout is how long to wait for the session of a crashed instance to end.
	Timeout time.Duration
}

// Do returns ErrBusy if the job, or another repair, runs or starts meanwhile.
func (r Repair[T]) Do(ctx context.Context) error {
	group, topic := r.Engine.Group+"-rekap-replay", r.Job.Results
	if r.Mend != nil {
		group, topic = r.Engine.Group, r.Job.Lead()
	}
	return alone(ctx, r.Engine.Kafka, group, topic, r.Timeout, func(ctx context.Context, assignment kafka.Assignment) error {
		if err := r.work(ctx, assignment); err != nil || r.Finish == nil {
			return err
		}
		return r.Finish(ctx)
	})
}

func (r Repair[T]) work(ctx context.Context, assignment kafka.Assignment) error {
	if r.Mend == nil {
		return r.find(ctx)
	}
	// Otherwise a commit that a crash left open could succeed after the state is compared.
	if err := engine.Fence(ctx, r.Engine, r.Job.Topology, assignment); err != nil {
		return err
	}
	if err := r.find(ctx); err != nil {
		return err
	}
	return engine.ApplyToEach(ctx, r.Engine, r.Job, assignment, r.Mend)
}

func (r Repair[T]) find(ctx context.Context) error {
	results := r.Job.Results.Name
	producer, err := r.Engine.Kafka.NewProducer(ctx, "replay", time.Minute, results)
	if err != nil {
		return err
	}
	defer producer.Close()
	ownership := r.Engine.Kafka.Ownership(r.Engine.Group, results)
	return r.Find(ctx, func(records []stream.Record) error {
		if err := CheckOwner(ctx, ownership, r.Engine.Group, results); err != nil {
			return err
		}
		return producer.Write(records)
	})
}

// CheckOwner refuses a topic that holds another job's results.
func CheckOwner(ctx context.Context, ownership *kafka.Ownership, job, topic string) error {
	owner, err := ownership.Owner(ctx)
	if err == nil && owner.Job != "" && owner.Job != job {
		err = fmt.Errorf("topic %s holds the results of %s, and those of job %s would mix with them; replay that job's file instead", topic, owner, job)
	}
	return err
}

// alone runs work as the only member of a group. It waits up to the timeout for the sessions
// of crashed members to time out, and ends work's context if another instance joins.
func alone(
	ctx context.Context, cluster *kafka.Cluster, group string, topic kafka.Topic, timeout time.Duration,
	work func(context.Context, kafka.Assignment) error,
) error {
	err := retry.Poll(ctx, 200*time.Millisecond, timeout, func() (bool, error) {
		members, err := cluster.Members(ctx, group)
		return members == 0, err
	})
	if errors.Is(err, retry.ErrTimeout) {
		return ErrBusy
	} else if err != nil {
		return err
	}
	membership, leave := context.WithCancel(ctx)
	defer leave()
	outcome := ErrBusy
	err = cluster.Join(membership, group, topic, func(owning context.Context, assignment kafka.Assignment) error {
		defer leave()
		if members, err := cluster.Members(ctx, group); err != nil || members > 1 {
			return err
		}
		if outcome = work(owning, assignment); outcome != nil && owning.Err() != nil {
			outcome = ErrBusy
		}
		return nil
	})
	if err != nil || ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	}
	return outcome
}
