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
	"github.com/rekap/rekap/internal/runtime/timed"
	"github.com/rekap/rekap/internal/testing/simulation"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

func TestSimulation(t *testing.T) { trial("").Pass(t) }

func TestSimulationNoticesAMissingSafeguard(t *testing.T) {
	for flaw, harm := range map[simulation.Flaw]string{
		simulation.NoStampCheckOnWrite: simulation.WrongStore,
		simulation.NoStampCheckOnRead:  `^\d+ results, want \d+|the state lacks block`,
		simulation.NoFencing:           simulation.WrongStore + `|^\d+ results, want \d+`,
	} {
		t.Run(string(flaw), func(t *testing.T) { trial(flaw).Fail(t, harm) })
	}
}

func trial(flaw simulation.Flaw) simulation.Trial {
	return func(random *rand.Rand) (simulation.Outcome, error) {
		yaml, jitterMs := randomJoin(random)
		j, err := (spec.File{}).Parse([]byte(yaml))
		if err != nil {
			return simulation.Outcome{}, err
		}
		partitions := 1 + random.Int32N(3)
		settings := &Settings{Join: j, SetAsideTopic: "aside", Partitions: partitions, Limits: ordinaryTopic}
		job := simulation.Job[Entry]{
			Tasks: partitions, Start: wallClock, Backlog: random.IntN(3) == 0, Flaw: flaw,
			Inputs:   []simulation.Input{{Topic: "l", Partitions: partitions}, {Topic: "r", Partitions: partitions}},
			NewLogic: func(int32) stream.Logic[Entry] { return New(settings) },
		}
		if j.Repartition {
			job.Tasks, job.Inputs[spec.Right].Partitions = 1+random.Int32N(3), 1+random.Int32N(4)
			job.Inputs, settings.Owners = append(job.Inputs, simulation.Input{Topic: "shuffle", Partitions: job.Tasks}), job.Tasks
			job.Shuffle = &shuffle.Config{Origins: []string{"l", "r"}, Topic: "shuffle", Tasks: job.Tasks, WindowBytes: []int{0, 60, 600}[random.IntN(3)]}
		}
		events := simulatedEvents(random, j, jitterMs)
		records := make([]stream.Record, len(events))
		for i, e := range events {
			records[i] = stream.Record{Topic: j.Inputs[e.side].Topic, Partition: stream.PartitionFor(e.key, partitions), Key: []byte(e.key), TimeMs: e.timeMs}
			if j.Repartition {
				records[i].Partition = random.Int32N(job.Inputs[e.side].Partitions)
			}
			if e.value != "" {
				records[i].Value = []byte(e.value)
			}
		}
		job.Waves = [][]stream.Record{records}
		outcome, err := simulation.Run(random, job)
		if err == nil {
			err = compareWithModel(j, events, outcome)
		}
		if err != nil {
			err = fmt.Errorf("%w\nin the join %q", err, yaml)
		}
		return outcome, err
	}
}

// randomJoin allows disorder only where the results cannot depend on how partitions are interleaved.
func randomJoin(random *rand.Rand) (yaml string, jitterMs int64) {
	yaml = fmt.Sprintf("name: j\nleft: {topic: l}\nout: {topic: out}\nrepartition: %t\n", random.IntN(3) == 0)
	joinType := []string{"inner", "left", "outer"}[random.IntN(3)]
	switch random.IntN(5) {
	case 0:
		return yaml + "right: {topic: r}\nkind: table-table\ntype: " + joinType, 0
	case 1:
		table := []string{"{topic: r}", "{topic: r, versioned: 50ms}"}[random.IntN(2)]
		return yaml + "right: " + table + "\nkind: stream-table\ntype: " + strings.Replace(joinType, "outer", "left", 1), 0
	}
	if joinType == "inner" {
		jitterMs = random.Int64N(100)
	}
	return yaml + fmt.Sprintf("right: {topic: r}\nkind: stream-stream\ntype: %s\nbefore: %dms\nafter: %dms\ngrace: %dms",
		joinType, random.Int64N(100), random.Int64N(100), jitterMs+1), jitterMs
}

// simulatedEvents end with a late pair for every key, which ends the wait of all others.
func simulatedEvents(random *rand.Rand, j *spec.Join, jitterMs int64) (events []event) {
	keys, nowMs := 1+random.IntN(12), int64(1_000_000)
	for i := range 1 + random.IntN(250) {
		nowMs += 1 + random.Int64N(8)
		e := event{side: spec.Side(random.IntN(2)), key: fmt.Sprint("k", random.IntN(1+random.IntN(keys))), value: fmt.Sprint("v", i), timeMs: nowMs - random.Int64N(jitterMs+1)}
		switch random.IntN(100) {
		case 0:
			e.value += strings.Repeat("x", timed.MaxLeafBytes/2)
		case 1, 2, 3, 4, 5, 6, 7, 8:
			e.value = ""
		}
		events = append(events, e)
	}
	for key := range keys {
		for _, side := range spec.Sides {
			if j.Kind == spec.StreamStream {
				events = append(events, event{side, fmt.Sprint("k", key), "last", 9_000_000})
			}
		}
	}
	return events
}

// joinBySearch gives every result, by searching all records for each one.
func joinBySearch(j *spec.Join, events []event) (results []string) {
	emit := func(e, partner event, timeMs int64) {
		var values [2]string
		values[e.side], values[e.side.Other()] = e.value, partner.value
		results = append(results, result(e.key, values[spec.Left], values[spec.Right], timeMs))
	}
	for i, e := range events {
		var latest [2]event
		for _, earlier := range events[:i] {
			if earlier.key == e.key {
				latest[earlier.side] = earlier
			}
		}
		row := latest[e.side.Other()]
		switch {
		case j.Kind == spec.TableTable:
			exists := func(own string) bool {
				return own != "" && (row.value != "" || j.Preserves(e.side)) || row.value != "" && j.Preserves(row.side)
			}
			if exists(e.value) {
				emit(e, row, e.timeMs)
			} else if row.value != "" || exists(latest[e.side].value) { // Kafka Streams also deletes a result that was never there
				results = append(results, fmt.Sprintf("%s=null@%d", e.key, e.timeMs))
			}
		case e.value == "" || j.IsTable(e.side):
		case j.Kind == spec.StreamTable:
			if row.value != "" || j.Preserves(e.side) {
				emit(e, row, e.timeMs)
			}
		default:
			partners := partnersOf(j, e, events)
			if len(partners) == 0 && j.Preserves(e.side) {
				emit(e, event{}, e.timeMs)
			}
			for _, partner := range partners {
				if e.side == spec.Left {
					emit(e, partner, max(e.timeMs, partner.timeMs))
				}
			}
		}
	}
	return results
}

func partnersOf(j *spec.Join, e event, events []event) (partners []event) {
	for _, other := range events {
		rightLeadMs := other.timeMs - e.timeMs
		if e.side == spec.Right {
			rightLeadMs = -rightLeadMs
		}
		if other.side != e.side && other.key == e.key && other.value != "" && -j.Before.Milliseconds() <= rightLeadMs && rightLeadMs <= j.After.Milliseconds() {
			partners = append(partners, other)
		}
	}
	return partners
}

func compareWithModel(j *spec.Join, events []event, outcome simulation.Outcome) error {
	got, want := testenv.DescribeResults(outcome.Outputs["out"]), joinBySearch(j, events)
	order := strings.Compare
	if j.Kind != spec.StreamStream { // each key's results must also be in order
		order = func(a, b string) int { return strings.Compare(strings.Split(a, "=")[0], strings.Split(b, "=")[0]) }
	}
	slices.SortStableFunc(got, order)
	slices.SortStableFunc(want, order)
	for i := range max(len(got), len(want)) {
		if i >= min(len(got), len(want)) || got[i] != want[i] {
			return fmt.Errorf("%d results, want %d; from number %d on,\n got %.200s\nwant %.200s", len(got), len(want), i, fmt.Sprint(got[i:]), fmt.Sprint(want[i:]))
		}
	}

	// Each figure starts at the model's, and the tasks' ledgers must bring it to zero.
	figures := map[string]int64{"results": int64(len(want))}
	for _, e := range events {
		figures[e.side.String()+" read"]++
		if j.Kind == spec.StreamStream && e.value != "" && len(partnersOf(j, e, events)) > 0 {
			figures[e.side.String()+" matched"]++
		}
	}
	for _, checkpoint := range outcome.Checkpoints {
		var ledger Ledger
		if err := json.Unmarshal(checkpoint.Logic, &ledger); err != nil {
			return err
		}
		figures["results"] -= ledger.Results
		for _, side := range spec.Sides {
			f := ledger.Sides[side]
			figures[side.String()+" read"] -= f.Read
			figures[side.String()+" balance"] += f.Read - f.Matched - f.Waiting - f.Expired - f.Applied - f.Skipped - f.SetAside
			if j.Kind == spec.StreamStream {
				figures[side.String()+" matched"] -= f.Matched
			}
		}
	}
	for _, off := range figures {
		if off != 0 {
			return fmt.Errorf("the figures fall short of the model's by %v", figures)
		}
	}
	return nil
}
