package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"golang.org/x/sync/errgroup"
)

// consumeBare only counts, with the partitions divided among some loops. It joins
// no group, and has the one setting without which the client throttles itself.
func (l *lab) consumeBare(ctx context.Context, b *backlog, loops int32, rate *figure) error {
	topic, started := b.inputs[0], time.Now()
	var read, tookNs atomic.Int64
	var running errgroup.Group
	for loop := range loops {
		running.Go(func() error {
			consumer, err := ck.NewConsumer(&ck.ConfigMap{
				"bootstrap.servers": l.Kafka, "group.id": l.prefix, "enable.auto.commit": false, "enable.auto.offset.store": false,
				"fetch.queue.backoff.ms": 5, "enable.partition.eof": true, "fetch.wait.max.ms": 10,
			})
			if err != nil {
				return err
			}
			defer consumer.Close()
			var share []ck.TopicPartition
			for p := loop; p < topic.Partitions; p += loops {
				share = append(share, ck.TopicPartition{Topic: &topic.Name, Partition: p})
			}
			count, err := countToEnd(consumer, share)
			read.Add(count)
			tookNs.Store(int64(time.Since(started))) // the last loop's stays, without the time to close
			return err
		})
	}
	if err := running.Wait(); err != nil {
		return err
	}
	if read.Load() != b.records {
		return fmt.Errorf("the bare consumer read %d of %d records", read.Load(), b.records)
	}
	rate.add(float64(b.records) / time.Duration(tookNs.Load()).Seconds())
	return ctx.Err()
}

func countToEnd(consumer *ck.Consumer, share []ck.TopicPartition) (count int64, err error) {
	if err := consumer.Assign(share); err != nil {
		return 0, err
	}
	for unfinished := len(share); unfinished > 0; {
		switch e := consumer.Poll(int(time.Minute.Milliseconds())).(type) {
		case *ck.Message:
			count++
		case ck.PartitionEOF:
			unfinished--
		default:
			return count, fmt.Errorf("the bare consumer got %v", e)
		}
	}
	return count, nil
}
