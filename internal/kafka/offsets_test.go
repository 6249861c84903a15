package kafka_test

import (
	"context"
	"errors"
	"testing"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// A partition that seemed empty would have its task drop its state, and read its inputs again.
func TestALostAnswerIsNotTakenForAnEmptyOne(t *testing.T) {
	t.Parallel()
	broker := kafkatest.FakeKafka(t)
	cluster := kafkatest.Connect(t, broker.ListenAddrs()[0])
	topic := cluster.NewTopic(1)
	for _, key := range []kmsg.Key{kmsg.ListOffsets, kmsg.OffsetFetch, kmsg.DescribeConfigs} {
		broker.ControlKey(key.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			broker.KeepControl()
			return nil, errors.New("the connection is dropped"), true
		})
	}
	for name, ask := range map[string]func(context.Context) (any, error){
		"extent":        func(ctx context.Context) (any, error) { return cluster.Extent(ctx, topic, 0) },
		"stable ends":   func(ctx context.Context) (any, error) { return cluster.StableEnds(ctx, topic) },
		"group offsets": func(ctx context.Context) (any, error) { return cluster.GroupOffsets(ctx, "group", topic.Name, 0) },
		"settings":      func(ctx context.Context) (any, error) { return cluster.TopicSettings(ctx, topic.Name) },
	} {
		testenv.Eventually(t, func() error { return cluster.Ping(t.Context()) })
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		if answer, err := ask(ctx); err == nil {
			t.Errorf("%s: %v, and no error", name, answer)
		}
		cancel()
	}
}

func TestACoordinatorThatHasMovedDoesNotCrashTheProcess(t *testing.T) {
	t.Parallel()
	broker := kafkatest.FakeKafka(t)
	cluster := kafkatest.Connect(t, broker.ListenAddrs()[0])
	topic, refused := cluster.NewTopic(1), make(chan struct{})
	broker.ControlKey(kmsg.OffsetFetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		defer close(refused)
		response, _ := request.ResponseKind().(*kmsg.OffsetFetchResponse)
		response.ErrorCode = int16(ck.ErrNotCoordinator)
		response.Groups = []kmsg.OffsetFetchResponseGroup{{Group: "group", ErrorCode: response.ErrorCode}}
		return response, nil, true
	})
	testenv.Eventually(t, func() error {
		_, err := cluster.GroupOffsets(t.Context(), "group", topic.Name, 0)
		return err
	})
	<-refused
}
