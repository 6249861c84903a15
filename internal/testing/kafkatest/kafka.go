// Package kafkatest gives tests a broker and its clients. It is apart from testenv because linking librdkafka takes seconds.
package kafkatest

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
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
	cluster, err := kafka.Connect(kafka.Config{Brokers: brokers, SessionTimeout: 10 * time.Second, Log: testenv.Log(t)})
	testenv.Must(t, err)
	t.Cleanup(cluster.Close)
	testenv.Eventually(t, func() error { return cluster.Ping(t.Context()) })
	return Cluster{cluster, t, sync.OnceValues(func() (*kafka.Producer, error) {
		producer, err := cluster.NewProducer(context.Background(), "test", testenv.Timeout)
		if err == nil {
			t.Cleanup(producer.Close)
		}
		return producer, err
	})}
}

// NewTopic creates a topic with a name of its own.
func (c Cluster) NewTopic(partitions int32) kafka.Topic {
	c.t.Helper()
	topic, err := c.EnsureTopic(c.t.Context(), kafka.TopicSpec{Name: testenv.Name(), Partitions: partitions})
	testenv.Must(c.t, err)
	return topic
}

// Produce returns when the records are acknowledged.
func (c Cluster) Produce(records ...stream.Record) {
	c.t.Helper()
	producer, err := c.producer()
	testenv.Must(c.t, err)
	err = producer.Write(records)
	testenv.Must(c.t, err)
}

// ReadAll returns a topic's committed records, one partition after another.
func (c Cluster) ReadAll(name string) (records []stream.Record) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), testenv.Timeout)
	defer cancel()
	topic, err := c.Describe(ctx, name)
	testenv.Must(c.t, err)
	extents, err := c.Extents(ctx, topic)
	testenv.Must(c.t, err)
	for _, extent := range extents {
		testenv.Must(c.t, c.ReadTo(ctx, "test", extent, func(batch stream.Batch) error {
			records = append(records, batch.Records...)
			return nil
		}))
	}
	return records
}
