package e2e

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
)

func TestARecordFromTheFutureCostsNoPairs(t *testing.T) {
	withJoiner(t, func(t *testing.T, j *joins) {
		at := func(topic, key string, fromNow time.Duration) stream.Record {
			return j.record(topic, key, fmt.Sprintf(`{"at":%d}`, j.origin.Add(time.Hour+fromNow).UnixMilli()), 0)
		}
		file := func(name string) string {
			return j.ownJoin(name, "time: at", "time: at", "kind: stream-stream; type: left; window: 3s; grace: 0s")
		}
		j.runJoins(file("live"))
		j.send("live", at("live-l", "k", 30*time.Minute))
		var want []string
		backlog := []stream.Record{at("backlog-l", "k", 30*time.Minute)}
		for n := range 10 {
			key, ago := fmt.Sprint("k", n), time.Duration(n-10)*10*time.Second
			left, right := at("live-l", key, ago), at("live-r", key, ago+time.Second)
			j.send("live", left, right)
			want = append(want, fmt.Sprintf("%s %s|%s", key, left.Value, right.Value))
			backlog = append(backlog, at("backlog-l", key, ago), at("backlog-r", key, ago+time.Second))
		}
		j.expectJoined("live", want...)

		// In a backlog it holds its input back until the other is read. Status must blame that record, and not the rest.
		j.createTopics(1, "backlog-l", "backlog-r")
		j.kafka().Produce(backlog...)
		j.runJoins(file("live"), file("backlog"))
		j.awaitWarning("backlog: ", `key "k" at offset 0 of `+j.prefix+"backlog-l partition 0", "30m ahead")
		if warnings := fmt.Sprint(j.status().Warnings); strings.Contains(warnings, "out of order") {
			t.Errorf("status says %s", warnings)
		}
	}, "REKAP_PARTITIONS=1")
}

func TestALeftJoinSaysWhatWouldReleaseItsLastRecords(t *testing.T) {
	withJoiner(t, func(t *testing.T, j *joins) {
		const settings = "kind: stream-stream; window: 3s; grace: 0s; type: "
		j.runJoins(j.ordersJoin("left", settings+"left"), j.ordersJoin("inner", settings+"inner"))
		j.send("left", j.record("j-don", "k", "a", 0))
		j.awaitWarning("left: 1 record", "idle: ")
		if findings := j.awaitRead(j.api(), "inner", 1).GetFindings(); len(findings) > 0 {
			t.Errorf("an inner join has nothing to release, but says %q", findings)
		}
	})
}

func TestOneKeyOnTwoPartitionsIsNamed(t *testing.T) {
	withJoiner(t, func(_ *testing.T, j *joins) {
		j.runJoins(j.ordersJoin("apart", "kind: stream-stream; window: 3s; grace: 0s"))
		records := []stream.Record{j.record("j-don", "kettle", "a", 0), j.record("j-tt", "kettle", "b", 0)}
		records[1].Partition = int32(crc32.ChecksumIEEE([]byte("kettle")) % 3)
		for n := range 6 {
			tick := j.record([]string{"j-don", "j-tt"}[n%2], fmt.Sprint("t", n/2), "tick", time.Minute)
			tick.Partition = int32(n / 2)
			records = append(records, tick)
		}
		j.send("apart", records...)
		j.awaitWarning("different partitions", "1 of 4", `"kettle"`, "repartition: true")
	})
}

func TestTimestampsInSecondsAreCalledThat(t *testing.T) {
	withJoiner(t, func(t *testing.T, j *joins) {
		windowed := j.ordersJoin("paid", "kind: stream-stream; window: 5s")
		j.runJoins(windowed, j.ordersJoin("looked-up", "kind: stream-table"))
		var orders, payments []stream.Record
		for pair := range slices.Chunk(j.orders(0, 20, time.Second, time.Second), 2) {
			pair[0].TimeMs /= 1000
			orders, payments = append(orders, pair[0]), append(payments, pair[1])
		}
		j.send("looked-up", orders...)
		j.send("looked-up", payments...)
		advice := spawn(t, "", "advise", windowed, "--kafka", j.brokers)
		advice.AwaitExit()
		if expectContains(t, advice.Stdout.String()+advice.Stderr.String(), "20 records on "+j.prefix+"j-don", "seconds", "left.time"); t.Failed() {
			return
		}
		j.awaitWarning("paid: ", "seconds", "left.time")
		j.awaitWarning("looked-up: ", "seconds", "left.time")
		if warnings := fmt.Sprint(j.status().Warnings); strings.Contains(warnings, "window:") || strings.Contains(warnings, "grace:") {
			t.Errorf("status says %s", warnings)
		}
	})
}
