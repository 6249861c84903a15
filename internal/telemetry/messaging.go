package telemetry

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// These follow OpenTelemetry's conventions for messaging.
var (
	consumed = Counter("messaging.client.consumed.messages", "Number of messages that were delivered to the application.")
	sent     = Counter("messaging.client.sent.messages", "Number of messages producer attempted to send to the broker.")
)

// Job is the label that names a job. Plain "job" is Prometheus's own.
func Job(title string) attribute.KeyValue { return attribute.String("rekap.job", title) }

// Processing describes work on the records that a group has read.
func Processing(group string) []attribute.KeyValue {
	return []attribute.KeyValue{
		semconv.MessagingSystemNameKafka, semconv.MessagingOperationName("process"), semconv.MessagingOperationTypeProcess, semconv.MessagingConsumerGroupName(group),
	}
}

func sending(topic string) []attribute.KeyValue {
	return []attribute.KeyValue{
		semconv.MessagingSystemNameKafka, semconv.MessagingOperationName("send"), semconv.MessagingOperationTypeSend, semconv.MessagingDestinationName(topic),
	}
}

// CountConsumed takes records of one topic.
func CountConsumed(job, group string, records []stream.Record) {
	if len(records) > 0 {
		labels := append(Processing(group), Job(job), semconv.MessagingDestinationName(records[0].Topic))
		consumed.Add(context.Background(), int64(len(records)), metric.WithAttributes(labels...))
	}
}

// CountSent takes the outputs of a commit, and its error.
func CountSent(ctx context.Context, job string, records []stream.Record, err error) {
	byTopic := map[string]int64{}
	for i := range records {
		byTopic[records[i].Topic]++
	}
	for topic, count := range byTopic {
		labels := append(sending(topic), Job(job))
		if err != nil {
			labels = append(labels, semconv.ErrorTypeOther)
		}
		sent.Add(ctx, count, metric.WithAttributes(labels...))
	}
}
