package check

import (
	"context"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/runtime/shuffle"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// CommittedLag tells the progress of a service that is down, or cannot reach its state, from its groups' offsets.
type CommittedLag struct {
	Kafka             *kafka.Cluster
	Events, Summaries string
	// Stated are the inputs that this process's services state, by service.
	Stated map[string][]jobstatus.Subscription
	// Group is named for access control only.
	Group string
}

// Of returns nothing for a service whose groups cannot be found.
func (c CommittedLag) Of(ctx context.Context, service string) (inputs []*rekapv1.InputProgress, _ error) {
	readers, err := c.find(ctx, service)
	if err != nil {
		return nil, err
	}
	for _, reader := range readers {
		own, err := c.progress(ctx, reader)
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, own...)
	}
	return inputs, nil
}

func (c CommittedLag) find(ctx context.Context, service string) ([]jobstatus.Subscription, error) {
	switch service {
	case "perekap":
		owner, err := c.Kafka.Ownership(c.Group, c.Summaries).Owner(ctx)
		if owner.Job == "" {
			return c.Stated[service], err
		}
		return append([]jobstatus.Subscription{{Group: owner.Job, Topic: c.Events}, {Group: owner.Job, Topic: shuffle.Topic(owner.Job)}}, c.Stated[service]...), nil
	case "sink":
		found, err := c.findSink(ctx)
		return append(found, c.Stated[service]...), err
	default:
		return c.Stated[service], nil
	}
}

// findSink returns the one connector that reads the summaries. Of several, nothing tells which is down.
func (c CommittedLag) findSink(ctx context.Context) ([]jobstatus.Subscription, error) {
	const maxGroupsAsked = 50
	groups, err := c.Kafka.Groups(ctx)
	groups = slices.DeleteFunc(groups, func(group string) bool { return !strings.HasPrefix(group, stream.SinkGroupPrefix) })
	if len(groups) > maxGroupsAsked {
		return nil, nil
	}
	var found []jobstatus.Subscription
	for _, group := range groups {
		offsets, err := c.Kafka.CommittedOffsets(ctx, group, c.Summaries, 0)
		if err != nil {
			return nil, err
		}
		if len(offsets) > 0 {
			found = append(found, jobstatus.Subscription{Group: group, Topic: c.Summaries})
		}
	}
	if len(found) > 1 {
		return nil, nil
	}
	return found, err
}

func (c CommittedLag) progress(ctx context.Context, reader jobstatus.Subscription) (inputs []*rekapv1.InputProgress, _ error) {
	topic, err := c.Kafka.Describe(ctx, reader.Topic)
	if err != nil {
		return nil, err
	}
	offsets, err := c.Kafka.CommittedOffsets(ctx, reader.Group, topic.Name, topic.PartitionNumbers()...)
	if err != nil {
		return nil, err
	}
	extents, err := c.Kafka.Extents(ctx, topic)
	for _, extent := range extents {
		committed := stream.Position{Topic: topic.Name, TopicID: topic.ID, Offset: offsets[extent.Partition].Offset}
		inputs = append(inputs, api.Progress(committed.ProgressIn(extent)))
	}
	(&lagTimes{kafka: c.Kafka, group: reader.Group}).read(ctx, inputs)
	return inputs, err
}
