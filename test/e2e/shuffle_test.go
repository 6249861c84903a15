package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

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

func (j *joins) awaitOwning(role string, partitions int) {
	j.t.Helper()
	c := j.client(role)
	testenv.Eventually(j.t, func() error {
		answer := c.Status(j.t.Context())[0]
		return testenv.Unless(answer.Err == nil && answer.Services[0].GetServing() && len(answer.Services[0].GetOwnedPartitions()) == partitions, "%s: %v", role, answer)
	})
}

func TestTwoInstancesShareAShuffleAndOneThatWasPausedWritesNothing(t *testing.T) {
	t.Parallel()
	j := &joins{system: newDeployed(t, "REKAP_SESSION_TIMEOUT=6s"), role: "joiner", prefix: testenv.Name() + "-", origin: time.Now().Add(-time.Hour)}
	j.createTopics(3, "j-don")
	j.createTopics(4, "j-tt")
	j.runJoins(j.ordersJoin("shared", "kind: stream-stream; window: 5s; repartition: true"))
	j.start("joiner-2")
	j.awaitOwning("joiner", 2)
	j.awaitOwning("joiner-2", 2)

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
	j.awaitOwning("joiner", 2)
	j.awaitOwning("joiner-2", 2)
	j.send("shared", j.orders(count, 20, 300*time.Millisecond, time.Second)...)
	j.expectOrdersJoined("shared", count+20)

	var bytes [2]int
	for _, block := range cluster.ReadAll(j.prefix + "shared-rekap-repartition") {
		bytes[block.Partition/2] += len(block.Value)
	}
	if share := 100 * bytes[0] / (bytes[0] + bytes[1]); share < 40 || share > 60 {
		t.Errorf("the tasks of one instance got %d %% of the records", share)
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
