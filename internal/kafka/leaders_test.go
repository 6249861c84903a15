package kafka_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// A request for offsets that has to look a leader up can crash the process.
func TestLeadersAreKnownBeforeTheyAreAsked(t *testing.T) {
	t.Parallel()
	address := kafkatest.FakeKafka(t).ListenAddrs()[0]
	asker, other := kafkatest.Connect(t, address), kafkatest.Connect(t, address)
	topic := asker.NewTopic(1)

	if _, err := asker.Ends(t.Context(), topic.Name, 1); err == nil || !strings.Contains(err.Error(), "partition 1 has no leader") {
		t.Errorf("a missing partition: %v", err)
	}
	if _, err := asker.Ends(t.Context(), testenv.Name(), 0); !kafka.IsMissingTopic(err) {
		t.Errorf("a missing topic: %v", err)
	}
	_, err := other.AddPartitions(t.Context(), topic, 2)
	testenv.Must(t, err)
	if ends, err := asker.Ends(t.Context(), topic.Name, 0, 1); err != nil || len(ends) != 2 {
		t.Errorf("a partition that another client added: %v, %v", ends, err)
	}
}

func TestLeadersAreLookedUpAgainOnlyAfterAFailure(t *testing.T) {
	t.Parallel()
	broker := kafkatest.FakeKafka(t)
	cluster := kafkatest.Connect(t, broker.ListenAddrs()[0])
	topic := cluster.NewTopic(1)
	var lookups atomic.Int32
	broker.ControlKey(kmsg.Metadata.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if metadata, _ := request.(*kmsg.MetadataRequest); len(metadata.Topics) > 0 {
			lookups.Add(1)
		}
		return nil, nil, false
	})
	ask := func() error {
		_, err := cluster.Ends(t.Context(), topic.Name, 0)
		return err
	}

	testenv.Must(t, errors.Join(ask(), ask()))
	if lookups.Load() != 0 {
		t.Errorf("%d lookups of leaders that were known", lookups.Load())
	}
	broker.ControlKey(kmsg.ListOffsets.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		return request.ResponseKind(), nil, true
	})
	if ask() == nil {
		t.Fatal("an empty answer passed")
	}
	testenv.Must(t, ask())
	if lookups.Load() != 1 {
		t.Errorf("%d lookups after a failure, want 1", lookups.Load())
	}
}
