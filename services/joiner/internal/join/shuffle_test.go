package join

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/runtime/shuffle"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/simulation"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// backlog is a join on a field, with its records spread over any partitions.
type backlog struct {
	yaml       string
	partitions [2]int32
	records    []stream.Record
}

// randomBacklog has rows that move, are deleted and cannot be read. No two records have the same time.
// Unless it is unruly, the grace and the history cover its disorder.
func randomBacklog(random *rand.Rand, unruly bool) (b backlog) {
	const count = 150
	disorder, covered, grace := 10, "2s", "100ms"
	if unruly {
		disorder, covered, grace = 60, "50ms", "40ms"
	}
	joinType := []string{"inner", "left", "outer"}[random.IntN(3)]
	lookup := "kind: stream-table\ntype: " + strings.Replace(joinType, "outer", "left", 1) + "\nleft: {topic: l, key: k}\n"
	b.yaml = "name: j\nout: {topic: out}\n" + []string{
		"kind: stream-stream\ntype: " + joinType + "\nleft: {topic: l, key: k}\nright: {topic: r, key: k}\nunmatched: unmatched\nwindow: 60ms\ngrace: 200ms",
		"kind: table-table\ntype: " + joinType + "\nleft: {topic: l, key: k}\nright: {topic: r, key: k}",
		"kind: table-table\ntype: " + joinType + "\nleft: {topic: l}\nright: {topic: r, key: k, versioned: " + covered + "}",
		lookup + "right: {topic: r}",
		lookup + "right: {topic: r, key: k}",
		lookup + "right: {topic: r, key: k, versioned: " + covered + "}\ngrace: " + grace,
	}[random.IntN(6)]
	b.partitions = [2]int32{1 + random.Int32N(4), 1 + random.Int32N(4)}
	slots := make([]int, count)
	for i := range slots {
		slots[i] = i
	}
	for some := range slices.Chunk(slots, disorder) {
		random.Shuffle(len(some), func(i, j int) { some[i], some[j] = some[j], some[i] })
	}
	for i, slot := range slots {
		side := random.IntN(2)
		r := stream.Record{
			Topic: "lr"[side : side+1], Partition: random.Int32N(b.partitions[side]), TimeMs: wallClock.UnixMilli() - 1e6 + 10*int64(slot),
			Key: fmt.Append(nil, "k", random.IntN(8)), Value: fmt.Appendf(nil, `{"k":"k%d","n":%d}`, random.IntN(8), i),
		}
		switch isTable := !strings.Contains(b.yaml, "stream-stream") && (side == 1 || strings.Contains(b.yaml, "table-table")); random.IntN(25) {
		case 0:
			r.Value = []byte("no JSON")
		case 1:
			r.Value = []byte(`{"n":"no field"}`)
		case 2:
			r.Key = nil
		case 3, 4, 5:
			if isTable {
				r.Value = nil
			}
		case 6:
			r.Headers = []stream.Header{{Key: headerElsewhere, Value: []byte("a user's own")}}
		}
		b.records = append(b.records, r)
	}
	return b
}

// join returns each key's outputs in their order, and the figures. Without tasks, one reads every partition and nothing is shuffled.
func (b *backlog) join(random *rand.Rand, tasks int32) ([]string, simulation.Outcome, error) {
	j, err := (spec.File{}).Parse([]byte(b.yaml))
	if err != nil {
		return nil, simulation.Outcome{}, err
	}
	settings := &Settings{Join: j, SetAsideTopic: "aside", Limits: ordinaryTopic, Owners: tasks}
	job := simulation.Job[Entry]{
		Tasks: max(tasks, 1), Start: wallClock, Backlog: true, Waves: [][]stream.Record{b.records},
		Inputs:   []simulation.Input{{Topic: "l", Partitions: b.partitions[0]}, {Topic: "r", Partitions: b.partitions[1]}},
		NewLogic: func(int32) stream.Logic[Entry] { return New(settings) },
	}
	if tasks > 0 {
		job.Inputs = append(job.Inputs, simulation.Input{Topic: "shuffle", Partitions: tasks})
		job.Shuffle = &shuffle.Config{Origins: []string{"l", "r"}, Topic: "shuffle", Tasks: tasks, WindowBytes: []int{0, 100, 1000}[random.IntN(3)]}
	}
	outcome, err := simulation.Run(random, job)
	lines := testenv.DescribeResults(outcome.Outputs["out"])
	slices.SortStableFunc(lines, func(a, b string) int { return strings.Compare(strings.Split(a, "=")[0], strings.Split(b, "=")[0]) })
	lines = append(lines, slices.Sorted(slices.Values(testenv.DescribeResults(outcome.Outputs["unmatched"])))...)
	figures := map[string]int64{}
	for _, checkpoint := range outcome.Checkpoints {
		var ledger Ledger
		if err := json.Unmarshal(checkpoint.Logic, &ledger); err != nil {
			return nil, outcome, err
		}
		for side, f := range ledger.Sides {
			for name, n := range map[string]int64{
				"read": f.Read, "matched": f.Matched, "waiting": f.Waiting, "expired": f.Expired, "applied": f.Applied,
				"skipped": f.Skipped, "set aside": f.SetAside, "late": f.Late, "hidden": ledger.Hidden[side].Count,
			} {
				figures[fmt.Sprint(spec.Side(side), " ", name)] += n
			}
		}
	}
	return append(lines, fmt.Sprint(figures)), outcome, err
}

func compareRuns(unruly bool, otherTasks func(tasks int32) int32) simulation.Trial {
	return func(random *rand.Rand) (simulation.Outcome, error) {
		b, tasks := randomBacklog(random, unruly), 1+random.Int32N(4)
		want, _, err := b.join(random, otherTasks(tasks))
		if err != nil {
			return simulation.Outcome{}, err
		}
		got, outcome, err := b.join(random, tasks)
		for i := 0; err == nil && i < max(len(got), len(want)); i++ {
			if i >= min(len(got), len(want)) || got[i] != want[i] {
				err = fmt.Errorf("from line %d on,\n got %.400s\nwant %.400s", i, fmt.Sprint(got[i:]), fmt.Sprint(want[i:]))
			}
		}
		if err != nil {
			err = fmt.Errorf("%w\nwith %d tasks in the join %q", err, tasks, b.yaml)
		}
		return outcome, err
	}
}

func TestSimulationOfAShuffleEqualsOneTaskThatReadsEverything(t *testing.T) {
	compareRuns(false, func(int32) int32 { return 0 }).Pass(t)
}

func TestSimulationOfAShuffleIsTheSameAtAnySpeedHoweverLateItsRecords(t *testing.T) {
	compareRuns(true, func(tasks int32) int32 { return tasks }).Pass(t)
}
