package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/kafkatest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// missOnePair runs a join that gets three pairs and misses a fourth. It returns a file for any window and output.
func (j *joins) missOnePair() (file func(window, out string) string) {
	file = func(window, out string) string {
		return j.file("name: @paid; kind: stream-stream; left: {topic: @j-don}; right: {topic: @j-tt}; window: " + window + "; out: " + out)
	}
	j.runJoins(file("5s", "{topic: @paid}"))
	j.send("paid", append(j.orders(0, 3, time.Second, time.Second), j.orders(3, 1, time.Second, 20*time.Second)...)...)
	return file
}

func TestAJoinsReplayAfterAChangeOfFormatAppendsNothingTwice(t *testing.T) {
	withJoiner(t, func(t *testing.T, j *joins) {
		file := j.missOnePair()
		j.runJoins(file("5s", "{topic: @paid, format: json}"))
		j.send("paid", j.orders(30, 1, time.Second, time.Second)...)
		for _, format := range []string{"json", "pipe"} {
			j.inspect("replay", "--join", file("1m", "{topic: @paid, format: "+format+"}"), "--apply").expectExit(0)
			j.expectJoined("paid", "D0 don-0|tt-0", "D1 don-1|tt-1", "D2 don-2|tt-2", `D3 {"left":"don-3","right":"tt-3"}`, `D30 {"left":"don-30","right":"tt-30"}`)
		}

		j.trim(j.prefix + "j-tt")
		expectContains(t, j.inspect("replay", "--join", file("1m", "{topic: @paid}")).expectExit(0).Stderr.String(), "j-tt no longer holds")
	}, "REKAP_PARTITIONS=1")
}

func TestAJoinsReplayAppendsOnlyToItsOwnTopic(t *testing.T) {
	withJoiner(t, func(t *testing.T, j *joins) {
		file := j.missOnePair()
		j.createTopics(1, "elsewhere")
		refusal := j.inspect("replay", "--join", file("1m", "{topic: @elsewhere}"), "--apply").expectExit(1).Stderr.String()
		expectContains(t, refusal, "writes its results to "+j.prefix+"paid")
		j.expectJoined("elsewhere")

		j.settings = append(j.settings, "REKAP_TAKE_OVER=true")
		j.runJoins(j.ownJoin("heir", "", "", "kind: stream-stream; window: 1s; out: {topic: @paid}"))
		refusal = j.inspect("replay", "--join", file("1m", "{topic: @paid}"), "--apply").expectExit(1).Stderr.String()
		expectContains(t, refusal, "job "+j.prefix+"heir")
		j.expectJoined("paid", "D0 don-0|tt-0", "D1 don-1|tt-1", "D2 don-2|tt-2")
	}, "REKAP_PARTITIONS=1")
}

// The pair that one replay appended is dated long before the results that stood before it.
func TestAJoinsReplayAppendsNothingThatWasCutFromItsOutput(t *testing.T) {
	withJoiner(t, func(t *testing.T, j *joins) {
		wider := j.missOnePair()("1m", "{topic: @paid}")
		j.send("paid", j.orders(1000, 3, time.Second, time.Second)...)
		j.trim(j.prefix + "paid")
		j.kafka().Produce(stream.Record{Topic: j.prefix + "paid", Key: []byte("D3"), Value: []byte("don-3|tt-3"), TimeMs: j.origin.UnixMilli(),
			Headers: []stream.Header{{Key: stream.HeaderReplay, Value: []byte("true")}}})
		j.send("paid", append(j.orders(2000, 1, time.Second, time.Second), j.orders(3000, 1, time.Second, 20*time.Second)...)...)

		said := j.inspect("replay", "--join", wider, "--apply").expectExit(0).Stderr.String()
		expectContains(t, said, "1 of 9 pairs were missed; 6 not checkable")
		j.expectJoined("paid", "D3 don-3|tt-3", "D2000 don-2000|tt-2000", "D3000 don-3000|tt-3000")
	}, "REKAP_PARTITIONS=1")
}

func TestAJoinsReplayRefusesAnOutputThatWasOnceCompacted(t *testing.T) {
	t.Parallel()
	broker := kafkatest.FakeKafka(t)
	j := &joins{system: newDeployedOn(t, broker.ListenAddrs()[0], "REKAP_PARTITIONS=1"), role: "joiner", origin: time.Now().Add(-time.Hour)}
	j.prefix = testenv.Name() + "-"
	file := j.missOnePair()("1m", "{topic: @paid}")
	for n := range 2 {
		j.send("paid", j.record("j-tt", "D2", fmt.Sprint("again-", n), 4*time.Second))
	}
	j.configure(j.prefix+"paid", "cleanup.policy=compact")
	broker.Compact()
	j.configure(j.prefix+"paid", "cleanup.policy=delete")
	before := j.kafka().ReadAll(j.prefix + "paid")
	testenv.Must(t, testenv.Unless(len(before) < 5, "nothing was compacted"))

	said := j.inspect("replay", "--join", file, "--apply").expectExit(1).Stderr.String()
	if after := j.kafka().ReadAll(j.prefix + "paid"); len(after) != len(before) || !strings.Contains(said, "compacted") {
		t.Errorf("the topic went from %d to %d records, and replay said %s", len(before), len(after), said)
	}
}
