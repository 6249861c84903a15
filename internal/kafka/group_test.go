package kafka_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

func TestWorkThatHangsDoesNotKeepItsInstanceOutOfTheGroup(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
	cluster, group := kafkatest.Connect(t, kafkatest.Kafka(t)), testenv.Name()
	topic := cluster.NewTopic(2)
	var members sync.WaitGroup
	t.Cleanup(members.Wait)
	join := func(work func(context.Context)) {
		members.Go(func() {
			if err := cluster.Join(t.Context(), group, topic, func(ctx context.Context, _ kafka.Assignment) error { work(ctx); return nil }); err != nil {
				t.Error(err)
			}
		})
	}
	var assignments atomic.Int32
	await := func(count int32) {
		testenv.Eventually(t, func() error { return testenv.Unless(assignments.Load() >= count, "no assignment number %d", count) })
	}
	join(func(ctx context.Context) {
		if assignments.Add(1) == 1 {
			ctx = t.Context() // it does not hear of the revocation
		}
		<-ctx.Done()
	})
	await(1)
	join(func(ctx context.Context) { <-ctx.Done() })
	await(2)
}
