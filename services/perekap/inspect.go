package perekap

import (
	"context"
	"errors"
	"fmt"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/shuffle"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
	"github.com/rekap/rekap/services/perekap/internal/window"
)

// ErrNeverRan is wrapped by errors that mean that the group has no state.
var ErrNeverRan = errors.New("start perekap, or check --group or the job's name (and --data, if the broker is embedded)")

// describe creates nothing.
func (c *Config) describe(ctx context.Context) (t topics, err error) {
	describe := func(name string) (topic kafka.Topic) {
		if err == nil {
			topic, err = c.Engine.Kafka.Describe(ctx, name)
		}
		return topic
	}
	t.events = describe(c.Events.Name)
	if kafka.IsMissingTopic(err) {
		return t, fmt.Errorf("there is no topic %s; check --events-topic, or the file's in.topic", c.Events.Name)
	}
	t.repartition, t.setAside = describe(shuffle.Topic(c.Engine.Group)), describe(kafka.SetAsideTopic(c.Engine.Group, 0).Name)
	if kafka.IsMissingTopic(err) {
		return t, fmt.Errorf("group %s lacks its topics: %w", c.Engine.Group, ErrNeverRan)
	}
	t.summaries = describe(c.Summaries.Name)
	return t, err
}

// unprocessed returns the part of each partition of an input that lies beyond the checkpoints.
func (c *Config) unprocessed(ctx context.Context, checkpoints []task.Checkpoint, input int, topic kafka.Topic) ([]stream.Extent, error) {
	extents, err := c.Engine.Kafka.Extents(ctx, topic)
	for i, extent := range extents {
		if i < len(checkpoints) {
			extents[i].Start = checkpoints[i].Place(task.Source{Input: input, Extent: extent}).In(extent)
		}
	}
	return extents, err
}

// scanForwarded visits what waits in the shuffle for the checkpoints' owners. Only a command has no origin.
func (c *Config) scanForwarded(ctx context.Context, checkpoints []task.Checkpoint, topic kafka.Topic, visit func(owner int32, r *stream.Record, hasOrigin bool) error) error {
	waiting, err := c.unprocessed(ctx, checkpoints, window.InputRepartition, topic)
	if err != nil {
		return err
	}
	return c.Engine.Kafka.ScanRecords(ctx, c.Engine.Group, waiting, func(r *stream.Record) (err error) {
		carried, hasOrigin := shuffle.Unbundle(nil, r)
		if int(r.Partition) < len(checkpoints) {
			place := checkpoints[r.Partition].Place(task.Source{Input: window.InputRepartition, Extent: waiting[r.Partition]})
			if place.TopicID == topic.ID && place.Offset == r.Offset {
				carried = carried[min(place.Done, len(carried)):]
			}
		}
		for i := 0; i < len(carried) && err == nil; i++ {
			err = visit(r.Partition, &carried[i], hasOrigin)
		}
		return err
	})
}

// Unprocessed returns what perekap has yet to commit of the events topic and of the repartition
// topic, by its own state rather than by the group's offsets, which anyone can move.
func Unprocessed(ctx context.Context, c Config, inspector engine.Inspector) ([]stream.Extent, error) {
	t, err := c.describe(ctx)
	if errors.Is(err, ErrNeverRan) {
		return c.Engine.Kafka.Extents(ctx, t.events)
	} else if err != nil {
		return nil, err
	}
	checkpoints, err := engine.Checkpoints(ctx, inspector, t.events.Partitions)
	if err != nil {
		return nil, err
	}
	if engine.FirstCommitted(checkpoints) == nil {
		return nil, fmt.Errorf("group %s has topics but no state: %w", c.Engine.Group, ErrNeverRan)
	}
	events, err := c.unprocessed(ctx, checkpoints, window.InputEvents, t.events)
	if err != nil {
		return nil, err
	}
	forwarded, err := c.unprocessed(ctx, checkpoints, window.InputRepartition, t.repartition)
	return append(events, forwarded...), err
}
