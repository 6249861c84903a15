package kafka

import (
	"context"
	"fmt"
	"slices"
	"sync"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/rekap/rekap/internal/kafka/bulk"
)

const (
	// So many readers that follow a partition may have a consumer of their own at once. Each costs four threads or more.
	maxOwnConsumers  = 16
	sharedFetchBytes = 16 << 10
)

// consumer is a client that fetches partitions, each into a queue of its own, and joins no group.
//
// A partition whose queue is full is left out of the fetches, so it holds up no other. But it then waits for a fetch of
// the idle ones to time out. So a consumer is shared only by readers that keep up, and one that is behind gets its own.
type consumer struct {
	*ck.Consumer
	cluster    *Cluster
	group      string
	fetchBytes int
	// life ends, with its cause, when the client fails or is closed.
	life   context.Context
	end    context.CancelCauseFunc
	polled sync.WaitGroup
	// librdkafka takes assignments from any thread, but its Go binding sets a field on each without a lock.
	assigning sync.Mutex

	// These are guarded by the pool, and had is nil unless the consumer is shared.
	readers int
	had     map[partitionName]*reader
}

type partitionName struct {
	topic     string
	partition int32
}

// consumerPool has the shared consumers that take further readers.
type consumerPool struct {
	mu     sync.Mutex
	shared []*consumer
}

func (c *Cluster) newConsumer(group string, fetchBytes int, queue ck.ConfigMap) (*consumer, error) {
	client, err := ck.NewConsumer(c.clientConfig("reader", consumerSettings(group), queue, ck.ConfigMap{
		"enable.partition.eof":   true,
		"fetch.queue.backoff.ms": 5,
		// A partition that is added waits this long at most. And only an empty fetch reports a transaction that has opened.
		"fetch.wait.max.ms":         250,
		"fetch.error.backoff.ms":    100,
		"max.partition.fetch.bytes": fetchBytes,
	}))
	if err != nil {
		return nil, fmt.Errorf("creating a Kafka consumer: %w", err)
	}
	k := &consumer{Consumer: client, cluster: c, group: group, fetchBytes: fetchBytes, readers: 1}
	k.life, k.end = context.WithCancelCause(context.Background())
	k.polled.Go(k.pollErrors)
	return k, nil
}

// pollErrors serves the client's own queue, which has what concerns no partition.
func (k *consumer) pollErrors() {
	signal := bulk.SignalOf(k.Consumer)
	defer signal.Close()
	for k.life.Err() == nil {
		if err, ok := k.Poll(0).(ck.Error); ok && !isOutage(err) {
			k.end(err)
		}
		if signal.Length() == 0 {
			select {
			case <-signal.Filled:
			case <-k.life.Done():
			}
		}
	}
}

func (k *consumer) assign(partition ck.TopicPartition) error {
	k.assigning.Lock()
	defer k.assigning.Unlock()
	return k.IncrementalAssign([]ck.TopicPartition{partition})
}

func (k *consumer) unassign(partition ck.TopicPartition) {
	k.assigning.Lock()
	defer k.assigning.Unlock()
	_ = k.IncrementalUnassign([]ck.TopicPartition{partition}) // at worst, the client fills a queue that nobody reads
}

func (c *Cluster) ownConsumer(r *reader) (*consumer, error) {
	return c.newConsumer(r.group, r.fetch.bytes, ck.ConfigMap{"queued.max.messages.kbytes": 2 << 10, "queued.min.messages": 2500})
}

// sharedConsumer returns one of the reader's group. It never gives a partition to a second reader,
// since the client would go on reporting the first one's position for a moment.
func (c *Cluster) sharedConsumer(r *reader) (k *consumer, err error) {
	pool, name := &c.consumers, partitionName{*r.partition.Topic, r.partition.Partition}
	pool.mu.Lock()
	defer pool.mu.Unlock()
	for _, k := range pool.shared {
		if k.group == r.group && k.life.Err() == nil && (k.had[name] == nil || k.had[name] == r) {
			k.readers, k.had[name] = k.readers+1, r
			return k, nil
		}
	}
	if k, err = c.newConsumer(r.group, sharedFetchBytes, ck.ConfigMap{"queued.max.messages.kbytes": 1 << 10, "queued.min.messages": 10_000}); err == nil {
		k.had, pool.shared = map[partitionName]*reader{name: r}, append(pool.shared, k)
	}
	return k, err
}

// release closes the consumer after its last reader. One that is in doubt takes no further readers.
func (k *consumer) release(inDoubt bool) {
	pool := &k.cluster.consumers
	pool.mu.Lock()
	k.readers--
	unused := k.readers == 0
	if unused || inDoubt {
		pool.shared = slices.DeleteFunc(pool.shared, func(other *consumer) bool { return other == k })
	}
	pool.mu.Unlock()
	if unused {
		k.end(nil)
		k.polled.Wait()
		k.cluster.closeConsumer(k.Consumer)
	}
}
