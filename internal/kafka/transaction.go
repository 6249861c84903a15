package kafka

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/rekap/rekap/internal/kafka/bulk"
	"github.com/rekap/rekap/internal/runtime/stream"
)

const (
	transactionTimeout = 30 * time.Second
	// After a broker's death the client may stop looking for the group's coordinator, and then ignores
	// the timeout of the call that needs it. A new client finds it.
	offsetsTimeout = 10 * time.Second
	abortTimeout   = 2 * time.Second
)

// Transactor commits records and group offsets atomically. After an error it must be closed.
type Transactor struct {
	producer   *Producer
	run        *bulk.Run
	membership *ck.ConsumerGroupMetadata
	// abandoned is closed once a call that was left behind has returned. It is nil if there is none.
	abandoned <-chan struct{}
}

// NewTransactor fences whoever held the id before, and waits until that holder's
// transaction is aborted or complete. Commits are refused once the assignment is stale.
// Its batches fit the given topics as they are now.
func (c *Cluster) NewTransactor(ctx context.Context, id string, assignment Assignment, topics ...string) (*Transactor, error) {
	settings := writerSettings(transactionTimeout)
	settings["batch.size"] = c.BatchBytes(ctx, topics...)
	settings["transactional.id"] = id
	settings["transaction.timeout.ms"] = int(transactionTimeout.Milliseconds())
	settings["linger.ms"] = 50              // a commit sends what is left, so this only makes the batches larger
	settings["go.delivery.reports"] = false // a commit fails if any record has, and reports are costly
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
	return &Transactor{producer: producer, run: bulk.NewRun(producer.client), membership: assignment.membership}, nil
}

// Commit may give up while the broker goes on, and then the id's next holder settles which it was.
// Offsets must not be empty, or the broker would not check the assignment.
func (t *Transactor) Commit(records iter.Seq[stream.Record], offsets []GroupOffset) error {
	ctx, cancel := context.WithTimeout(context.Background(), transactionTimeout)
	defer cancel()
	err := t.commit(ctx, records, offsets)
	if err != nil && t.abandoned == nil {
		t.abort()
	}
	return t.producer.cluster.ExplainRefusal(err, records)
}

func (t *Transactor) commit(ctx context.Context, records iter.Seq[stream.Record], offsets []GroupOffset) error {
	client := t.producer.client
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	// A record that was never queued is unknown to the transaction, which would commit without it.
	if err := t.queue(records); err != nil {
		return err
	}
	var err error
	ended, inTime := endsWithin(offsetsTimeout, func() {
		err = repeatIfRetriable(ctx, func(ctx context.Context) error {
			return client.SendOffsetsToTransaction(ctx, topicPartitions(offsets), t.membership)
		})
	})
	if !inTime {
		t.abandoned = ended
		return fmt.Errorf("sending the group's offsets: %w", errUnanswered)
	}
	if err != nil {
		return err
	}
	return repeatIfRetriable(ctx, client.CommitTransaction)
}

func (t *Transactor) queue(records iter.Seq[stream.Record]) error {
	var record stream.Record
	for record = range records {
		if !t.run.Takes(&record) {
			if err := t.sendRun(); err != nil {
				return err
			}
		}
		t.run.Add(&record)
	}
	return t.sendRun()
}

func (t *Transactor) sendRun() error {
	if err := t.run.Send(); err != nil {
		return writeError(t.run.Topic, err)
	}
	return nil
}

// abort frees readers sooner. If it fails, the id's next holder aborts instead.
func (t *Transactor) abort() {
	ctx, cancel := context.WithTimeout(context.Background(), abortTimeout)
	defer cancel()
	_ = t.producer.client.AbortTransaction(ctx)
}

// Close releases the client. It cannot be destroyed under a call, so an abandoned one keeps it until a connection
// opens or closes, which makes it look again. The broker closes idle ones after ten minutes.
func (t *Transactor) Close() {
	if t.abandoned == nil {
		t.producer.Close()
		return
	}
	go func() {
		<-t.abandoned
		t.producer.Close()
	}()
}

func repeatIfRetriable(ctx context.Context, call func(context.Context) error) (err error) {
	for range 3 {
		if err = call(ctx); !isRetriable(err) || ctx.Err() != nil {
			break
		}
	}
	return err
}

func isRetriable(err error) bool {
	kafkaErr, ok := errors.AsType[ck.Error](err)
	return ok && kafkaErr.IsRetriable()
}
