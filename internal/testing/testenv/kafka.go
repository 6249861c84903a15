package testenv

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
)

// Cluster is a connection to Kafka, with shorthands that fail the test on an error.
type Cluster struct {
	*kafka.Cluster
	t        testing.TB
	producer func() (*kafka.Producer, error)
}

// Connect closes the connection after the test.
func Connect(t testing.TB, brokers string) Cluster {
	t.Helper()
	cluster, err := kafka.Connect(kafka.Config{Brokers: brokers, SessionTimeout: 10 * time.Second, Log: Log(t)})
	Must(t, err)
	t.Cleanup(cluster.Close)
	Eventually(t, func() error { return cluster.Ping(t.Context()) })
	return Cluster{cluster, t, sync.OnceValues(func() (*kafka.Producer, error) {
		producer, err := cluster.NewProducer(context.Background(), "test", Timeout)
		if err == nil {
			t.Cleanup(producer.Close)
		}
		return producer, err
	})}
}

// NewTopic creates a topic with a name of its own.
func (c Cluster) NewTopic(partitions int32) kafka.Topic {
	c.t.Helper()
	topic, err := c.EnsureTopic(c.t.Context(), kafka.TopicSpec{Name: Name(), Partitions: partitions})
	Must(c.t, err)
	return topic
}

// Produce returns when the records are acknowledged.
func (c Cluster) Produce(records ...stream.Record) {
	c.t.Helper()
	producer, err := c.producer()
	Must(c.t, err)
	err = producer.Write(records)
	Must(c.t, err)
}

// ReadAll returns a topic's committed records, one partition after another.
func (c Cluster) ReadAll(name string) (records []stream.Record) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), Timeout)
	defer cancel()
	topic, err := c.Describe(ctx, name)
	Must(c.t, err)
	extents, err := c.Extents(ctx, topic)
	Must(c.t, err)
	for _, extent := range extents {
		Must(c.t, c.ReadTo(ctx, "test", extent, func(batch stream.Batch) error {
			records = append(records, batch.Records...)
			return nil
		}))
	}
	return records
}
