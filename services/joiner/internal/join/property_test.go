package join

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// event is a record as the models see it. An empty value is a tombstone.
type event struct {
	side       spec.Side
	key, value string
	timeMs     int64
}

func result(key, left, right string, timeMs int64) string {
	return fmt.Sprintf("%s=%s|%s@%d", key, cmp.Or(left, "null"), cmp.Or(right, "null"), timeMs)
}

// randomEvents are in time order but for up to jitter, with some keys far hotter than others.
func randomEvents(random *rand.Rand, jitterMs int64) (events []event) {
	keys, step := 1+random.IntN(40), 1+random.Int64N(8)
	for i, nowMs := 0, int64(1_000_000); i < 50+random.IntN(900); i, nowMs = i+1, nowMs+random.Int64N(step) {
		events = append(events, event{
			side: spec.Side(random.IntN(2)), key: fmt.Sprint("k", random.IntN(1+random.IntN(keys))),
			value: fmt.Sprint("v", i, strings.Repeat("x", max(0, random.IntN(40_000)-39_000)*9)), timeMs: nowMs - random.Int64N(jitterMs+1),
		})
	}
	return events
}

// feed appends every event, and runs them with random batches, evictions, crashes and lost stores.
func feed(h *harness, random *rand.Rand, events []event) []string {
	for _, e := range events {
		r := stream.Record{Key: []byte(e.key), TimeMs: e.timeMs}
		if e.value != "" {
			r.Value = []byte(e.value)
		}
		h.Append(int(e.side), r)
	}
	h.BatchSize, h.Config.CacheBytes = 1+random.IntN(100), 1<<(8+random.IntN(14))
	h.Config.CommitRecords = []int{0, 7, 100}[random.IntN(3)]
	testenv.Must(h.t, h.Open())
	for range random.IntN(30) {
		_, err := h.Step()
		testenv.Must(h.t, err)
		switch random.IntN(8) {
		case 0:
			h.EmptyStore()
			fallthrough
		case 1:
			testenv.Must(h.t, h.Open())
		case 2, 3:
			testenv.Must(h.t, h.Task.Flush(h.t.Context()))
		}
	}
	return testenv.DescribeResults(h.run())
}

func expectSame(t *testing.T, seed uint64, yaml string, got, want []string) {
	t.Helper()
	for i := range max(len(got), len(want)) {
		if i >= min(len(got), len(want)) || got[i] != want[i] {
			t.Fatalf("seed %d, %q: %d results, want %d; from number %d on,\n got %.200s\nwant %.200s",
				seed, yaml, len(got), len(want), i, fmt.Sprint(got[i:]), fmt.Sprint(want[i:]))
		}
	}
}

// With grace for all of the disorder, the pairs are those of a nested loop. Without
// disorder, so are the records that have no partner.
func TestStreamStreamEqualsANestedLoop(t *testing.T) {
	for seed := range uint64(120) {
		random := rand.New(rand.NewPCG(seed, 1))
		joinType, jitter := []string{"inner", "inner", "left", "outer"}[seed%4], int64(0)
		if joinType == "inner" {
			jitter = random.Int64N(300)
		}
		before, after := random.Int64N(150), random.Int64N(150)
		yaml := fmt.Sprintf("kind: stream-stream\ntype: %s\nbefore: %dms\nafter: %dms\ngrace: %dms", joinType, before, after, jitter+1)
		events := randomEvents(random, jitter)

		var want []string
		for _, e := range events {
			alone := true
			for _, other := range events {
				left, right := e, other
				if e.side == spec.Right {
					left, right = other, e
				}
				if other.side != e.side && other.key == e.key && left.timeMs-before <= right.timeMs && right.timeMs <= left.timeMs+after {
					if alone = false; e.side == spec.Left {
						want = append(want, result(e.key, left.value, right.value, max(e.timeMs, other.timeMs)))
					}
				}
			}
			if alone && e.side == spec.Left && joinType != "inner" {
				want = append(want, result(e.key, e.value, "", e.timeMs))
			} else if alone && joinType == "outer" {
				want = append(want, result(e.key, "", e.value, e.timeMs))
			}
		}
		h := newHarness(t, yaml)
		got := feed(h, random, append(events, event{spec.Left, "end", "v", 9_000_000}, event{spec.Right, "end", "v", 9_000_000}))
		expectSame(t, seed, yaml, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(append(want, result("end", "v", "v", 9_000_000)))))

		// All that is left is the last key's two records, and the timers or the blocks that name them.
		if ledger, keys := h.ledger(), len(h.Journal.State()); ledger.StateItems != 2 || ledger.StateBytes != 8 || keys > 5 {
			t.Fatalf("seed %d: the state has %d values, for %d records of %d bytes", seed, keys, ledger.StateItems, ledger.StateBytes)
		}
	}
}

// However short the grace, a pair is missing only if one of its records was copied as late.
func TestNoPairIsLostWithoutACopy(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 4))
		yaml := fmt.Sprintf("kind: stream-stream\nbefore: %dms\nafter: %dms\ngrace: %dms", 1+random.IntN(30), 1+random.IntN(30), random.IntN(40))
		h, events := newHarness(t, yaml), randomEvents(random, 150)
		written := map[string]bool{}
		for _, line := range feed(h, random, events) {
			written[line] = true
		}
		copies := h.ledger().Sides[spec.Left].Late + h.ledger().Sides[spec.Right].Late
		for _, left := range slices.DeleteFunc(slices.Clone(events), func(e event) bool { return e.side != spec.Left }) {
			for _, right := range partnersOf(h.settings.Join, left, events) {
				copied := written[left.key+"="+left.value+"@0"] || written[right.key+"="+right.value+"@0"]
				if !copied && !written[result(left.key, left.value, right.value, max(left.timeMs, right.timeMs))] {
					t.Fatalf("seed %d, %q: %.40v and %.40v were lost, among %d copies", seed, yaml, left, right, copies)
				}
			}
		}
	}
}

// merged is the order in which a task reads two logs: the older head first, and the left in a tie.
func merged(events []event) (order []event) {
	var logs [2][]event
	for _, e := range events {
		logs[e.side] = append(logs[e.side], e)
	}
	for len(order) < len(events) {
		side := spec.Left
		if len(logs[spec.Left]) == 0 || len(logs[spec.Right]) > 0 && logs[spec.Right][0].timeMs < logs[spec.Left][0].timeMs {
			side = spec.Right
		}
		order, logs[side] = append(order, logs[side][0]), logs[side][1:]
	}
	return order
}

func withTombstones(random *rand.Rand, events []event) []event {
	for i := range events {
		if random.IntN(5) == 0 {
			events[i].value = ""
		}
	}
	return events
}

func TestStreamTableEqualsASearchOfTheLog(t *testing.T) {
	for seed := range uint64(60) {
		random, versioned := rand.New(rand.NewPCG(seed, 2)), seed%2 == 0
		yaml := "kind: stream-table\ntype: left"
		if versioned {
			yaml += "\nright: {topic: r, versioned: 101ms}"
		}
		events := withTombstones(random, randomEvents(random, 100))
		var want []string
		order := merged(events)
		for i, e := range order {
			var row event
			for _, r := range order[:i] {
				if r.side == spec.Right && r.key == e.key && (!versioned || r.timeMs <= e.timeMs && r.timeMs >= row.timeMs) {
					row = r
				}
			}
			if e.side == spec.Left && e.value != "" {
				want = append(want, result(e.key, e.value, row.value, e.timeMs))
			}
		}
		expectSame(t, seed, yaml, feed(newHarness(t, yaml), random, events), want)
	}
}

func TestTableTableResultsAddUpToTheJoinOfTheTables(t *testing.T) {
	for seed := range uint64(60) {
		random, joinType := rand.New(rand.NewPCG(seed, 3)), []string{"inner", "left", "outer"}[seed%3]
		events := withTombstones(random, randomEvents(random, 100))
		rows := map[string][2]string{}
		for _, e := range events {
			row := rows[e.key]
			row[e.side] = e.value
			rows[e.key] = row
		}
		var got, want []string
		for key, row := range rows {
			if left, right := row[spec.Left] != "", row[spec.Right] != ""; left && right || left && joinType != "inner" || right && joinType == "outer" {
				want = append(want, strings.TrimSuffix(result(key, row[spec.Left], row[spec.Right], 0), "@0"))
			}
		}
		last, yaml := map[string]string{}, "kind: table-table\ntype: "+joinType
		for _, line := range feed(newHarness(t, yaml), random, events) {
			update, _, _ := strings.Cut(line, "@")
			key, _, _ := strings.Cut(update, "=")
			last[key] = update
		}
		for key, update := range last {
			if update != key+"=null" {
				got = append(got, update)
			}
		}
		expectSame(t, seed, yaml, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
	}
}

type crashingJournal struct {
	task.Journal
	commitsLeft int
}

var errCrash = errors.New("crash")

func (j *crashingJournal) Commit(ctx context.Context, c *task.Commit) (state.Stamp, error) {
	if j.commitsLeft--; j.commitsLeft == -1 {
		return state.Stamp{}, errCrash
	}
	return j.Journal.Commit(ctx, c)
}

func TestAFanOutIsSpreadOverCommitsAndSurvivesACrash(t *testing.T) {
	for name, cacheBytes := range map[string]int{"in memory": 64 << 20, "spilled": 1 << 20} {
		t.Run(name, func(t *testing.T) { testFanOut(t, cacheBytes) })
	}
}

func testFanOut(t *testing.T, cacheBytes int) {
	const partners, commitRecords, valueBytes = 30_000, 5000, 66 << 10
	h := newHarness(t, "kind: stream-stream\nwindow: 1h")
	h.Config.CommitRecords, h.Config.CacheBytes = commitRecords, cacheBytes
	var want []string
	for i := range partners {
		h.Append(0, stream.Record{Key: []byte("hot"), Value: fmt.Append(nil, i), TimeMs: 1000 + int64(i/7)})
		want = append(want, result("hot", fmt.Sprint(i), "x", 100_000))
	}
	h.run()
	h.Append(1, stream.Record{Key: []byte("hot"), Value: []byte("x"), TimeMs: 100_000})
	h.Config.Journal = &crashingJournal{h.Journal, 3}
	commitsBefore := len(h.Journal.Commits)
	testenv.Must(t, h.Open())
	got, err := h.Run()
	if !errors.Is(err, errCrash) || len(got) == 0 {
		t.Fatalf("%d results before %v", len(got), err)
	}
	// Meanwhile an older record has come, which the merge would otherwise put first.
	h.Append(0, stream.Record{Key: []byte("hot"), Value: []byte("old"), TimeMs: 999})
	testenv.Must(t, h.Open())
	expectSame(t, 0, "", testenv.DescribeResults(append(got, h.run()...)), append(want, result("hot", "old", "x", 100_000)))

	for _, c := range h.Journal.Commits[commitsBefore:] {
		if len(c.Outputs) > commitRecords || slices.ContainsFunc(c.Changes, func(c state.Change) bool { return len(c.Value) > valueBytes }) {
			t.Fatalf("commit %d has %d outputs, or a value that grew with the key", c.Sequence, len(c.Outputs))
		}
	}
}

func TestAResultThatItsTopicWouldRefuseIsSetAside(t *testing.T) {
	h := newHarness(t, "kind: table-table")
	half := make([]byte, ordinaryTopic("out").RecordBytes/2)
	for side := range 2 {
		h.Append(side, stream.Record{Key: []byte("k"), Value: half})
	}
	outputs := h.run()
	if ledger := h.ledger(); len(outputs) != 1 || outputs[0].Topic != "aside" || len(outputs[0].Value) != 2*len(half)+1 || ledger.Results != 0 || ledger.Unwritten != 1 {
		t.Errorf("%d outputs, %d results, %d too large", len(outputs), ledger.Results, ledger.Unwritten)
	}
}
