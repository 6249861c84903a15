package window

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/shuffle"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/simulation"
	"github.com/rekap/rekap/pkg/event"
)

func (f *fleet) retract(device string, span stream.Span) {
	request := (&stream.Retraction{Key: device, Span: span}).Record("", 0)
	request.TimeMs = f.rigs[0].Now.UnixMilli()
	f.rigs[f.settings.Owner(device)].Append(InputRepartition, request)
}

func randomSpan(random *rand.Rand, hours int) (span stream.Span) {
	from := day.Add(time.Duration(random.IntN(hours)) * time.Hour)
	if random.IntN(4) > 0 {
		span.From = &from
	}
	if random.IntN(4) > 0 {
		span.To = new(from.Add(time.Duration(1+random.IntN(hours)) * time.Hour))
	}
	return span
}

// Small commits let crashes cut a retraction short.
func TestSimulationOfRetractions(t *testing.T) {
	simulation.Trial(func(random *rand.Rand) (simulation.Outcome, error) {
		settings := newFleet(t, 2, 2).settings
		settings.Horizon = 1000 * 24 * time.Hour
		job := simulation.Job[Event]{
			Tasks: 2, Start: day.AddDate(0, 0, 2), NewLogic: func(partition int32) stream.Logic[Event] { return New(settings, partition) },
			Inputs:  []simulation.Input{{Topic: "events", Partitions: 2}, {Topic: settings.RepartitionTopic, Partitions: 2}},
			Shuffle: &shuffle.Config{Origins: []string{"events"}, Topic: settings.RepartitionTopic},
		}
		counted, removed := map[event.Event]bool{}, int64(0)
		for range 2 {
			var wave []stream.Record
			for range 1 + random.IntN(40) {
				n := random.IntN(40)
				e := event.Event{ID: fmt.Sprint(n), Device: []string{"a", "ba"}[random.IntN(2)], OccurredAt: day.Add(time.Duration(n) * 25 * time.Minute)}
				r := heldBackRecord(e, job.Start)
				r.Topic, r.Partition = "events", random.Int32N(2)
				wave, counted[e] = append(wave, r), true
			}
			retraction := stream.Retraction{Key: "a", Span: randomSpan(random, 16)}
			job.Waves = append(job.Waves, wave, []stream.Record{retraction.Record(settings.RepartitionTopic, settings.Owner("a"))})
			windows := len(bruteForce(slices.Collect(maps.Keys(counted))))
			maps.DeleteFunc(counted, func(e event.Event, _ bool) bool { return e.Device == "a" && retraction.Contains(e.OccurredAt) })
			removed += int64(windows - len(bruteForce(slices.Collect(maps.Keys(counted)))))
		}
		outcome, err := simulation.Run(random, job)
		if got, want := lastSummaries(t, outcome.Outputs["summaries"]), bruteForce(slices.Collect(maps.Keys(counted))); err == nil && !maps.Equal(got, want) {
			err = fmt.Errorf("got %v\nwant %v", got, want)
		}
		if list := outcome.Outputs[settings.RetractionsTopic]; err == nil && (len(list) != 2 || list[0].Retraction().Windows+list[1].Retraction().Windows != removed) {
			err = fmt.Errorf("%d windows were removed, and the list is %v", removed, list)
		}
		return outcome, err
	}).Pass(t)
}

func TestALogWithRetractionsAgreesWithTheState(t *testing.T) {
	compared := 0
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 4))
		f := newFleet(t, 2, 3)
		f.settings.Valid.Max = 90 * event.Degree
		feedUnruly(f, random, 200, func(device string) {
			if random.IntN(25) == 0 {
				f.retract(device, randomSpan(random, 8))
			}
		})
		findings, _ := f.audit(make([]int64, len(f.rigs)))
		for _, finding := range findings {
			if compared++; finding.StateDiffers || !finding.Checkable {
				t.Fatalf("seed %d: %+v", seed, finding)
			}
		}
	}
	if compared < 500 {
		t.Errorf("only %d windows were compared", compared)
	}
}

func TestTheLastReadingDoesNotDependOnTheOrder(t *testing.T) {
	events := []event.Event{{OccurredAt: day, Temperature: 9}, {OccurredAt: day.Add(1), Temperature: 2}, {OccurredAt: day.Add(1), Temperature: 3}}
	for seed := range uint64(12) {
		f := newFleet(t, 1, 1)
		for _, i := range rand.New(rand.NewPCG(seed, 5)).Perm(len(events)) {
			events[i].ID, events[i].Device = fmt.Sprint(i), "a"
			f.rigs[0].Append(InputEvents, heldBackRecord(events[i], day))
			f.run()
			f.rigs[0].Task = nil
		}
		if heard, err := f.settings.ReadHeard(ListedKey("a"), f.state()[ListedKey("a")]); err != nil || *heard.Temperature != 3 {
			t.Fatalf("seed %d: %v, %v", seed, *heard.Temperature, err)
		}
	}
}
