package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// scattered deals records out to the partitions in turn, whatever their keys.
func (j *joins) scattered(records []stream.Record, orders, payments int) []stream.Record {
	for i := range records {
		records[i].Partition = int32(i / 2 % []int{orders, payments}[i%2])
	}
	return records
}

func (s *system) awaitTwoTasksEach() {
	s.t.Helper()
	c := s.client()
	testenv.Eventually(s.t, func() error {
		for _, answer := range c.Status(s.t.Context()) {
			if answer.Err != nil || !answer.Services[0].GetServing() || len(answer.Services[0].GetOwnedPartitions()) != 2 {
				return fmt.Errorf("an instance says %v", answer)
			}
		}
		return nil
	})
}

func TestTwoInstancesShareAShuffleAndOneThatWasPausedWritesNothing(t *testing.T) {
	t.Parallel()
	j := &joins{system: newDeployed(t, "REKAP_SESSION_TIMEOUT=6s"), role: "joiner", prefix: testenv.Name() + "-", origin: time.Now().Add(-time.Hour)}
	j.createTopics(3, "j-don")
	j.createTopics(4, "j-tt")
	j.runJoins(j.ordersJoin("shared", "kind: stream-stream; window: 5s; repartition: true"))
	j.start("joiner-2")
	j.awaitTwoTasksEach()

	// Half an hour of history: the instance that runs must not go ahead of the partitions of the one that does not.
	const count = 6000
	records, cluster := j.scattered(j.orders(0, count, 300*time.Millisecond, time.Second), 3, 4), j.kafka()
	cluster.Produce(records[:100]...)
	j.expectOrdersJoined("shared", 50)
	j.processes["joiner-2"].Signal(syscall.SIGSTOP)
	j.processes["joiner"].Signal(syscall.SIGSTOP) // until all of it is there
	cluster.Produce(records[100:]...)
	j.processes["joiner"].Signal(syscall.SIGCONT)
	j.expectOrdersJoined("shared", count)

	j.processes["joiner-2"].Signal(syscall.SIGCONT)
	j.awaitTwoTasksEach()
	j.send("shared", j.orders(count, 20, 300*time.Millisecond, time.Second)...)
	j.expectOrdersJoined("shared", count+20)

	var results [4]int64
	for _, change := range cluster.ReadAll(j.prefix + "shared-rekap-changelog") {
		if string(change.Key) == "!checkpoint" {
			results[change.Partition] = gjson.GetBytes(change.Value, "logic.results").Int()
		}
	}
	if share := 100 * (results[0] + results[1]) / count; share < 45 || share > 55 {
		t.Errorf("the tasks gave %v results", results)
	}
}

func TestAShuffleKeepsItsRecordsUntilTheyAreJoinedAndNoLonger(t *testing.T) {
	t.Parallel()
	j := &joins{system: newDeployed(t), role: "joiner", prefix: testenv.Name() + "-", origin: time.Now().Add(-time.Hour)}
	j.runJoins(j.ordersJoin("out", "kind: stream-stream; window: 5s; repartition: true"))
	j.send("out", j.orders(0, 5, time.Second, time.Second)...)
	cluster, shuffle := j.kafka(), j.prefix+"out-rekap-repartition"
	if settings, err := cluster.TopicSettings(t.Context(), shuffle); settings["retention.ms"] != "-1" {
		t.Errorf("a join that is stopped for long would lose records: %v, %v", settings, err)
	}
	topic, err := cluster.Describe(t.Context(), shuffle)
	testenv.Must(t, err)
	testenv.Eventually(t, func() error {
		extents, err := cluster.Extents(t.Context(), topic)
		holdsAny := func(e stream.Extent) bool { return e.Start < e.End }
		return testenv.Unless(err == nil && !slices.ContainsFunc(extents, holdsAny), "it still holds %v: %v", extents, err)
	})
	j.restart()
	j.send("out", j.orders(5, 5, time.Second, time.Second)...)
	if j.expectOrdersJoined("out", 10); len(j.status().Warnings) > 0 {
		t.Errorf("status says %q", j.status().Warnings)
	}
}

func TestAShuffledJoinOutlivesAddedPartitionsAndItsOwnTopic(t *testing.T) {
	withJoiner(t, func(t *testing.T, j *joins) {
		j.createTopics(2, "j-don", "j-tt")
		file, shuffle := j.ordersJoin("out", "kind: stream-stream; window: 5s; repartition: true"), j.prefix+"out-rekap-repartition"
		records := j.scattered(j.orders(0, 30, time.Second, time.Second), 2, 5)
		var orders, payments []stream.Record
		for pair := range slices.Chunk(records, 2) {
			orders, payments = append(orders, pair[0]), append(payments, pair[1])
		}
		j.runJoins(file)
		j.send("out", orders...)

		cluster := j.kafka()
		topic, err := cluster.Describe(t.Context(), j.prefix+"j-tt")
		testenv.Must(t, err)
		_, err = cluster.AddPartitions(t.Context(), topic, 5)
		testenv.Must(t, err)
		j.send("out", payments[:20]...)

		testenv.Must(t, cluster.DeleteTopic(t.Context(), shuffle))
		j.awaitWarning(shuffle + " was deleted and created again")
		j.send("out", payments[20:]...)
		j.expectOrdersJoined("out", 30)
		if topic, err = cluster.Describe(t.Context(), shuffle); topic.Partitions != 2 {
			t.Errorf("the keys are now divided among %d tasks: %v", topic.Partitions, err)
		}
	})
}

func TestAShuffledJoinEndsAWaitByAnyKeysTimeOrByIdleness(t *testing.T) {
	withJoiner(t, func(t *testing.T, j *joins) {
		const settings = "kind: stream-stream; type: left; window: 1s; grace: 0s; repartition: true"
		j.runJoins(j.ordersJoin("timed", settings), j.ordersJoin("idle", settings+"; idle: 100ms"))
		var orders []stream.Record
		var want []string
		for n := range 9 {
			orders, want = append(orders, j.record("j-don", fmt.Sprint("D", n), "don", 0)), append(want, fmt.Sprint("D", n, " don|null"))
		}
		j.send("timed", orders...)
		j.expectJoined("timed")
		j.send("timed", j.record("j-tt", "other", "tt", time.Minute))
		cluster := j.kafka()
		for _, name := range []string{"timed", "idle"} {
			testenv.Eventually(t, func() error {
				return testenv.Unless(len(cluster.ReadAll(j.prefix+name)) >= len(want), "%s lacks results", name)
			})
			j.expectJoined(name, want...)
		}
	})
}

func TestATraceGoesThroughAShuffle(t *testing.T) {
	t.Parallel()
	c := newCollector(t)
	j := &joins{system: newEmbedded(t, "OTEL_EXPORTER_OTLP_ENDPOINT="+c.httpURL), role: "up", origin: time.Now()}
	j.runJoins(j.ordersJoin("traced", "kind: stream-table; type: left; repartition: true"))
	order := j.record("j-don", "k", "don", 0)
	order.Headers = []stream.Header{{Key: "traceparent", Value: []byte(traceParent(7, "01"))}}
	j.send("traced", order)
	if header, _ := j.kafka().ReadAll("traced")[0].Header("traceparent"); !strings.Contains(string(header), traceID(7)) {
		t.Errorf("the result has the trace %q", header)
	}
}
