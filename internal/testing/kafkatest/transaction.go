package kafkatest

import (
	"context"
	"testing"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// Transaction is another producer's, and stays open until the test ends it.
type Transaction struct {
	t        testing.TB
	producer *ck.Producer
}

// OpenTransaction returns once the records are on their partitions, uncommitted.
func OpenTransaction(t testing.TB, brokers string, records ...stream.Record) *Transaction {
	t.Helper()
	producer, err := ck.NewProducer(&ck.ConfigMap{
		"bootstrap.servers": brokers, "transactional.id": testenv.Name(), "transaction.timeout.ms": 600_000, "partitioner": "murmur2_random", "log_level": 0,
	})
	testenv.Must(t, err)
	t.Cleanup(producer.Close)
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Timeout)
	defer cancel()
	testenv.Must(t, producer.InitTransactions(ctx))
	testenv.Must(t, producer.BeginTransaction())
	reports := make(chan ck.Event, len(records))
	for _, r := range records {
		message := &ck.Message{TopicPartition: ck.TopicPartition{Topic: &r.Topic, Partition: r.Partition}, Key: r.Key, Value: r.Value}
		if r.TimeMs > 0 {
			message.Timestamp = time.UnixMilli(r.TimeMs)
		}
		testenv.Must(t, producer.Produce(message, reports))
	}
	for range records {
		report, _ := (<-reports).(*ck.Message)
		testenv.Must(t, report.TopicPartition.Error)
	}
	return &Transaction{t, producer}
}

// Commit makes the records readable.
func (x *Transaction) Commit() { testenv.Must(x.t, x.producer.CommitTransaction(x.t.Context())) }

// Abort discards them.
func (x *Transaction) Abort() { testenv.Must(x.t, x.producer.AbortTransaction(x.t.Context())) }
