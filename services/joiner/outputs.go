package joiner

import (
	"context"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/joiner/internal/join"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// A task whose commit a topic refuses starts again, and within this time it knows what to set aside.
const limitsInterval = 2 * time.Second

// outputLimits are those of the output topic and of the unmatched topic.
type outputLimits struct{ out, unmatched join.Limits }

// ensureOutputs returns the output topic, and then the unmatched topic if there is one.
func (r *runner) ensureOutputs(ctx context.Context, partitions int32) (outputs []kafka.Topic, _ error) {
	cluster := r.config.Engine.Kafka
	for _, name := range r.OutputTopics() {
		topic, err := cluster.Describe(ctx, name)
		if kafka.IsMissingTopic(err) {
			topicSpec := kafka.TopicSpec{Name: name, Partitions: partitions, Retention: r.config.Topics.Retention, Settings: kafka.RoomForAnyRecord()}
			if r.Kind == spec.TableTable {
				topicSpec.Retention = 0
			}
			topic, err = cluster.EnsureTopic(ctx, topicSpec)
		}
		if err != nil {
			return nil, err
		}
		outputs = append(outputs, topic)
	}
	return outputs, r.readLimits(ctx)
}

func (r *runner) readLimits(ctx context.Context) error {
	read := func(topic string) (join.Limits, error) {
		if topic == "" {
			return join.Limits{}, nil
		}
		limits, err := r.config.Engine.Kafka.Limits(ctx, topic)
		return join.Limits{RecordBytes: min(limits.RecordBytes(), stream.MaxSetAsideBytes), Compacted: limits.Compacted}, err
	}
	out, err := read(r.OutTopic)
	if err != nil {
		return err
	}
	unmatched, err := read(r.UnmatchedTopic)
	if err == nil {
		r.limits.Store(&outputLimits{out, unmatched})
	}
	return err
}

func (r *runner) limitsOf(topic string) join.Limits {
	if topic == r.OutTopic {
		return r.limits.Load().out
	}
	return r.limits.Load().unmatched
}

// followLimits keeps the limits current until ctx ends.
func (r *runner) followLimits(ctx context.Context) {
	for ticks := time.Tick(limitsInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			_ = r.readLimits(ctx) // the last ones stand, and health reports an outage
		}
	}
}
