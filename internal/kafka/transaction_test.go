package kafka_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// commitAsMember joins a group for one commit, and calls assigned just before it.
func commitAsMember(t *testing.T, cluster kafkatest.Cluster, group string, topic kafka.Topic, assigned func(), records ...stream.Record) error {
	ctx, leave := context.WithTimeout(t.Context(), testenv.Timeout)
	defer leave()
	outcome := errors.New("there was no assignment")
	testenv.Must(t, cluster.Join(ctx, group, topic, func(ctx context.Context, assignment kafka.Assignment) error {
		defer leave()
		var transactor *kafka.Transactor
		if transactor, outcome = cluster.NewTransactor(ctx, group, assignment); outcome == nil {
			defer transactor.Close()
			assigned()
			outcome = transactor.Commit(slices.Values(records), []kafka.GroupOffset{{Topic: topic.Name, Offset: 1}})
		}
		return nil
	}))
	return outcome
}

func TestACommitEndsThoughItsClientStopsLookingForTheCoordinator(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	broker := kafkatest.FakeKafka(t)
	cluster, group := kafkatest.Connect(t, broker.ListenAddrs()[0]), testenv.Name()
	topic := cluster.NewTopic(1)
	var moving atomic.Bool
	broker.ControlKey(kmsg.FindCoordinator.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		if find, _ := request.(*kmsg.FindCoordinatorRequest); find.CoordinatorType != 0 || !moving.Load() {
			return nil, nil, false
		}
		answer, _ := request.ResponseKind().(*kmsg.FindCoordinatorResponse)
		answer.ErrorCode = kerr.CoordinatorNotAvailable.Code
		return answer, nil, true
	})
	first := commitAsMember(t, cluster, group, topic, func() { moving.Store(true) }, stream.Record{Topic: topic.Name, Value: []byte("lost")})
	moving.Store(false)
	second := commitAsMember(t, cluster, group, topic, func() {}, stream.Record{Topic: topic.Name, Value: []byte("kept")})
	if !strings.Contains(fmt.Sprint(first), "sending the group's offsets") || second != nil {
		t.Fatalf("the commits ended with %v and %v", first, second)
	}
	if records := cluster.ReadAll(topic.Name); len(records) != 1 || string(records[0].Value) != "kept" {
		t.Errorf("the topic has %v", records)
	}
}

func TestARecordThatIsRefusedFailsItsCommit(t *testing.T) {
	t.Parallel()
	cluster, group := kafkatest.Connect(t, kafkatest.Kafka(t)), testenv.Name()
	topic := cluster.NewTopic(1)
	small, err := cluster.EnsureTopic(t.Context(), kafka.TopicSpec{
		Name: testenv.Name(), Partitions: 1, Settings: map[string]string{"max.message.bytes": "1000"},
	})
	testenv.Must(t, err)
	large := make([]byte, 10_000)
	_, _ = rand.Read(large) // so that it does not compress
	outcome := commitAsMember(t, cluster, group, topic, func() {},
		stream.Record{Topic: topic.Name, Value: []byte("fits")}, stream.Record{Topic: small.Name, Value: large})
	if text := fmt.Sprint(outcome); !strings.Contains(text, "too large") || !strings.Contains(text, small.Name) {
		t.Errorf("the commit ended with %v", outcome)
	}
	if records := cluster.ReadAll(topic.Name); len(records) > 0 {
		t.Errorf("part of the commit can be read: %v", records)
	}
}

func TestACommitWritesRecordsAsTheyAreAndInOrder(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.Connect(t, kafkatest.Kafka(t))
	topics, startMs := []kafka.Topic{cluster.NewTopic(1), cluster.NewTopic(1)}, time.Now().UnixMilli()
	texts := [][]byte{nil, {}, []byte("text"), {0, 0xff}}
	var all []stream.Record
	want := map[string][]stream.Record{}
	for n := range 4000 {
		topic := topics[n/1500%2].Name
		r := stream.Record{Topic: topic, Offset: int64(len(want[topic])), TimeMs: startMs - int64(n), Key: texts[n%4], Value: texts[n/4%4]}
		switch n % 1300 {
		case 1:
			r.Headers = []stream.Header{{Key: "header", Value: texts[2]}}
		case 2, 3, 4:
			r.Value = make([]byte, n%1300*20_000)
		}
		all, want[topic] = append(all, r), append(want[topic], r)
	}
	testenv.Must(t, commitAsMember(t, cluster, testenv.Name(), topics[0], func() {}, all...))
	for topic, records := range want {
		if got := cluster.ReadAll(topic); !reflect.DeepEqual(got, records) {
			t.Errorf("of %d records, %d arrive, and some differ", len(records), len(got))
		}
	}
}
