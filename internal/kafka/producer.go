package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// maxRecordBytes leaves room for headers beside stream.MaxSetAsideBytes. Hosted clusters allow no larger max.message.bytes.
const maxRecordBytes = 8 << 20

// Producer writes idempotently with acks=all, and places keys as Java's producer does.
// Its callers bound what they have in flight.
type Producer struct {
	// BatchBytes bounds a batch of more than one record.
	BatchBytes int

	client    *ck.Producer
	cluster   *Cluster
	lastError atomic.Pointer[ck.Error]

	// life ends, with its cause, when the producer is closed or fails permanently.
	life context.Context
	end  context.CancelCauseFunc
	// closing keeps Send away from a client that is being destroyed.
	closing sync.RWMutex
}

// NewProducer returns a producer whose records fail if they are not acknowledged within the timeout.
// Its batches fit the given topics as they are now, so replace it after a refusal.
func (c *Cluster) NewProducer(ctx context.Context, role string, timeout time.Duration, topics ...string) (*Producer, error) {
	settings := writerSettings(timeout)
	settings["batch.size"] = c.BatchBytes(ctx, topics...)
	return c.newProducer(role, settings)
}

func writerSettings(timeout time.Duration) ck.ConfigMap {
	return ck.ConfigMap{
		"enable.idempotence":           true,
		"acks":                         "all",
		"partitioner":                  "murmur2_random",
		"compression.type":             "lz4",
		"linger.ms":                    5,
		"batch.size":                   defaultBatchBytes,
		"message.max.bytes":            maxRecordBytes,
		"message.timeout.ms":           int(timeout.Milliseconds()),
		"queue.buffering.max.messages": 0,
		"retry.backoff.ms":             20,
		"log.queue":                    true, // otherwise librdkafka prints being fenced as FATAL, whatever the log level
	}
}

func (c *Cluster) newProducer(role string, settings ck.ConfigMap) (*Producer, error) {
	client, err := ck.NewProducer(c.clientConfig(role, settings, ck.ConfigMap{
		"go.delivery.report.fields": "none",
		"go.events.channel.size":    16,
		"go.produce.channel.size":   1,
	}))
	if err != nil {
		return nil, fmt.Errorf("creating a Kafka producer: %w", err)
	}
	p := &Producer{client: client, cluster: c}
	p.BatchBytes, _ = settings["batch.size"].(int)
	p.life, p.end = context.WithCancelCause(context.Background())
	go p.drainEvents()
	return p, nil
}

func (p *Producer) drainEvents() {
	for event := range p.client.Events() {
		err, ok := event.(ck.Error)
		if ok && err.IsFatal() {
			p.end(fmt.Errorf("the Kafka producer failed: %w", err))
		} else if ok && err.Code() != ck.ErrAllBrokersDown { // "all brokers down" follows the error that names the cause
			p.lastError.Store(&err)
		}
	}
}

// AwaitFailure returns the cause once the producer can no longer be used, or nil when ctx ends.
func (p *Producer) AwaitFailure(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-p.life.Done():
		return context.Cause(p.life)
	}
}

// Close abandons the records that are not acknowledged yet.
func (p *Producer) Close() {
	p.closing.Lock()
	defer p.closing.Unlock()
	p.end(errors.New("the Kafka producer was closed"))
	release(p.cluster.config.Log, p.client.Close)
}

// Delivery follows records that were sent together.
type Delivery struct {
	producer *Producer
	reports  chan ck.Event
	awaited  int
	receipts []Receipt
}

// Receipt is the outcome of one record. With an error, the record may be stored all the same.
type Receipt struct{ Err error }

var errUnanswered = errors.New("no answer from Kafka")

// Send queues records in order, and does not wait.
func (p *Producer) Send(records []stream.Record) *Delivery {
	d := &Delivery{producer: p, reports: make(chan ck.Event, len(records)), receipts: make([]Receipt, len(records))}
	p.closing.RLock()
	defer p.closing.RUnlock()
	var message ck.Message
	for i := range records {
		receipt := &d.receipts[i]
		fillMessage(&message, &records[i])
		message.Opaque = receipt
		receipt.Err = errUnanswered
		if err := p.client.Produce(&message, d.reports); err != nil {
			receipt.Err = err
			continue
		}
		d.awaited++
	}
	return d
}

// fillMessage reuses a message, as Produce copies it.
func fillMessage(message *ck.Message, r *stream.Record) {
	*message = ck.Message{
		// stream.ByKey and the client's PartitionAny are both -1.
		TopicPartition: ck.TopicPartition{Topic: &r.Topic, Partition: r.Partition},
		Key:            r.Key, Value: r.Value, Headers: message.Headers[:0],
	}
	if r.TimeMs > 0 {
		message.Timestamp = time.UnixMilli(r.TimeMs)
	}
	for _, h := range r.Headers {
		message.Headers = append(message.Headers, ck.Header(h))
	}
}

// Receipts waits for the delivery reports, at most for the producer's timeout, and returns one for each record.
func (d *Delivery) Receipts() []Receipt {
	for ; d.awaited > 0; d.awaited-- {
		var event ck.Event
		select {
		case event = <-d.reports: // spares the cost of the longer select
		default:
			select {
			case event = <-d.reports:
			case <-d.producer.life.Done():
				return d.receipts
			}
		}
		if report, ok := event.(*ck.Message); ok {
			receipt, _ := report.Opaque.(*Receipt)
			receipt.Err = report.TopicPartition.Error
		}
	}
	return d.receipts
}

// Write sends records, and returns once all are acknowledged.
func (p *Producer) Write(records []stream.Record) error {
	for i, receipt := range p.Send(records).Receipts() {
		if receipt.Err != nil {
			return p.cluster.ExplainRefusal(writeError(records[i].Topic, receipt.Err), slices.Values(records[i:]))
		}
	}
	return nil
}

func writeError(topic string, cause error) error {
	return fmt.Errorf("writing to %s: %w", topic, cause)
}
