package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
)

// ownJoin joins @NAME-l to @NAME-r into @NAME. Left and right are further keys of each side.
func (j *joins) ownJoin(name, left, right, settings string) string {
	if !strings.Contains(settings, "out:") {
		settings += "; out: {topic: @" + name + "}"
	}
	yaml := fmt.Sprintf("name: @%s; left: {topic: @%[1]s-l, %[2]s}; right: {topic: @%[1]s-r, %[3]s}; %[4]s", name, left, right, settings)
	return j.file(strings.ReplaceAll(yaml, ", }", "}"))
}

// send appends records in order, and returns once a join has read them.
func (j *joins) send(name string, records ...stream.Record) {
	j.t.Helper()
	api := j.api()
	var read int64
	testenv.Eventually(j.t, func() error {
		figures := j.awaitRead(api, name, 0)
		read = figures.GetLeft().GetRead() + figures.GetRight().GetRead()
		return testenv.Unless(figures != nil, "the figures of %s are not known", name)
	})
	cluster := j.kafka()
	for _, r := range records {
		cluster.Produce(r) // sent together, those for one partition could overtake those for another
	}
	j.awaitRead(api, name, int(read)+len(records))
}

// expectJoined compares "KEY VALUE" of each record on a topic, in any order. A tombstone has no value.
func (j *joins) expectJoined(topic string, want ...string) {
	j.t.Helper()
	var got []string
	for _, r := range j.kafka().ReadAll(j.prefix + topic) {
		got = append(got, strings.TrimSpace(fmt.Sprintf("%s %s", r.Key, r.Value)))
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		j.t.Errorf("%s has %q, want %q", topic, got, want)
	}
}

// expectSetAside wants one record for each text, which must be in its "REASON KEY VALUE: DETAIL".
func (j *joins) expectSetAside(name string, want ...string) {
	j.t.Helper()
	var got []string
	for _, r := range j.kafka().ReadAll(j.prefix + name + "-rekap-set-aside") {
		reason, _ := r.Header(stream.HeaderReason)
		detail, _ := r.Header(stream.HeaderDetail)
		got = append(got, fmt.Sprintf("%s %s %s: %s", reason, r.Key, r.Value, detail))
	}
	if expectContains(j.t, strings.Join(got, "\n"), want...); len(got) != len(want) {
		j.t.Errorf("%s has set aside %.300q, want %d records", name, got, len(want))
	}
}

func TestAJoinHasGraceAndCopiesWhatIsLaterStill(t *testing.T) {
	withJoiner(t, func(_ *testing.T, j *joins) {
		j.runJoins(j.ordersJoin("paid", "kind: stream-stream; window: 5s"))
		records := j.orders(0, 100, 20*time.Second, time.Second)
		records[100], records[102] = records[102], records[100]
		j.send("paid", records...)
		j.expectOrdersJoined("paid", 100)

		j.send("paid", j.record("j-tt", "D7", "again", 141*time.Second))
		j.expectSetAside("paid", "late D7 again")
		j.awaitWarning("1 record arrived after", "grace: 31m", j.prefix+"paid-rekap-set-aside")
	}, "REKAP_PARTITIONS=1")
}

func TestAJoinGuessesNoTime(t *testing.T) {
	withJoiner(t, func(t *testing.T, j *joins) {
		file := func(name, left, right string) string {
			return j.ownJoin(name, "time: at, "+left, "time: at, "+right, "kind: stream-stream; window: 5s")
		}
		at := func(topic, key, text string) stream.Record { return j.record(topic, key, `{"at":"`+text+`"}`, 0) }
		j.runJoins(file("bare", "", ""))
		j.send("bare", at("bare-l", "digits", "202511070805"), at("bare-r", "digits", "202511072305"),
			at("bare-l", "local", "2025-11-07T08:05:00"), at("bare-r", "local", "2025-11-07T08:05:00Z"))
		j.expectJoined("bare")
		j.expectSetAside("bare", "left.time_format", "right.time_format", "left.time_zone")
		if j.awaitWarning("set aside: 3 unreadable", ".time_"); t.Failed() {
			return
		}

		const compact = `time_format: "%Y%m%d%H%M"`
		j.runJoins(file("bare", "time_zone: Asia/Jakarta", ""), file("compact", compact, compact))
		j.send("bare", at("bare-l", "local", "2025-11-07T15:05:01"))
		j.expectJoined("bare", `local {"at":"2025-11-07T15:05:01"}|{"at":"2025-11-07T08:05:00Z"}`)
		j.send("compact", at("compact-l", "k", "202511070805"), at("compact-r", "k", "202511070805"), at("compact-r", "k", "202511072305"))
		j.expectJoined("compact", `k {"at":"202511070805"}|{"at":"202511070805"}`)

		j.processes[j.role].stop()
		refusal := j.spawn(j.role, "--join", file("bare", "time_zone: UTC", "")).expectExit(1).Stderr.String()
		expectContains(t, refusal, "left.time_zone", "Asia/Jakarta", "new name")
	}, "REKAP_PARTITIONS=1")
}

func TestJSONResultsNeverAlterBytes(t *testing.T) {
	withJoiner(t, func(_ *testing.T, j *joins) {
		j.runJoins(j.ownJoin("menu", "", "", "kind: stream-table; out: {topic: @menu, format: json}"))
		j.send("menu", j.record("menu-r", "k", "row", 0), j.record("menu-l", "k", "café", time.Second),
			j.record("menu-l", "k", "caf\xe9", time.Second), j.record("menu-l", "k", "{\"a\":\"\xff\"}", time.Second))
		j.expectJoined("menu", `k {"left":"café","right":"row"}`)
		j.expectSetAside("menu", "not-utf8 k caf\xe9|row", "not-utf8 k {\"a\":\"\xff\"}|row")
		j.awaitWarning("2 results", "not UTF-8", "out.format: pipe")
	})
}

func TestOutputsThatATopicWouldRefuseStallNoJoin(t *testing.T) {
	withJoiner(t, func(t *testing.T, j *joins) {
		for _, name := range []string{"kept", "lost"} {
			_, err := j.kafka().EnsureTopic(t.Context(), kafka.TopicSpec{Name: j.prefix + name, Partitions: 1, Settings: map[string]string{"cleanup.policy": "compact"}})
			testenv.Must(t, err)
		}
		j.runJoins(j.ownJoin("kept", "", "", "kind: stream-table; type: left; unmatched: @lost"))
		keyless := j.record("kept-l", "", "nameless", 0)
		keyless.Key, keyless.Partition = nil, 0
		j.send("kept", keyless, j.record("kept-l", "k", "named", 0))
		j.expectJoined("kept", "k named|null")
		j.expectJoined("lost", "k named")
		j.expectSetAside("kept", "keyless  nameless|null: "+j.prefix+"kept is compacted", "keyless  nameless: "+j.prefix+"lost is compacted")
		j.awaitWarning("2 results", "cleanup.policy=delete")
	}, "REKAP_PARTITIONS=1")
}

func TestAJoinFollowsItsOutputsSettingsWhileItRuns(t *testing.T) {
	t.Parallel()
	j := &joins{system: newDeployed(t, "REKAP_PARTITIONS=1"), role: "joiner", prefix: testenv.Name() + "-", origin: time.Now()}
	j.runJoins(j.ownJoin("out", "", "", "kind: stream-table; type: left"))
	var noise string
	for range 400 {
		noise += testenv.Name()
	}
	j.send("out", j.record("out-l", "before", noise, 0))

	j.configure(j.prefix+"out", "max.message.bytes=1500", "cleanup.policy=compact")
	keyless := j.record("out-l", "", "nameless", 0)
	keyless.Key, keyless.Partition = nil, 0
	// The large one goes first. The fake broker takes a record without a key, which the join would not yet know to set aside.
	records, want := []stream.Record{j.record("out-l", "large", noise, 0), keyless}, []string{"before " + noise + "|null"}
	for n := range 100 { // together, these are too large for one batch
		records, want = append(records, j.record("out-l", fmt.Sprint(n), noise[n*40:][:200], 0)), append(want, fmt.Sprint(n, " ", noise[n*40:][:200], "|null"))
	}
	j.send("out", records...)
	j.expectJoined("out", want...)
	j.expectSetAside("out", "too-large large", "keyless  nameless|null")

	j.configure(j.prefix+"out", "max.message.bytes=100000")
	testenv.Eventually(t, func() error {
		j.send("out", j.record("out-l", "after", noise, 0))
		return testenv.Unless(len(j.kafka().ReadAll(j.prefix+"out")) > len(want), "large results are still set aside")
	})
}
