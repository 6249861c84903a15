package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

func (j *joins) tombstone(topic, key string, at time.Duration) stream.Record {
	r := j.record(topic, key, "", at)
	r.Value = nil
	return r
}

func TestATableWithKeyHasOneRowForEachRecordKey(t *testing.T) {
	withJoiner(t, func(t *testing.T, j *joins) {
		file := func(name, settings string) string {
			return j.file(fmt.Sprintf("name: @%s; out: {topic: @%[1]s}; %s", name, settings))
		}
		const orders, products = "left: {topic: @orders}; ", "right: {topic: @products, key: sku}; "
		j.runJoins(
			file("table", orders+products+"kind: stream-table; type: left"),
			file("global", orders+products+"kind: stream-global; type: left"),
			file("versioned", orders+"right: {topic: @products, key: sku, versioned: 1d}; kind: stream-table; type: left"),
			file("mirror", "left: {topic: @products, key: sku}; right: {topic: @nothing}; kind: table-table; type: left"),
		)
		const kettle, pan, pot, movedPot, cup, newerCup = `{"sku":2}`, `{"sku":9}`, `{"sku":"old"}`, `{"sku":12.0}`, `{"sku":"cup"}`, `{"sku":"cup","v":2}`
		j.send("table",
			j.record("products", "1", kettle, 0), j.record("products", "2", pan, time.Second), j.tombstone("products", "2", 2*time.Second),
			j.record("products", `{"id":7}`, pot, 3*time.Second), j.record("products", `{"id":7}`, movedPot, 4*time.Second),
			j.record("products", "a", cup, 5*time.Second), j.record("products", "b", newerCup, 6*time.Second))
		var records []stream.Record
		for _, sku := range []string{"2", "9", "old", "12", "cup"} {
			records = append(records, j.record("orders", sku, "order", time.Minute))
		}
		j.awaitRead(j.api(), "global", 7)
		j.send("table", records...)
		want := []string{"2 order|" + kettle, "9 order|null", "old order|null", "12 order|" + movedPot, "cup order|" + newerCup}
		for _, name := range []string{"table", "global", "versioned"} {
			j.awaitRead(j.api(), name, 12)
			j.expectJoined(name, want...)
		}
		if t.Failed() {
			return
		}
		j.awaitWarning("global: 1 row of "+j.prefix+"products", `"cup"`, "newest")

		j.send("table", j.tombstone("products", "b", 2*time.Minute), j.record("orders", "cup", "later", 3*time.Minute))
		j.expectJoined("table", append(want, "cup later|"+cup)...)
		if findings := j.awaitRead(j.api(), "table", 14).GetFindings(); len(findings) > 0 {
			t.Errorf("with one cup left, status says %q", findings)
		}
		j.awaitRead(j.api(), "mirror", 8)
		j.expectJoined("mirror", "2 "+kettle+"|null", "9 "+pan+"|null", "9", "old "+pot+"|null", "old", "12 "+movedPot+"|null",
			"cup "+cup+"|null", "cup "+newerCup+"|null", "cup "+cup+"|null")
	})
}

func TestAVersionedDeleteIsNotBackdated(t *testing.T) {
	withJoiner(t, func(_ *testing.T, j *joins) {
		const settings = "kind: stream-table; type: left"
		j.runJoins(j.ownJoin("plain", "", "time: at, versioned: 1d", settings), j.ownJoin("keyed", "", "time: at, versioned: 1d, key: sku", settings))
		row := fmt.Sprintf(`{"sku":"tea","at":%d}`, j.origin.UnixMilli())
		for _, name := range []string{"plain", "keyed"} {
			j.send(name, j.record(name+"-r", "tea", row, 0), j.tombstone(name+"-r", "tea", 10*time.Minute))
			j.send(name, j.record(name+"-l", "tea", "before", 5*time.Minute), j.record(name+"-l", "tea", "after", 15*time.Minute))
			j.expectJoined(name, "tea before|"+row, "tea after|null")
		}
	})
}

// The rows are committed before the join starts, but lie behind another producer's transaction.
func TestPreloadAndAdviseReadPastAnOpenTransaction(t *testing.T) {
	withJoiner(t, func(t *testing.T, j *joins) {
		j.createTopics(1, "j-don", "j-tt")
		open := kafkatest.OpenTransaction(t, j.brokers, j.record("j-tt", "never", "committed", 0))
		j.kafka().Produce(j.orders(0, 5, time.Second, time.Minute)...)
		if j.role == "up" { // its broker would forget the transaction in a restart
			open.Abort()
		}
		j.runJoins(j.ordersJoin("preloaded", "kind: stream-table; preload: true"))
		advice := spawn(t, "", "advise", j.ordersJoin("paid", "kind: stream-stream; window: 5s"), "--kafka", j.brokers)
		if j.role != "up" {
			advice.AwaitLog("open transaction at offset 0 of " + j.prefix + "j-tt")
			open.Abort()
		}
		j.expectOrdersJoined("preloaded", 5)
		expectContains(t, advice.expectExit(0).Stdout.String(), "5 on the right, 5 pairs")
	})
}

func TestPartitionsAddedToTheInputsStopAJoinThatHoldsRows(t *testing.T) {
	withJoiner(t, func(t *testing.T, j *joins) {
		grow := func(total int32, names ...string) {
			for _, name := range names {
				topic, err := j.kafka().Describe(t.Context(), j.prefix+name)
				testenv.Must(t, err)
				_, err = j.kafka().AddPartitions(t.Context(), topic, total)
				testenv.Must(t, err)
			}
		}
		file := j.ordersJoin("out", "kind: stream-table")
		j.runJoins(file)
		// Nothing is stored yet, so nothing is stranded.
		j.runJoins(j.ownJoin("other", "", "", "kind: table-table"))
		grow(4, "j-don", "j-tt")
		j.runJoins(file)
		var rows, events []stream.Record
		for _, r := range j.orders(0, 20, time.Second, -time.Minute) {
			if r.Topic == j.prefix+"j-don" {
				events = append(events, r)
			} else if stream.PartitionFor(r.Key, 4) > 0 { // the first task alone would see no harm
				rows = append(rows, r)
			}
		}
		j.send("out", rows...)

		wayOut := []string{"from 4 to 6 partitions", "new name", "repartition: true"}
		grow(6, "j-don")
		expectContains(t, j.processes[j.role].expectExit(1).Stderr.String(), wayOut...)
		j.runOnly(j.ownJoin("other", "", "", "kind: table-table"))
		grow(6, "j-tt")
		j.kafka().Produce(events...)
		j.processes[j.role].stop()
		expectContains(t, j.spawn(j.role, "--join", file).expectExit(1).Stderr.String(), wayOut...)

		j.runOnly(j.ordersJoin("anew", "kind: stream-table; repartition: true"))
		if figures := j.awaitRead(j.api(), "anew", len(rows)+len(events)); figures.GetResults() != int64(len(rows)) {
			t.Errorf("the way out gives %v", figures)
		}
		j.expectJoined("out")
	})
}

// runOnly is runJoins after the process has ended by itself.
func (j *joins) runOnly(files ...string) {
	j.t.Helper()
	delete(j.processes, j.role)
	j.runJoins(files...)
}
