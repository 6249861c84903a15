package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/event"
)

func (s *system) createTopic(name string, partitions int32, setting, value string) {
	_, err := s.kafka().EnsureTopic(s.t.Context(), kafka.TopicSpec{Name: name, Partitions: partitions, Settings: map[string]string{setting: value}})
	testenv.Must(s.t, err)
}

// expectStall wants perekap to be unhealthy, and status to keep showing the texts.
func (s *system) expectStall(texts ...string) {
	s.t.Helper()
	problems := func() string {
		for _, service := range s.status().Services {
			if service.Name == "perekap" && !service.Serving {
				return strings.Join(service.Problems, "\n")
			}
		}
		return ""
	}
	testenv.Eventually(s.t, func() error {
		return testenv.Unless(strings.Contains(problems(), texts[0]), "perekap's problems are %q", problems())
	})
	s.awaitHealth("perekap", false)
	s.forAFewProbes(func() { expectContains(s.t, problems(), texts...) })
}

func TestSmallTopicsTakeLargeCommitsInSmallBatches(t *testing.T) {
	t.Parallel()
	s := newDeployed(t)
	s.createTopic(s.summaries, 1, "max.message.bytes", "4000")
	s.start("perekam", "perekap", "sink").processes["perekap"].stop()
	s.configure(engine.ChangelogTopic(s.group), "max.message.bytes=8000")
	want := csvHeader
	var events []event.Event
	for n := range 1500 {
		want += fmt.Sprintf("d%04d,2020-01-01T08:00:00Z,1,%d.00,%[2]d.00,%[2]d.00\n", n, n*7919%1000)
		events = append(events, reading(fmt.Sprint(n), fmt.Sprintf("d%04d", n), "08:00", float64(n*7919%1000)))
	}
	s.sendLive(events...)
	s.start("perekap").expectSummaries(want)
}

func TestASummaryThatIsTooLargeStallsWithItsCure(t *testing.T) {
	t.Parallel()
	s := newDeployed(t)
	s.createTopic(s.summaries, 1, "max.message.bytes", "100")
	s.start("perekam", "perekap", "sink").sendLive(exampleEvents(t)...)
	s.expectStall("max.message.bytes=100", "--topic "+s.summaries+" --add-config max.message.bytes=1048576")
	s.configure(s.summaries, "max.message.bytes=1048576")
	s.awaitHealth("perekap", true)
	s.expectSummaries(exampleSummary)
}

// kfake takes a record without a key on a compacted topic.
func TestAKeylessRecordForACompactedTopicStallsWithItsCure(t *testing.T) {
	t.Parallel()
	s := newDeployedOn(t, kafkatest.RealKafka(t))
	s.start("perekam", "perekap", "sink")
	repartition := s.group + "-rekap-repartition"
	s.configure(repartition, "cleanup.policy=compact")
	testenv.Eventually(t, func() error { // a broker takes a moment to apply a policy
		limits, err := s.kafka().Limits(t.Context(), repartition)
		return testenv.Unless(limits.Compacted, "the topic is not compacted: %v", err)
	})
	var records []stream.Record
	for partition := range int32(3) {
		records = append(records, s.keyless(partition, reading(fmt.Sprint(partition), "a", "08:00", 1)))
	}
	s.kafka().Produce(records...)
	s.expectStall("is compacted", "--topic "+repartition+" --add-config cleanup.policy=delete")
	s.configure(repartition, "cleanup.policy=delete")
	s.expectSummaries(csvHeader + "a,2020-01-01T08:00:00Z,3,1.00,1.00,1.00\n")
}
