package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

type reading struct {
	caughtUp atomic.Bool
	records  atomic.Int64
	ended    chan error
}

func startReading(t *testing.T, cluster kafkatest.Cluster, topic kafka.Topic) *reading {
	r := &reading{ended: make(chan error, 1)}
	var reader sync.WaitGroup
	reader.Go(func() {
		ctx, cancel := context.WithTimeout(t.Context(), testenv.Timeout)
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
	testenv.SkipIfShort(t)
	t.Parallel()
	for name, refused := range map[string][]kmsg.Key{"fetches fail": {kmsg.Fetch}, "the leader is gone": {kmsg.Fetch, kmsg.ListOffsets}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := kafkatest.FakeKafka(t)
			cluster := kafkatest.Connect(t, broker.ListenAddrs()[0])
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
	brokers := kafkatest.Kafka(t)
	cluster := kafkatest.Connect(t, brokers)
	old := cluster.NewTopic(1)
	r := startReading(t, cluster, old)

	admin, err := ck.NewAdminClient(&ck.ConfigMap{"bootstrap.servers": brokers, "log_level": 0})
	testenv.Must(t, err)
	defer admin.Close()
	_, err = admin.DeleteTopics(t.Context(), []string{old.Name}, ck.SetAdminOperationTimeout(testenv.Timeout))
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

func TestRecordsArriveAsTheyWereWrittenAndThePositionNeverPassesTheEnd(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Connect(t, kafkatest.Kafka(t))
	topic := cluster.NewTopic(1)
	texts := [][]byte{nil, {}, []byte("text"), {0, 0xff}}
	var want []stream.Record
	write := func(count int) {
		for range count {
			n := len(want)
			r := stream.Record{Topic: topic.Name, Offset: int64(n), TimeMs: time.Now().UnixMilli() - int64(n), Key: texts[n%4], Value: texts[n/4%4]}
			for h := range n / 16 % 5 {
				r.Headers = append(r.Headers, stream.Header{Key: fmt.Sprint("header-", h%2), Value: texts[h]})
			}
			want = append(want, r)
		}
		cluster.Produce(want[len(want)-count:]...)
	}
	write(3000)
	var got []stream.Record
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Timeout)
	defer cancel()
	testenv.Must(t, cluster.Read(ctx, "test", topic.Name, 0, 0, func(batch stream.Batch) bool {
		if got = append(got, batch.Records...); batch.Next != int64(len(got)) {
			t.Fatalf("the position is %d after %d records", batch.Next, len(got))
		}
		if len(got) == len(want) && len(want) < 3020 {
			// A pause puts the partition's end into the client's queue, between records.
			write(5)
			time.Sleep(400 * time.Millisecond)
		}
		return len(got) < len(want)
	}))
	for i := range want {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Fatalf("record %d is %#v, not %#v", i, got[i], want[i])
		}
	}
}

func TestAClientThatNoLongerFetchesIsReplaced(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	broker := kafkatest.FakeKafka(t)
	cluster := kafkatest.Connect(t, broker.ListenAddrs()[0])
	topic := cluster.NewTopic(1)
	cluster.Produce(stream.Record{Topic: topic.Name, Value: []byte("unread")})
	// The first fetch gets no answer, and the client would wait a minute for one.
	broker.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) { return nil, nil, true })
	ctx, cancel := context.WithTimeout(t.Context(), 45*time.Second)
	defer cancel()
	testenv.Must(t, cluster.Read(ctx, "test", topic.Name, 0, 0, func(batch stream.Batch) bool { return len(batch.Records) == 0 }))
}

// follow counts each partition's records as they are delivered, until the test ends.
func follow(t *testing.T, cluster kafkatest.Cluster, topic kafka.Topic, before func(partition int32, batch stream.Batch)) []atomic.Int64 {
	counts := make([]atomic.Int64, topic.Partitions)
	var readers sync.WaitGroup
	t.Cleanup(readers.Wait)
	for partition := range topic.Partitions {
		readers.Go(func() {
			err := cluster.Read(t.Context(), "test", topic.Name, partition, 0, func(batch stream.Batch) bool {
				before(partition, batch)
				for _, r := range batch.Records {
					if next := counts[partition].Add(1); r.Partition != partition || r.Offset != next-1 {
						t.Errorf("record %d of partition %d is at offset %d of partition %d", next-1, partition, r.Offset, r.Partition)
					}
				}
				return true
			})
			if t.Context().Err() == nil {
				t.Error(err)
			}
		})
	}
	return counts
}

func fill(cluster kafkatest.Cluster, topic kafka.Topic, partition int32, count int) {
	cluster.Produce(slices.Repeat([]stream.Record{{Topic: topic.Name, Partition: partition, Value: make([]byte, 200)}}, count)...)
}

func awaitCount(t *testing.T, count *atomic.Int64, want int64) {
	t.Helper()
	testenv.Eventually(t, func() error {
		return testenv.Unless(count.Load() == want, "%d of %d records have come", count.Load(), want)
	})
}

func TestAReaderThatTakesNothingHoldsUpNoOtherAndLosesNothing(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Connect(t, kafkatest.Kafka(t))
	topic, goOn := cluster.NewTopic(3), make(chan struct{})
	counts := follow(t, cluster, topic, func(partition int32, batch stream.Batch) {
		if partition == 0 && len(batch.Records) > 0 {
			select {
			case <-goOn:
			case <-t.Context().Done():
			}
		}
	})
	fill(cluster, topic, 0, 30_000) // several times what its queue holds
	for round := range int64(5) {
		fill(cluster, topic, 1, 1)
		awaitCount(t, &counts[1], round+1)
	}
	fill(cluster, topic, 2, 30_000)
	awaitCount(t, &counts[2], 30_000)
	close(goOn)
	awaitCount(t, &counts[0], 30_000)
}

func TestASecondReaderOfAPartitionStartsAtItsOwnOffset(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Connect(t, kafkatest.Kafka(t))
	idle, topic := cluster.NewTopic(1), cluster.NewTopic(1)
	startReading(t, cluster, idle) // keeps the shared consumer open
	fill(cluster, topic, 0, 10)
	for _, from := range []int64{0, 5, 0} {
		next := from
		testenv.Must(t, cluster.Read(t.Context(), "test", topic.Name, 0, from, func(batch stream.Batch) bool {
			if next += int64(len(batch.Records)); batch.Next != next {
				t.Errorf("from %d, the position is %d where the records reach %d", from, batch.Next, next)
			}
			return batch.Next < 10
		}))
	}
}

func TestIdlePartitionsShareAFetchAgainAfterABacklog(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	broker := kafkatest.FakeKafka(t)
	cluster := kafkatest.Connect(t, broker.ListenAddrs()[0])
	topic := cluster.NewTopic(12)
	var fetchedTogether [13]atomic.Int64
	broker.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		if fetch, _ := request.(*kmsg.FetchRequest); len(fetch.Topics) == 1 {
			fetchedTogether[len(fetch.Topics[0].Partitions)].Add(1)
		}
		return nil, nil, false
	})
	awaitFetch := func(partitions int, since int64) {
		testenv.Eventually(t, func() error {
			return testenv.Unless(fetchedTogether[partitions].Load() > since, "no fetch has %d partitions", partitions)
		})
	}
	filled := make(chan struct{}) // a reader that keeps up with the producer has no backlog
	counts := follow(t, cluster, topic, func(_ int32, batch stream.Batch) {
		if len(batch.Records) > 0 {
			select {
			case <-filled:
			case <-t.Context().Done():
			}
		}
	})
	awaitFetch(12, 0)
	alone := fetchedTogether[1].Load()
	fill(cluster, topic, 7, 100_000)
	close(filled)
	awaitCount(t, &counts[7], 100_000)
	awaitFetch(1, alone)
	awaitFetch(12, fetchedTogether[12].Load())
	fill(cluster, topic, 7, 1)
	awaitCount(t, &counts[7], 100_001)
}
