package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// perekapRole is the process that has perekap.
func (s *system) perekapRole() string {
	if s.processes["up"] != nil {
		return "up"
	}
	return "perekap"
}

// trim deletes what a topic holds now.
func (s *system) trim(name string) {
	s.t.Helper()
	cluster := s.kafka()
	topic, err := cluster.Describe(s.t.Context(), name)
	testenv.Must(s.t, err)
	extents, err := cluster.Extents(s.t.Context(), topic)
	testenv.Must(s.t, err)
	var ends []ck.TopicPartition
	for _, extent := range extents {
		ends = append(ends, ck.TopicPartition{Topic: &name, Partition: extent.Partition, Offset: ck.Offset(extent.End)})
	}
	results, err := s.admin().DeleteRecords(s.t.Context(), ends)
	testenv.Must(s.t, err)
	for _, result := range results.DeleteRecordsResults {
		testenv.Must(s.t, result.TopicPartition.Error)
	}
}

func TestReplayAppliesOtherRules(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *system) {
		events := []event.Event{
			reading("1", "a", "08:10", 10), reading("2", "a", "08:15", 85), reading("3", "a", "10:00", 1),
			reading("late", "a", "08:20", 20), reading("late too", "a", "07:00", 7), reading("4", "broken", "08:00", 85),
		}
		s.sendLive(events...)
		s.drain()
		s.expectBooks(6, 4, 0, 0, 2)
		rules := []string{"replay", "--late", "amend", "--valid-range", "-40..60"}
		before := s.run("summaries", "--format", "csv")
		expectContains(t, s.inspect(rules...).expectExit(1).Stderr.String(), "3 of 4 windows differ")
		s.expectSummaries(before)

		role := s.perekapRole()
		s.processes[role].stop()
		s.inspect(append(rules, "--apply")...).expectExit(0)
		s.inspect("replay").expectExit(0) // by the rules that were applied
		s.settings = append(s.settings, "REKAP_LATE=amend", "REKAP_VALID_RANGE=-40..60")
		s.start(role)
		const mended = csvHeader + "a,2020-01-01T07:00:00Z,1,7.00,7.00,7.00\na,2020-01-01T08:00:00Z,2,15.00,10.00,20.00\na,2020-01-01T10:00:00Z,1,1.00,1.00,1.00\n"
		s.expectSummaries(mended)
		s.expectBooks(6, 4, 0, 2, 0)
		expectContains(t, s.run("set-aside", "--reason", "invalid", "--format", "csv"), "invalid,a,1,", "invalid,broken,1,")
		latest, err := s.client().Summaries.ListLatestSummaries(t.Context(), new(rekapv1.ListLatestSummariesRequest))
		if len(latest.GetSummaries()) != 1 {
			t.Errorf("the latest summaries are %v, %v; want a's alone", latest, err)
		}

		// The state goes on from the repaired windows, and the topic alone gives the repaired table.
		s.sendLive(events[3])
		s.editRows(`UPDATE rekap_offsets SET next_offset = 0 WHERE table_name = '` + s.summaries + `'`)
		s.expectSummaries(mended)
		s.expectBooks(7, 4, 1, 2, 0)
		s.expectChecks("", "--only", "history,replay")
	})
}

func TestReplayRunsBesideLiveTraffic(t *testing.T) {
	inBothModes(t, func(_ *testing.T, s *system) {
		l := startLoad(s)
		cluster := s.kafka()
		for round := range 3 {
			var misplaced []stream.Record
			for n := range 300 {
				misplaced = append(misplaced, s.keyless(int32(n%3), reading(fmt.Sprint(round, n), fmt.Sprint("k", n%7), "08:00", float64(n))))
			}
			cluster.Produce(misplaced...)
			s.inspect("replay").expectExit(0)
		}
		l.stopped.Store(true)
	})
}

func TestReplayLeavesAloneWhatTheLogNoLongerHolds(t *testing.T) {
	t.Parallel()
	s := newDeployed(t)
	// An earlier system counted three events of "old" that were gone before rekap came.
	cluster := s.kafka()
	for _, spec := range []kafka.TopicSpec{{Name: s.events, Partitions: 1}, {Name: s.summaries, Partitions: 1}} {
		_, err := cluster.EnsureTopic(t.Context(), spec)
		testenv.Must(t, err)
	}
	inherited := event.Summary{Device: "old", WindowStart: reading("", "", "08:00", 0).OccurredAt, Count: 4}
	cluster.Produce(stream.Record{Topic: s.summaries, Value: inherited.AppendFlatJSON(nil)}, stream.Record{Topic: s.events})
	s.trim(s.events)
	s.start("perekam", "perekap", "sink")
	s.sendLive(reading("0", "old", "08:50", 0), reading("1", "a", "08:10", 10), reading("2", "a", "12:00", 1))
	s.drain()
	expectContains(t, s.expectChecks("", "--only", "replay"), "0 of 2 windows differ; 1 not checkable")

	s.trim(s.events)
	// The first is late only by a clock that the log no longer has, and the second adds to a window that it has in part.
	s.sendLive(reading("3", "a", "09:00", 9), reading("4", "a", "12:30", 2), reading("5", "a", "13:00", 3))
	s.drain()
	healthy := s.run("summaries", "--format", "csv")
	expectContains(t, s.expectChecks("", "--only", "replay"), "0 of 1 windows differ; 4 not checkable")

	s.editRows(`UPDATE TABLE SET "data.suhu_min" = 3.5 WHERE "data.suhu_min" = 3`)
	s.expectChecks("replay fail", "--only", "replay")
	s.processes["perekap"].stop()
	s.inspect("replay", "--apply").expectExit(0)
	s.start("perekap").expectSummaries(healthy)
}

func TestReplayLowersNothingThatCompactionTookFromTheLog(t *testing.T) {
	for name, horizon := range map[string]string{"live": "36500d", "retired": "1h"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := kafkatest.FakeKafka(t)
			s := newDeployedOn(t, broker.ListenAddrs()[0], "REKAP_PARTITIONS=1", "REKAP_HORIZON="+horizon).start("perekam", "perekap", "sink")
			var records []stream.Record
			add := func(key string, e event.Event, age time.Duration) {
				records = append(records, stream.Record{Topic: s.events, Key: []byte(key), Value: e.AppendJSON(nil), TimeMs: time.Now().Add(-age).UnixMilli()})
			}
			for n := range 100 {
				add("a", reading(fmt.Sprint(n), "a", fmt.Sprintf("08:%02d", n/2), 4), 30*time.Hour)
			}
			add("another key", reading("next", "a", "09:00", 4), 29*time.Hour)
			add("b", reading("1", "b", "08:00", 85), 0)
			cluster := s.kafka()
			for _, batch := range [][]stream.Record{records[:100], records[100:101], records[101:]} {
				cluster.Produce(batch...)
				s.drain()
			}
			s.processes["perekap"].stop()
			s.configure(s.events, "cleanup.policy=compact")
			broker.Compact()
			s.configure(s.events, "cleanup.policy=delete")
			if left := len(cluster.ReadAll(s.events)); left != 3 {
				t.Fatalf("compaction left %d records", left)
			}

			// Other rules still apply to a window whose events are all there.
			said := s.inspect("replay", "--valid-range", "-40..60", "--apply").expectExit(0).Stderr.String()
			s.start("perekap").expectSummaries(csvHeader + "a,2020-01-01T08:00:00Z,100,4.00,4.00,4.00\na,2020-01-01T09:00:00Z,1,4.00,4.00,4.00\n")
			expectContains(t, said, "1 of 2 windows differ; 1 not checkable")
		})
	}
}

func TestReplayAppendsThePairsThatAShortWindowMissed(t *testing.T) {
	withJoiner(t, func(t *testing.T, j *joins) {
		j.createTopics(3, "j-don", "j-tt")
		j.kafka().Produce(append(j.orders(0, 30, time.Second, time.Second), j.orders(30, 30, time.Second, 20*time.Second)...)...)
		j.runJoins(j.ordersJoin("out", "kind: stream-stream; window: 5s"))
		j.awaitRead(j.api(), "out", 120)
		expectContains(t, j.inspect("replay", "--join", j.ordersJoin("out", "kind: stream-stream; window: 5s")).expectExit(0).Stderr.String(), "0 of 30 pairs were missed")

		wider := j.ordersJoin("out", "kind: stream-stream; window: 1m")
		listed := j.inspect("replay", "--join", wider).expectExit(1)
		expectContains(t, listed.Stdout.String()+listed.Stderr.String(), "don-59|tt-59", "30 of 60 pairs were missed")
		for range 2 {
			j.inspect("replay", "--join", wider, "--apply").expectExit(0)
			var results []string
			for _, r := range j.kafka().ReadAll(j.prefix + "out") {
				results = append(results, r.Text())
			}
			for n := range 60 {
				if all := " " + strings.Join(results, " ") + " "; len(results) != 60 || !strings.Contains(all, fmt.Sprintf(" don-%d|tt-%[1]d ", n)) {
					t.Fatalf("want each of 60 pairs once, got %v", results)
				}
			}
		}
		// The same pair twice is two results.
		twice := j.orders(60, 1, time.Second, 20*time.Second)
		j.kafka().Produce(append(twice, twice[1])...)
		j.awaitRead(j.api(), "out", 123)
		expectContains(t, j.inspect("replay", "--join", wider).expectExit(1).Stderr.String(), "2 of 62 pairs were missed")

		// Pairs that retention took from the output were not missed.
		j.trim(j.prefix + "out")
		expectContains(t, j.inspect("replay", "--join", wider).expectExit(0).Stderr.String(), "0 of 62 pairs were missed; 62 not checkable")
		expectContains(t, j.inspect("replay", "--join", j.ordersJoin("out", "kind: stream-stream; window: 1m; type: left")).expectExit(1).Stderr.String(), "only an inner")
	})
}
