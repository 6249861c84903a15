package join

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/tasktest"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// owners are the tasks behind a shuffle that hands over each record at once.
type owners struct {
	stream.Tx
	t        *testing.T
	settings *Settings
	rigs     []*tasktest.Rig[Entry]
	logics   []*Logic
	outputs  []stream.Record
	side     int
}

func newOwners(t *testing.T, j *spec.Join, count int32, cacheBytes int) *owners {
	o := &owners{t: t, settings: &Settings{Join: j, SetAsideTopic: "aside", Limits: ordinaryTopic, Owners: count}}
	for partition := range count {
		logic := New(o.settings)
		rig := tasktest.New(partition, 2, wallClock, func() stream.Logic[Entry] { return logic })
		rig.Config.CacheBytes = cacheBytes
		testenv.Must(t, rig.Open())
		o.rigs, o.logics = append(o.rigs, rig), append(o.logics, logic)
	}
	return o
}

func (o *owners) Forward(owner int32, r *stream.Record, _ int64) {
	forwarded := *r
	forwarded.Forwarded = true
	o.rigs[owner].Append(o.side, forwarded)
}

func (o *owners) send(records []stream.Record) {
	router := o.logics[0]
	for _, r := range records {
		o.side = strings.Index("lr", r.Topic)
		if e := router.decoder.Decode(spec.Side(o.side), &r, wallClock); e.Fault == nil || e.lacksKey {
			router.route(&e, o)
			for i, rig := range o.rigs {
				testenv.Must(o.t, rig.Task.Apply(o.t.Context(), func(tx stream.Tx) { o.logics[i].FollowClock(tx, router.streamClockMs(&e)) }))
				outputs, err := rig.Run()
				testenv.Must(o.t, err)
				o.outputs = append(o.outputs, outputs...)
			}
		}
	}
}

// moveTo does what a backup and a restore do.
func (o *owners) moveTo(next *owners) {
	var parcels []stream.Parcel
	var saved [][]byte
	for i, rig := range o.rigs {
		checkpoint, err := rig.Checkpoint()
		testenv.Must(o.t, err)
		logic, state := New(o.settings), rig.Journal.State()
		testenv.Must(o.t, logic.Resume(checkpoint.Logic))
		testenv.Must(o.t, rig.Task.Apply(o.t.Context(), func(tx stream.Tx) {
			Portable{logic, int32(i)}.Export(tx, maps.All(state), func(p stream.Parcel) { parcels = append(parcels, p) })
		}))
		saved = append(saved, checkpoint.Logic)
	}
	slices.SortStableFunc(parcels, func(a, b stream.Parcel) int {
		return cmp.Or(cmp.Compare(a.Order[0], b.Order[0]), cmp.Compare(a.Order[1], b.Order[1]))
	})
	for i, rig := range next.rigs {
		testenv.Must(o.t, rig.Task.Apply(o.t.Context(), func(tx stream.Tx) {
			logic := Portable{next.logics[i], int32(i)}
			logic.Inherit(tx, saved)
			for _, p := range parcels {
				if p.Key == nil || stream.PartitionFor(p.Key, next.settings.Owners) == int32(i) {
					logic.Import(tx, p.Data)
				}
			}
		}))
	}
	next.outputs = o.outputs
}

func (o *owners) results() (results []string, figures [2]Figures, hidden int64) {
	for _, logic := range o.logics {
		for _, side := range spec.Sides {
			figures[side].Add(logic.ledger.Sides[side])
			hidden += logic.ledger.Hidden[side].Count
		}
	}
	outputs := slices.DeleteFunc(o.outputs, func(r stream.Record) bool { return r.Topic == "aside" })
	return slices.Sorted(slices.Values(testenv.DescribeResults(outputs))), figures, hidden
}

func TestAJoinThatMovesToOtherTasksMidwayGivesTheSameResults(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 6))
		b := randomBacklog(random, false)
		j, err := (spec.File{}).Parse([]byte(b.yaml))
		testenv.Must(t, err)
		cacheBytes, cut := []int{1 << 10, 64 << 20}[random.IntN(2)], random.IntN(len(b.records))
		staying, before, after := newOwners(t, j, 1, 64<<20), newOwners(t, j, 1+random.Int32N(3), cacheBytes), newOwners(t, j, 1+random.Int32N(4), cacheBytes)
		staying.send(b.records)
		before.send(b.records[:cut])
		before.moveTo(after)
		after.send(b.records[cut:])

		want, wantFigures, wantHidden := staying.results()
		if got, figures, hidden := after.results(); !slices.Equal(got, want) || figures != wantFigures || hidden != wantHidden || len(want) == 0 {
			t.Fatalf("seed %d, %q: the figures are %v and %d, want %v and %d\n got %v\nwant %v", seed, b.yaml, figures, hidden, wantFigures, wantHidden, got, want)
		}
	}
}
