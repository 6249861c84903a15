package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/rekap/rekap/internal/runtime/retry"
	"github.com/rekap/rekap/internal/runtime/stream"
)

// A transaction that ends within this time is a producer's ordinary work, and is not reported.
const briefTransaction = 500 * time.Millisecond

// OpenTransaction keeps read_committed consumers from every later record of its partition, whoever wrote it.
type OpenTransaction struct {
	Topic     string
	Partition int32
	// Offset and Time are those of its first record.
	Offset int64
	Time   time.Time
}

// String names the transaction and the way to end it. librdkafka cannot ask who its producer is.
func (t *OpenTransaction) String() string {
	return fmt.Sprintf("an open transaction at offset %d of %s partition %d, dated %s, holds back all later records there. "+
		"They are read once its producer commits or aborts, or its transaction.timeout.ms passes; "+
		"`kafka-transactions.sh --bootstrap-server BROKER describe-producers --topic %[2]s --partition %[3]d` names the producer",
		t.Offset, t.Topic, t.Partition, t.Time.UTC().Format(time.RFC3339))
}

// OpenTransaction returns the transaction that keeps an extent from being read to its end, or nil.
func (c *Cluster) OpenTransaction(ctx context.Context, group string, extent stream.Extent) (*OpenTransaction, error) {
	stable, err := c.StablePart(ctx, extent)
	if err != nil || stable.End == extent.End {
		return nil, err
	}
	err = retry.Poll(ctx, briefTransaction/10, briefTransaction, func() (ended bool, err error) {
		later, err := c.StablePart(ctx, extent)
		return later.End != stable.End, err
	})
	if !errors.Is(err, retry.ErrTimeout) {
		return nil, err
	}
	at, err := c.uncommittedTime(ctx, group, ck.TopicPartition{Topic: &extent.Topic, Partition: extent.Partition, Offset: ck.Offset(stable.End)})
	if err != nil {
		return nil, fmt.Errorf("reading the open transaction at offset %d of %s partition %d: %w", stable.End, extent.Topic, extent.Partition, err)
	}
	return &OpenTransaction{Topic: extent.Topic, Partition: extent.Partition, Offset: stable.End, Time: at}, nil
}

func (c *Cluster) uncommittedTime(ctx context.Context, group string, place ck.TopicPartition) (time.Time, error) {
	consumer, err := ck.NewConsumer(c.clientConfig("reader", consumerSettings(group), ck.ConfigMap{
		"isolation.level": "read_uncommitted", "max.partition.fetch.bytes": 1, "queued.min.messages": 1, "fetch.wait.max.ms": 50,
	}))
	if err != nil {
		return time.Time{}, err
	}
	defer c.closeConsumer(consumer)
	if err := consumer.Assign([]ck.TopicPartition{place}); err != nil {
		return time.Time{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	for ctx.Err() == nil {
		if message, ok := consumer.Poll(int(behindWait.Milliseconds())).(*ck.Message); ok {
			return message.Timestamp, message.TopicPartition.Error
		}
	}
	return time.Time{}, ctx.Err()
}

// Backlog describes the start of an extent that waits to be processed.
type Backlog struct {
	// Oldest is the lowest timestamp among the first records, or zero if there is none. A forwarded record is as old as its origin.
	Oldest time.Time
	// Behind is set if nothing can be read until that transaction ends.
	Behind *OpenTransaction
}

// Backlog does not wait for an open transaction.
func (c *Cluster) Backlog(ctx context.Context, group string, extent stream.Extent) (Backlog, error) {
	if extent.Start >= extent.End {
		return Backlog{}, nil
	}
	stable, err := c.StablePart(ctx, extent)
	if err != nil {
		return Backlog{}, err
	}
	records, err := c.FirstRecords(ctx, group, stable)
	if err != nil || len(records) > 0 || stable.End == extent.End {
		return Backlog{Oldest: oldestTime(records)}, err
	}
	open, err := c.OpenTransaction(ctx, group, extent)
	if open == nil {
		return Backlog{}, err
	}
	return Backlog{Oldest: open.Time, Behind: open}, nil
}

func oldestTime(records []stream.Record) (oldest time.Time) {
	for i := range records {
		timeMs := records[i].TimeMs
		if origin, forwarded := records[i].ForwardedOrigin(); forwarded && origin.TimeMs >= 0 {
			timeMs = min(timeMs, origin.TimeMs)
		}
		if at := time.UnixMilli(timeMs); timeMs >= 0 && (oldest.IsZero() || at.Before(oldest)) {
			oldest = at
		}
	}
	return oldest
}
