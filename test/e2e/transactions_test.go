package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

func (s *system) awaitWarning(parts ...string) {
	s.t.Helper()
	testenv.Eventually(s.t, func() error {
		warnings := s.status().Warnings
		hasAll := func(warning string) bool {
			return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(warning, part) })
		}
		return testenv.Unless(slices.ContainsFunc(warnings, hasAll), "no warning has %q: %q", parts, warnings)
	})
}

// The payments are committed at once, but lie behind another producer's transaction. The orders alone would move time past them.
func TestAJoinWaitsForAnotherProducersOpenTransaction(t *testing.T) {
	for name, settings := range map[string]string{"copartitioned": "repartition: false", "repartitioned": "repartition: true"} {
		t.Run(name, func(t *testing.T) {
			withJoiner(t, func(t *testing.T, j *joins) {
				j.createTopics(1, "j-don", "j-tt")
				file := j.ordersJoin("held", "kind: stream-stream; type: inner; window: 5s; grace: 0s; "+settings)
				j.kafka().Produce(j.orders(0, 10, 10*time.Second, time.Second)...) // first, as without grace one side must not come before the other
				j.runJoins(file)
				j.awaitRead(j.api(), "held", 20)

				cluster := j.kafka()
				open := kafkatest.OpenTransaction(t, j.brokers, j.record("j-tt", "never", "committed", 0))
				cluster.Produce(j.orders(10, 30, 10*time.Second, time.Second)...)
				j.awaitWarning("open transaction at offset 10 of "+j.prefix+"j-tt partition 0", "describe-producers")
				if figures := j.awaitRead(j.api(), "held", 20); figures.GetLeft().GetRead() != 10 {
					t.Errorf("the join went on without the payments: %v", figures)
				}
				if j.role == "joiner" {
					j.start("perekap")
				}
				expectContains(t, j.expectChecks("backlog fail", "--only", "backlog"), "open transaction at offset 10 of "+j.prefix+"j-tt")

				open.Abort()
				j.expectOrdersJoined("held", 40)
				j.expectChecks("", "--only", "backlog")
				if warnings := j.status().Warnings; len(warnings) > 0 {
					t.Errorf("status still says %q", warnings)
				}
			})
		})
	}
}

func TestSummariesNameTheOpenTransactionThatHoldsThemBack(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		inside := reading("1", "a", "08:10", 10)
		open := kafkatest.OpenTransaction(t, s.brokers, stream.Record{Topic: s.events, Partition: stream.ByKey, Key: []byte("a"), Value: inside.AppendJSON(nil)})
		s.sendLive(reading("2", "a", "08:20", 20))
		named := "open transaction at offset 0 of " + s.events
		s.awaitWarning(named)
		expectContains(t, s.expectChecks("", "--only", "backlog"), named)
		expectContains(t, s.expectChecks("backlog fail", "--only", "backlog", "--max-backlog", "1ms"), named)

		open.Commit()
		s.expectSummaries("id_perangkat,jam_window,jumlah,suhu_rata,suhu_min,suhu_max\na,2020-01-01T08:00:00Z,2,15.00,10.00,20.00\n")
		s.expectChecks("", "--only", "backlog", "--max-backlog", "1ms")
	})
}
