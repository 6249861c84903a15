package e2e

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

func (s *system) expectReplicas(topic string, want int) {
	s.t.Helper()
	got, err := s.kafka().FewestReplicas(topic)
	if testenv.Must(s.t, err); got != want {
		s.t.Errorf("topic %s has %d replicas, want %d", topic, got, want)
	}
}

func TestTopicsWaitForTheBrokersThatTheClusterIsSetUpFor(t *testing.T) {
	t.Parallel()
	cluster := kafkatest.FakeKafka(t, kfake.BrokerConfigs(map[string]string{"offsets.topic.replication.factor": "3"}))
	s := newDeployedOn(t, cluster.ListenAddrs()[0])
	s.spawn("perekam").AwaitLog(`set up for 3 copies, and only 1 of its brokers are up; start the others, or give --replication 1`)
	s.awaitHealth("perekam", false)
	for range 2 {
		_, _, err := cluster.AddNode(-1, 0)
		testenv.Must(t, err)
	}
	s.processes["perekam"].awaitReady()
	s.expectReplicas(s.events, 3)
}

func TestOneLiveBrokerOfThreeGetsTopicsOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	broker := kafkatest.NewBroker(t, "offsets.topic.replication.factor=3")
	broker.Start()
	s := newDeployedOn(t, broker.Address)
	s.spawn("perekam").AwaitLog(`set up for 3 copies`)
	s.processes["perekam"].stop()
	s.spawn("perekam", "--replication", "1").awaitReady()
	s.expectReplicas(s.events, 1)
}
