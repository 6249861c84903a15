package window

import (
	"bytes"
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/pkg/event"
)

// bruteForce summarizes distinct events with rational numbers, sharing no arithmetic with the logic.
func bruteForce(events []event.Event) map[string]string {
	groups := map[string][]event.Event{}
	for _, e := range events {
		key := e.Device + " " + e.OccurredAt.Truncate(time.Hour).Format(time.RFC3339)
		groups[key] = append(groups[key], e)
	}
	fixed := func(millionths, count int64) string {
		if text := big.NewRat(millionths, count*1e6).FloatString(2); text != "-0.00" { // rounds halves away from zero
			return text
		}
		return "0.00"
	}
	want := map[string]string{}
	for key, group := range groups {
		sum, lowest, highest, last := int64(0), group[0].Temperature, group[0].Temperature, group[0].OccurredAt
		for _, e := range group {
			sum, lowest, highest = sum+int64(e.Temperature), min(lowest, e.Temperature), max(highest, e.Temperature)
			if e.OccurredAt.After(last) {
				last = e.OccurredAt
			}
		}
		want[key] = fmt.Sprint(len(group), " ", fixed(sum, int64(len(group))), " ", fixed(int64(lowest), 1), " ", fixed(int64(highest), 1), " ", last)
	}
	return want
}

func windowName(s event.Summary) string { return s.Device + " " + s.WindowStart.Format(time.RFC3339) }

func lastSummaries(t failer, outputs []stream.Record) map[string]string {
	got := map[string]string{}
	for _, r := range outputs {
		if r.Topic == "summaries" {
			s, err := event.ParseSummary(r.Text())
			must(t, err)
			got[windowName(s)] = fmt.Sprint(s.Count, " ", s.Mean.Fixed(), " ", s.Min.Fixed(), " ", s.Max.Fixed(), " ", s.LastEventAt)
			if s.Count == 0 {
				delete(got, windowName(s))
			}
		}
	}
	return got
}

func TestShufflingAndRepeatingHeldBackEventsChangesNothing(t *testing.T) {
	for seed := range uint64(150) {
		random := rand.New(rand.NewPCG(seed, 0))
		devices, hours := 1+random.IntN(5), 1+random.IntN(4)
		events := make([]event.Event, 1+random.IntN(400))
		var sent []event.Event
		for i := range events {
			events[i] = event.Event{
				ID: fmt.Sprint("e", i), Device: fmt.Sprint("d", random.IntN(devices)),
				OccurredAt:  day.Add(-time.Duration(random.Int64N(int64(hours) * int64(time.Hour)))),
				Temperature: event.Temperature((random.Int64N(2001) - 1000) * []int64{1, 2500, 100_003}[seed%3]),
			}
			for range 1 + random.IntN(3) {
				sent = append(sent, events[i])
			}
		}
		random.Shuffle(len(sent), func(i, j int) { sent[i], sent[j] = sent[j], sent[i] })

		f := newFleet(t, 3, 4)
		for _, rig := range f.rigs {
			rig.BatchSize, rig.Config.CacheBytes = 1+random.IntN(50), 1<<random.IntN(18)
		}
		var outputs []stream.Record
		for _, e := range sent {
			rig := f.rigs[random.IntN(len(f.rigs))]
			rig.Append(InputEvents, heldBackRecord(e, day))
			switch random.IntN(100) {
			case 0:
				outputs = append(outputs, f.run()...)
			case 1: // a crash, with work that was not committed
				must(t, rig.Open())
				_, err := rig.Step()
				must(t, err)
				must(t, rig.Open())
			case 2:
				rig.EmptyStore()
				must(t, rig.Open())
			}
		}
		outputs = append(outputs, f.run()...)

		if got, want := lastSummaries(t, outputs), bruteForce(events); !maps.Equal(got, want) {
			t.Fatalf("seed %d:\n got %v\nwant %v", seed, got, want)
		}
		if b := f.books(); b.Counted != int64(len(events)) || b.Read != int64(len(sent)) || b.Duplicate != b.Read-b.Counted {
			t.Fatalf("seed %d: %d events were sent as %d records, but the books are %+v", seed, len(events), len(sent), b)
		}
	}
}

// Each export overlaps the last, at most by the hour in which that ended, and comes past the horizon.
func TestExportsThatGoOnCountInFullInAnyOrder(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 3))
		f := newFleet(t, 2, 2)
		for _, rig := range f.rigs {
			rig.BatchSize, rig.Config.CacheBytes = 1+random.IntN(50), 1<<random.IntN(18)
		}
		var events []event.Event
		at, now := day.AddDate(0, 0, -5), day
		for range 4 {
			var export []event.Event
			for _, e := range events {
				if !e.OccurredAt.Before(at.Truncate(time.Hour)) && random.IntN(2) == 0 {
					export = append(export, e)
				}
			}
			for range 1 + random.IntN(100) {
				at = at.Add(time.Duration(random.IntN(600)) * time.Second)
				for _, device := range []string{"a", "abc"} {
					e := event.Event{ID: fmt.Sprint(len(events)), Device: device, OccurredAt: at, Temperature: event.Temperature(random.IntN(1e8))}
					events, export = append(events, e), append(export, e)
				}
			}
			if random.IntN(3) == 0 {
				stray := event.Event{ID: fmt.Sprint(len(events)), Device: "a", OccurredAt: now.AddDate(1, 0, 0)}
				events, export = append(events, stray), append(export, stray)
			}
			switch seed % 3 {
			case 1:
				slices.Reverse(export)
			case 2:
				random.Shuffle(len(export), func(i, j int) { export[i], export[j] = export[j], export[i] })
			}
			for _, e := range export {
				f.rigs[f.settings.Owner(e.Device)].Append(InputEvents, heldBackRecord(e, now))
				now = now.Add(time.Second)
			}
			// Other records move the time on meanwhile, so the sweep meets the kept windows.
			for range 1 + random.IntN(20) {
				now = now.AddDate(0, 0, 1)
				f.setNow(now)
				for _, rig := range f.rigs {
					rig.Append(InputEvents, stream.Record{TimeMs: now.UnixMilli()})
				}
				f.run()
			}
		}
		if got, want := lastSummaries(t, f.outputs()), bruteForce(events); !maps.Equal(got, want) || f.books().SetAside[stream.ReasonRetired] > 0 {
			t.Fatalf("seed %d: the books are %+v\n got %v\nwant %v", seed, f.books(), got, want)
		}
	}
}

func TestALiveDeviceChangesNoWindowAfterItsLastEvent(t *testing.T) {
	for _, interval := range []time.Duration{time.Minute, 24 * time.Hour} {
		f := newFleet(t, 1, 1)
		for n := range 150 {
			now, before := day.Add(time.Duration(n)*interval), f.state()
			f.setNow(now)
			f.rigs[0].Append(InputEvents, heldBackRecord(event.Event{ID: fmt.Sprint(n), Device: "a", OccurredAt: now}, now))
			f.run()
			for key, value := range f.state() {
				if key[0] == windowPrefix && key != f.settings.WindowKey("a", now) && !bytes.Equal(value, before[key]) {
					t.Fatalf("with an event every %s, that of %s changed an earlier window", interval, now)
				}
			}
		}
	}
}

func TestCommitsDoNotGrowWithTheWindow(t *testing.T) {
	f := newFleet(t, 1, 1)
	rig := f.rigs[0]
	send := func(from, to int) {
		for i := from; i < to; i++ {
			rig.Append(InputEvents, heldBackRecord(event.Event{ID: fmt.Sprint(i), Device: "a", OccurredAt: day, Temperature: 1}, day))
		}
		f.run()
	}
	const events = 50_000
	send(0, events)
	for i := events; i < events+2*idsPerChunk; i++ {
		send(i, i+1)
		bytes := 0
		for _, change := range rig.Journal.Commits[len(rig.Journal.Commits)-1].Changes {
			bytes += len(change.Value)
		}
		if bytes > 1500 {
			t.Fatalf("event %d of a window caused a commit of %d bytes", i, bytes)
		}
	}
	must(t, rig.Open())
	send(0, events)
	if b := f.books(); b.Duplicate != events {
		t.Errorf("after a restart, %d copies gave %+v", events, b)
	}
}

func TestStateLevelsOffPastTheHorizon(t *testing.T) {
	f := newFleet(t, 1, 1)
	f.settings.Horizon = 24 * time.Hour
	const devices = 7
	var keysAtDay []int
	for hour := range 10 * 24 {
		now := day.Add(time.Duration(hour) * time.Hour)
		f.setNow(now)
		for i := range devices * 70 { // more than a chunk each
			e := event.Event{ID: fmt.Sprint(i), Device: fmt.Sprint("d", i%devices), OccurredAt: now}
			f.rigs[0].Append(InputEvents, heldBackRecord(e, now))
		}
		if f.run(); hour%24 == 23 {
			keysAtDay = append(keysAtDay, len(f.rigs[0].Journal.State()))
		}
	}
	// A device may start a second bitmap, and the timers may straddle one more leaf.
	if keysAtDay[9] > keysAtDay[2]+devices+1 {
		t.Errorf("keys at the end of each day: %v", keysAtDay)
	}
}

func TestSumsPastSixtyFourBits(t *testing.T) {
	for _, sign := range []event.Temperature{1, -1} {
		sum := totals{figures: new(temperatures)}
		for range 100 {
			sum.add(&Event{temperature: sign * 900_000_000_000 * event.Degree})
		}
		if got := summaryOf("", day, &sum).Mean; got != sign*900_000_000_000*event.Degree {
			t.Errorf("the mean is %s", got)
		}
	}
}
