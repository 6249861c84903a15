package e2e

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// forAFewProbes repeats a step for as long as it takes health to be probed three times.
func (s *system) forAFewProbes(step func()) {
	for end := time.Now().Add(3 * time.Second); time.Now().Before(end) && !s.t.Failed(); time.Sleep(200 * time.Millisecond) {
		step()
	}
}

func (s *system) awaitNoWarningOf(text string) {
	s.t.Helper()
	testenv.Eventually(s.t, func() error {
		warnings := s.status().Warnings
		return testenv.Unless(!strings.Contains(fmt.Sprint(warnings), text), "status warns: %q", warnings)
	})
}

// largeEnvelope is one of the load's events, with 20 kB that do not compress.
func largeEnvelope(n int64) string {
	noise := make([]byte, 10_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	e := loadEvent(n)
	return fmt.Sprintf(`{"noise":"%x",%s`, noise, e.AppendJSON(nil)[1:])
}

func (s *system) record(events ...*rekapv1.Event) []*rekapv1.EventResult {
	s.t.Helper()
	response, err := s.client().Ingest.RecordEvents(s.t.Context(), &rekapv1.RecordEventsRequest{Events: events})
	testenv.Must(s.t, err)
	return response.GetResults()
}

func TestOnlyAnEventThatIsItselfTooLargeForTheTopicFails(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		s.configure(s.events, "max.message.bytes=4000")
		s.sendLive(loadEvents(0, 5000)...)
		var results []*rekapv1.EventResult
		testenv.Eventually(t, func() error { // a broker takes a moment to apply a limit
			results = s.record(append(messages(loadEvents(5001, 6000)...), &rekapv1.Event{Envelope: largeEnvelope(5000)})...)
			return testenv.Unless(results[999].GetOutcome() == rekapv1.Outcome_OUTCOME_FAILED, "%v", results[999])
		})
		for _, result := range results[:999] {
			if result.GetOutcome() != rekapv1.Outcome_OUTCOME_STORED {
				t.Fatal(result)
			}
		}
		const advice = "--add-config max.message.bytes=1048576"
		expectContains(t, results[999].GetReason(), "max.message.bytes=4000", advice)
		s.forAFewProbes(func() {
			if status := s.status(); !strings.Contains(fmt.Sprint(status.Warnings), advice) {
				t.Errorf("the warnings are %q", status.Warnings)
			}
		})
		if _, entries := s.refusals(); len(entries) != 1 || !strings.HasPrefix(entries[0], loadEvent(5000).Device) {
			t.Errorf("the refusals are %q", entries)
		}
		if strings.Contains(s.ingester().Stderr.String(), "not serving") {
			t.Error("one sender's event has made perekam unhealthy")
		}
		expectContains(t, s.expectChecks("availability fail", "--only", "availability", "--min-availability", "100"), "raise its max.message.bytes")

		s.configure(s.events, "max.message.bytes=1048576")
		s.awaitNoWarningOf("max.message.bytes")
		s.record(&rekapv1.Event{Envelope: largeEnvelope(5000)})
		s.expectSummaries(expectedOfLoad(6000))
	})
}

// A broker that syncs each request to disk cannot take a large call one event at a time within the delivery timeout.
func TestEventsRefusedUnderALoweredLimitAreResentInBatches(t *testing.T) {
	t.Parallel()
	broker := kafkatest.FakeKafka(t)
	s := newDeployedOn(t, broker.ListenAddrs()[0]).start("perekam")
	var requests atomic.Int64
	broker.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		broker.KeepControl()
		requests.Add(1)
		return nil, nil, false
	})
	s.configure(s.events, "max.message.bytes=4000")
	s.sendLive(loadEvents(0, 5000)...)
	if requests.Load() > 1000 {
		t.Errorf("5,000 events took %d requests", requests.Load())
	}
}

func TestATopicThatTakesNoEventShowsInHealthUntilItDoes(t *testing.T) {
	t.Parallel()
	s := newDeployed(t)
	s.createTopic(s.events, 3, "max.message.bytes", "70")
	s.start("perekam")
	testenv.Eventually(t, func() error {
		if reason := s.record(messages(loadEvents(0, 200)...)...)[199].GetReason(); !strings.Contains(reason, "max.message.bytes=70") {
			t.Fatalf("the sender is told: %s", reason)
		}
		return testenv.Unless(!s.status().Services[0].Serving, "perekam is serving")
	})
	expectContains(t, s.status().Services[0].Problems[0], "every write fails", "--add-config max.message.bytes=")
	s.configure(s.events, "max.message.bytes=1000")
	s.awaitHealth("perekam", true)
	s.sendLive(loadEvents(0, 2000)...)
}

func TestWritesThatABrokerAnswersWithAnErrorShowInHealthAndTheLog(t *testing.T) {
	t.Parallel()
	broker := kafkatest.FakeKafka(t)
	s := newDeployedOn(t, broker.ListenAddrs()[0]).start("perekam")
	denial := broker.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: s.events, Err: kerr.UnknownServerError, Count: -1})
	testenv.Eventually(t, func() error {
		s.record(messages(loadEvent(0))...)
		return testenv.Unless(!s.status().Services[0].Serving, "perekam is serving")
	})
	expectContains(t, s.status().Services[0].Problems[0], "every write fails", "the brokers' logs and disks")
	s.ingester().AwaitLog("Kafka did not acknowledge some events")
	expectContains(t, s.expectChecks("availability fail", "--only", "availability"), "a broker answered with an error")
	denial.Remove()
	s.sendLive(loadEvent(0))
	s.awaitHealth("perekam", true)
}

func TestASpooledEventThatTheTopicRefusesHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	spool := t.TempDir()
	lines := []byte(largeEnvelope(3000) + "\n")
	for _, e := range loadEvents(0, 3000) {
		lines = append(e.AppendJSON(lines), '\n')
	}
	appendTo(t, filepath.Join(spool, "suhu-tertahan.log"), string(lines))
	s := newDeployed(t, "REKAP_SPOOL="+spool)
	s.createTopic(s.events, 3, "max.message.bytes", "4000")
	s.start("perekam", "perekap", "sink")
	testenv.Eventually(t, func() error {
		return testenv.Unless(s.run("summaries", "--format", "csv") == expectedOfLoad(3000), "the others are not counted")
	})
	s.awaitWarning("some spooled events wait")
	testenv.Eventually(t, func() error {
		spool := s.client("perekam").Status(t.Context())[0].Services[0].GetSpool()
		return testenv.Unless(spool.GetSizeBytes() == spool.GetRefusedBytes(), "the spool is %v", spool)
	})

	s.processes["perekam"].Kill()
	s.start("perekam")
	s.awaitWarning("some spooled events wait", "max.message.bytes=4000", "--add-config max.message.bytes=1048576")
	s.configure(s.events, "max.message.bytes=1048576")
	s.expectSummaries(expectedOfLoad(3001))
	s.awaitNoWarningOf("spool")
	s.expectBooks(3001, 3001, 0, 0, 0)
}

// kfake takes a record without a key on a compacted topic, so only Apache Kafka could hold up the drain.
func TestACompactedEventsTopicTakesADamagedSpoolAndIsWarnedOf(t *testing.T) {
	t.Parallel()
	spool, e := t.TempDir(), loadEvent(0)
	appendTo(t, filepath.Join(spool, "suhu-tertahan.log"), "damaged\n"+string(e.AppendJSON(nil))+"\n")
	s := newDeployed(t, "REKAP_SPOOL="+spool)
	s.createTopic(s.events, 3, "cleanup.policy", "compact")
	s.start("perekam", "perekap", "sink").expectSummaries(expectedOfLoad(1))
	s.expectBooks(2, 1, 0, 1, 0)
	s.awaitWarning("perekam: topic "+s.events+" is compacted", "--add-config cleanup.policy=delete")
	s.configure(s.events, "cleanup.policy=delete")
	s.awaitNoWarningOf("perekam: topic")
}
