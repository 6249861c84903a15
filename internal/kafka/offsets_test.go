package kafka_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rekap/rekap/internal/testenv"
)

// A partition that seemed empty would have its task drop its state, and read its inputs again.
func TestALostAnswerIsNotTakenForAnEmptyOne(t *testing.T) {
	t.Parallel()
	broker := testenv.FakeKafka(t)
	cluster := testenv.Connect(t, broker.ListenAddrs()[0])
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
