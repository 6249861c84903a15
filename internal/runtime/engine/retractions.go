package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/retry"
	"github.com/rekap/rekap/internal/runtime/stream"
)

// RetractionsTopic is the list of those that a group has made. It is kept for ever, since a replay needs it.
func RetractionsTopic(group string) kafka.TopicSpec {
	return kafka.TopicSpec{Name: group + "-rekap-retractions", Partitions: 1}
}

// ErrUnconfirmed is wrapped by the error of a Retract whose requests may be on Kafka, and then take effect.
var ErrUnconfirmed = errors.New("the retraction may still take effect")

// Retract has the owners of some keys remove a span, and returns what they did. It covers every record that the
// job's first input holds now. The job must have an unordered shuffle, and logic that steps a stream.Retraction.
func (e *Engine) Retract(ctx context.Context, keys []string, span stream.Span) ([]stream.Retraction, error) {
	l, err := e.currentLayout()
	if err != nil {
		return nil, err
	}
	input, shuffle := l.Inputs[0].Topic, l.Inputs[len(l.Inputs)-1].Topic
	extents, err := e.config.Kafka.Extents(ctx, input)
	if err != nil {
		return nil, err
	}
	if err := e.CatchUp(ctx); err != nil {
		return nil, fmt.Errorf("nothing was retracted, as the job has not caught up with %s: %w", input.Name, err)
	}
	request := stream.Retraction{Request: rand.Text(), Span: span, TopicID: input.ID}
	for _, extent := range extents {
		request.Ends = append(request.Ends, extent.End)
	}
	records := make([]stream.Record, len(keys))
	for i, key := range keys {
		request.Key = key
		records[i] = request.Record(shuffle.Name, stream.PartitionFor(key, shuffle.Partitions))
	}
	producer, err := e.config.Kafka.NewProducer(ctx, "retract", 15*time.Second, shuffle.Name)
	if err != nil {
		return nil, err
	}
	defer producer.Close()
	if err := producer.Write(records); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnconfirmed, err)
	}
	return e.awaitRetractions(ctx, request.Request, len(keys))
}

func (e *Engine) awaitRetractions(ctx context.Context, request string, count int) (done []stream.Retraction, err error) {
	var from int64
	err = retry.Poll(ctx, 100*time.Millisecond, 0, func() (bool, error) {
		_ = ScanRetractions(ctx, &e.config, from, func(r *stream.Retraction, offset int64) bool { // the next attempt may get through
			if from = offset + 1; r.Request == request {
				done = append(done, *r)
			}
			return true
		})
		return len(done) >= count, nil
	})
	if err == nil {
		err = e.Settle(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnconfirmed, err)
	}
	return done, nil
}

// ScanRetractions visits a job's list from an offset on, oldest first, until visit returns false.
func ScanRetractions(ctx context.Context, config *Config, from int64, visit func(r *stream.Retraction, offset int64) bool) error {
	topic, err := config.Kafka.Describe(ctx, RetractionsTopic(config.Group).Name)
	if kafka.IsMissingTopic(err) {
		return nil
	} else if err != nil {
		return err
	}
	extent, err := config.Kafka.Extent(ctx, topic, 0)
	if err != nil {
		return err
	}
	extent.Start = max(extent.Start, from)
	errEnough := errors.New("enough")
	err = config.Kafka.ScanRecords(ctx, config.Group, []stream.Extent{extent}, func(record *stream.Record) error {
		if r := record.Retraction(); r != nil && !visit(r, record.Offset) {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}
