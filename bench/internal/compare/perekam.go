package main

import (
	"context"
	"fmt"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const (
	recordedBatches = 2_000
	eventsInBatch   = 1_000
	callsInFlight   = 8
	// Both senders go round this many prepared batches, so that making events is not measured.
	preparedBatches = 50
)

func perekam(ctx context.Context, l *lab) ([]*figure, error) {
	batches, f := l.scaled(recordedBatches), newFleet(preparedBatches*eventsInBatch, 10_000)
	events := make([]event.Event, preparedBatches*eventsInBatch)
	for n := range events {
		events[n] = f.event(n)
	}
	ours, bare := &figure{name: "perekam, events/s"}, &figure{name: "a bare producer, events/s"}
	for range l.Rounds {
		for _, sender := range []struct {
			rate *figure
			send func(context.Context, kafka.Topic, []event.Event, int) (time.Duration, error)
		}{{ours, l.recordInBatches}, {bare, l.produceBare}} {
			topic, err := l.createTopic(ctx, l.newName(), partitions)
			if err != nil {
				return nil, err
			}
			took, err := sender.send(ctx, topic, events, batches)
			if err == nil {
				err = l.expectRecords(ctx, topic, int64(batches*eventsInBatch))
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", sender.rate.name, err)
			}
			sender.rate.add(float64(batches*eventsInBatch) / took.Seconds())
		}
	}
	return []*figure{ours, bare, ratio("events/s, to a bare producer's", ours, bare, atLeast(0.5))}, nil
}

func (l *lab) expectRecords(ctx context.Context, topic kafka.Topic, want int64) error {
	extents, err := l.cluster.Extents(ctx, topic)
	var stored int64
	for _, extent := range extents {
		stored += extent.End
	}
	if err == nil && stored != want {
		err = fmt.Errorf("the topic has %d records, not %d", stored, want)
	}
	return err
}

func (l *lab) recordInBatches(ctx context.Context, topic kafka.Topic, events []event.Event, batches int) (time.Duration, error) {
	requests := make([]rekapv1.RecordEventsRequest, preparedBatches)
	for n, e := range events {
		request := &requests[n/eventsInBatch]
		request.Events = append(request.Events, &rekapv1.Event{
			EventId: e.ID, DeviceId: e.Device, OccurredAt: timestamppb.New(e.OccurredAt), TemperatureC: new(e.Temperature.Float()),
		})
	}
	r, err := l.startRekap("perekam", "--kafka", l.Kafka, "--events-topic", topic.Name)
	if err != nil {
		return 0, err
	}
	defer r.stop()
	if err := r.awaitServing(ctx); err != nil {
		return 0, err
	}
	started := time.Now()
	sending, ctx := errgroup.WithContext(ctx)
	sending.SetLimit(callsInFlight)
	for batch := range batches {
		sending.Go(func() error { return record(ctx, r.Ingest, &requests[batch%preparedBatches]) })
	}
	err = sending.Wait()
	return time.Since(started), err
}

// record fails unless Kafka has every event.
func record(ctx context.Context, ingest rekapv1.IngestServiceClient, request *rekapv1.RecordEventsRequest) error {
	response, err := ingest.RecordEvents(ctx, request)
	for _, result := range response.GetResults() {
		if result.GetOutcome() != rekapv1.Outcome_OUTCOME_STORED {
			return fmt.Errorf("an event was not stored: %v", result)
		}
	}
	return err
}

// produceBare sends envelopes that are encoded already, with perekam's guarantees and compression, and counts the acknowledgements.
func (l *lab) produceBare(ctx context.Context, topic kafka.Topic, events []event.Event, batches int) (time.Duration, error) {
	messages := make([]ck.Message, len(events))
	for n, e := range events {
		messages[n] = ck.Message{
			TopicPartition: ck.TopicPartition{Topic: &topic.Name, Partition: ck.PartitionAny}, Key: []byte(e.Device), Value: e.AppendJSON(nil),
		}
	}
	producer, err := ck.NewProducer(&ck.ConfigMap{
		"bootstrap.servers": l.Kafka, "enable.idempotence": true, "acks": "all", "compression.type": "lz4", "linger.ms": 5,
		"partitioner": "murmur2_random", "socket.nagle.disable": true, "queue.buffering.max.messages": 0, "go.delivery.report.fields": "none",
	})
	if err != nil {
		return 0, err
	}
	defer producer.Close()
	// Connecting and getting a producer id come before the clock starts, as they do for perekam.
	if _, err := producer.GetMetadata(&topic.Name, false, int(time.Minute.Milliseconds())); err != nil {
		return 0, err
	}
	time.Sleep(time.Second)

	started, count := time.Now(), batches*eventsInBatch
	var running errgroup.Group
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	running.Go(func() error {
		for n := range count {
			if err := producer.Produce(&messages[n%len(messages)], nil); err != nil {
				cancel()
				return err
			}
		}
		return nil
	})
	running.Go(func() error { return awaitReports(ctx, producer, count) })
	err = running.Wait()
	return time.Since(started), err
}

func awaitReports(ctx context.Context, producer *ck.Producer, count int) error {
	for count > 0 {
		select {
		case e := <-producer.Events():
			if report, ok := e.(*ck.Message); !ok || report.TopicPartition.Error != nil {
				return fmt.Errorf("the bare producer got %v", e)
			}
			count--
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
