package engine

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
)

// A job that has lost its output topic to another stops within this time.
const ownerCheckInterval = time.Second

// admit refuses a job that does not fit the state of its group. It changes nothing, and comes before the job
// joins that group or fences a task, so that a wrong setting cannot disturb the instances that run.
func admit[T any](ctx context.Context, config *Config, job Job[T], takeOver bool) error {
	logic := job.NewLogic(0)
	saved, err := config.Journals.Inspect(config).Sample(ctx, 0)
	if err := cmp.Or(saved.CheckFormat(logic.Format()), err); err != nil {
		return fmt.Errorf("group %s: %w", config.Group, err)
	}
	if saved.Logic == nil {
		return nil
	}
	if saved.Incomplete {
		return stream.Fatalf("the state of group %s is from a restore that has not finished; wait for it or, if it was cut short, restore into empty stores again", config.Group)
	}
	for _, place := range saved.Places {
		if place.Input < len(job.Inputs) && place.Topic != job.Inputs[place.Input].Name {
			return fmt.Errorf("group %s: %w", config.Group, task.OtherInputError(place.Topic, job.Inputs[place.Input].Name))
		}
	}
	if saved.Results != "" && saved.Results != job.Results.Name && !takeOver {
		return stream.Fatalf("group %s writes its results to %s, not %s; give this job a group of its own (--group, or a join's name), "+
			"or stop the group's instances and add --take-over to send its further results to %[3]s", config.Group, saved.Results, job.Results.Name)
	}
	return logic.Resume(saved.Logic)
}

// results is a job's hold on its output topic.
type results struct {
	topic     kafka.Topic
	ownership *kafka.Ownership
	self      kafka.Owner
}

func newResults(config *Config, topology Topology, journals JournalSet) results {
	return results{
		topic: topology.Results, ownership: config.Kafka.Ownership(config.Group, topology.Results.Name),
		self: kafka.Owner{Job: config.Group, State: journals.StateID()},
	}
}

func (r results) claim(ctx context.Context, takeOver bool) error {
	switch owner, err := r.ownership.Claim(ctx, r.topic, r.self, takeOver); {
	case err != nil || owner == r.self:
		return err
	case owner.Job == r.self.Job:
		return stream.Fatalf("topic %s holds the results of %s, and this job's state is another (%s), so it would count from nothing; "+
			"start with the state that wrote them, name another output topic, or add --take-over to go on without it",
			r.topic.Name, owner, r.self.State)
	default:
		return stream.Fatalf("topic %s holds the results of %s, and those of job %s would mix with them; "+
			"name another output topic (--summaries-topic, or a join's out.topic), or stop %s and add --take-over",
			r.topic.Name, owner, r.self.Job, owner.Job)
	}
}

// awaitLoss returns an error once the job no longer owns the topic, and nil when ctx ends.
func (r results) awaitLoss(ctx context.Context) error {
	for ticks := time.Tick(ownerCheckInterval); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
		// Health tells of an outage. Whatever else has changed, the next claim settles it.
		if owner, err := r.ownership.Owner(ctx); err == nil && owner != r.self {
			return fmt.Errorf("the owner of topic %s has changed", r.topic.Name)
		}
	}
}
