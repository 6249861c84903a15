package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/stream"
	"github.com/rekap/rekap/internal/testenv"
)

type reading struct {
	caughtUp atomic.Bool
	records  atomic.Int64
	ended    chan error
}

func startReading(t *testing.T, cluster testenv.Cluster, topic kafka.Topic) *reading {
	r := &reading{ended: make(chan error, 1)}
	var reader sync.WaitGroup
	reader.Go(func() {
		ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
		defer cancel()
		r.ended <- cluster.Read(ctx, "test", topic.Name, 0, 0, func(batch stream.Batch) bool {
			r.caughtUp.Store(batch.CaughtUp)
			return r.records.Add(int64(len(batch.Records))) == 0
		})
	})
	t.Cleanup(reader.Wait)
	r.awaitCaughtUp(t, true)
	return r
}

func (r *reading) awaitCaughtUp(t *testing.T, want bool) {
	t.Helper()
	testenv.Eventually(t, func() error { return testenv.Unless(r.caughtUp.Load() == want, "caught up is not %t", want) })
}

func TestAPartitionThatCannotBeReadIsNotCaughtUp(t *testing.T) {
	t.Parallel()
	for name, refused := range map[string][]kmsg.Key{"fetches fail": {kmsg.Fetch}, "the leader is gone": {kmsg.Fetch, kmsg.ListOffsets}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := testenv.FakeKafka(t)
			cluster := testenv.Connect(t, broker.ListenAddrs()[0])
			topic := cluster.NewTopic(1)
			r := startReading(t, cluster, topic)
			var down atomic.Bool
			down.Store(true)
			fetchRefused := make(chan bool, 1)
			for _, key := range refused {
				broker.ControlKey(key.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
					if broker.KeepControl(); !down.Load() {
						return nil, nil, false
					}
					if key == kmsg.Fetch && len(fetchRefused) == 0 {
						fetchRefused <- true
					}
					return nil, errors.New("down"), true
				})
			}
			<-fetchRefused
			unread := len(refused) == 1
			if unread {
				cluster.Produce(stream.Record{Topic: topic.Name, Value: []byte("unread")})
			}
			r.awaitCaughtUp(t, false)
			if down.Store(false); !unread {
				r.awaitCaughtUp(t, true)
			} else if err := <-r.ended; err != nil || r.records.Load() != 1 {
				t.Errorf("read %d records: %v", r.records.Load(), err)
			}
		})
	}
}

func TestANewTopicIsNotTakenForTheOldOne(t *testing.T) {
	t.Parallel()
	brokers := testenv.Kafka(t)
	cluster := testenv.Connect(t, brokers)
	old := cluster.NewTopic(1)
	r := startReading(t, cluster, old)

	admin, err := ck.NewAdminClient(&ck.ConfigMap{"bootstrap.servers": brokers, "log_level": 0})
	testenv.Must(t, err)
	defer admin.Close()
	_, err = admin.DeleteTopics(t.Context(), []string{old.Name}, ck.SetAdminOperationTimeout(testenv.Patience))
	testenv.Must(t, err)
	testenv.Eventually(t, func() error {
		topic, err := cluster.EnsureTopic(t.Context(), kafka.TopicSpec{Name: old.Name, Partitions: 1})
		return errors.Join(err, testenv.Unless(topic.ID != old.ID, "it is the same topic"))
	})
	cluster.Produce(stream.Record{Topic: old.Name, Value: []byte("new")})

	if err := <-r.ended; r.records.Load() > 0 || err == nil || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the old topic's reader got %d records, and ended with %v", r.records.Load(), err)
	}
	if extents, err := cluster.Extents(t.Context(), old); !strings.Contains(fmt.Sprint(err), "was deleted") {
		t.Errorf("the old topic's extents are %v, %v", extents, err)
	}
}
