package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/rekap/rekap/internal/stream"
)

const transactionTimeout = 30 * time.Second

// Transactor commits records and group offsets atomically. After an error it must be closed.
type Transactor struct {
	producer   *Producer
	membership *ck.ConsumerGroupMetadata
}

// NewTransactor fences whoever held the id before, and waits until that holder's
// transaction is aborted or complete. Commits are refused once the assignment is stale.
func (c *Cluster) NewTransactor(ctx context.Context, id string, assignment Assignment) (*Transactor, error) {
	settings := writerSettings(transactionTimeout)
	settings["transactional.id"] = id
	settings["transaction.timeout.ms"] = int(transactionTimeout.Milliseconds())
	producer, err := c.newProducer("task", settings)
	if err != nil {
		return nil, err
	}
	// Asking for metadata opens the first connection at once; otherwise the client waits half a second for one.
	_, _ = producer.client.GetMetadata(nil, false, 1000)

	// The client ignores cancellation, but resumes this call where a timeout left it.
	for deadline := time.Now().Add(transactionTimeout); ; {
		attempt, cancel := context.WithTimeout(ctx, time.Second)
		err = producer.client.InitTransactions(attempt)
		cancel()
		if !isRetriable(err) || ctx.Err() != nil || time.Now().After(deadline) {
			break
		}
	}
	if err != nil {
		producer.Close()
		return nil, fmt.Errorf("claiming transactional id %s: %w", id, err)
	}
	return &Transactor{producer: producer, membership: assignment.membership}, nil
}

// Commit returns a receipt for each record. Offsets must not be empty, or the
// broker would not check the assignment.
func (t *Transactor) Commit(records []stream.Record, offsets []GroupOffset) ([]Receipt, error) {
	// Past its timeout the broker aborts the transaction, but not every wait of the client ends then.
	// Giving up may leave the two disagreeing, which the id's next holder settles.
	ctx, cancel := context.WithTimeout(context.Background(), transactionTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { t.producer.end(errUnanswered) })()
	client := t.producer.client
	if err := client.BeginTransaction(); err != nil {
		return nil, err
	}
	delivery := t.producer.Send(records)
	err := repeatIfRetriable(func() error {
		return client.SendOffsetsToTransaction(ctx, topicPartitions(offsets), t.membership)
	})
	var receipts []Receipt
	if err == nil {
		// A record that was never queued is unknown to the transaction, which would commit without it.
		receipts = delivery.Receipts()
		err = firstFailure(records, receipts)
	}
	if err != nil {
		t.abort()
		return nil, err
	}
	if err := repeatIfRetriable(func() error { return client.CommitTransaction(ctx) }); err != nil {
		t.abort()
		return nil, err
	}
	return receipts, nil
}

// abort frees readers sooner. If it fails, the id's next holder aborts instead.
func (t *Transactor) abort() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	_ = t.producer.client.AbortTransaction(ctx)
}

// Close releases the client.
func (t *Transactor) Close() { t.producer.Close() }

func repeatIfRetriable(call func() error) (err error) {
	for range 3 {
		if err = call(); !isRetriable(err) {
			break
		}
	}
	return err
}

func isRetriable(err error) bool {
	kafkaErr, ok := errors.AsType[ck.Error](err)
	return ok && kafkaErr.IsRetriable()
}
