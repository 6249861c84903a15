package e2e

import (
	"testing"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

func TestAvailabilityIsNotJudgedByTheReportsBeforeAnOpenTransaction(t *testing.T) {
	t.Parallel()
	s := newDeployed(t).start("perekam")
	s.sendLive(reading("1", "a", "08:00", 1))
	s.expectChecks("", "--only", "availability")

	topic := s.events + "-rekap-writes"
	transaction := kafkatest.OpenTransaction(t, s.brokers, stream.Record{Topic: topic, Value: []byte("x")})
	expectContains(t, s.inspect("check", "--only", "availability").expectExit(1).Stdout.String(), "unknown", "an open transaction at offset ", " of "+topic)

	transaction.Abort()
	s.expectChecks("", "--only", "availability")
}

func TestAvailabilityReadsACompactedWritesTopicWithOtherRecordsOnIt(t *testing.T) {
	t.Parallel()
	s := newDeployed(t)
	topic := kafka.TopicSpec{Name: s.events + "-rekap-writes", Partitions: 1, Settings: map[string]string{"cleanup.policy": "compact"}}
	_, err := s.kafka().EnsureTopic(t.Context(), topic)
	testenv.Must(t, err)
	s.kafka().Produce(stream.Record{Topic: topic.Name, Key: []byte("a tombstone")})
	s.start("perekam").sendLive(reading("1", "a", "08:00", 1))
	s.ingester().stop()
	expectContains(t, s.inspect("check", "--only", "availability").Stdout.String(), "pass     100% of 1 write", "1 record that perekam did not write")
}
