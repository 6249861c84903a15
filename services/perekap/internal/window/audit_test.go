package window

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/tasktest"
	"github.com/rekap/rekap/pkg/event"
)

// feedUnruly sends events that are late, held back, repeated, in conflict, misplaced and out of range, over some hours.
func feedUnruly(f *fleet, random *rand.Rand, count int, between ...func(device string)) {
	now, devices := day, 1+random.IntN(4)
	var sent []event.Event
	for i := range count {
		now = now.Add(time.Duration(1+random.IntN(120)) * time.Second)
		if random.IntN(60) == 0 { // every device pauses
			now = now.Add(time.Duration(random.IntN(6*60)) * time.Minute)
		}
		e := event.Event{
			ID: fmt.Sprint(i), Device: fmt.Sprint("d", random.IntN(devices)), OccurredAt: now,
			Temperature: event.Temperature(random.IntN(100)) * event.Degree,
		}
		if random.IntN(4) == 0 {
			e.OccurredAt = now.Add(-time.Duration(random.IntN(8*60)) * time.Minute)
		}
		if sent = append(sent, e); random.IntN(8) == 0 {
			e = sent[random.IntN(len(sent))]
			e.Temperature = (e.Temperature + event.Temperature(random.IntN(2)*40)*event.Degree) % (100 * event.Degree)
		}
		r, partition := heldBackRecord(e, now), f.settings.Owner(e.Device)
		if random.IntN(6) > 0 {
			r.Headers = nil
		}
		if random.IntN(6) == 0 {
			partition = random.Int32N(int32(len(f.rigs)))
		}
		f.setNow(now)
		f.rigs[partition].Append(InputEvents, r)
		f.run()
		for _, do := range between {
			do(e.Device)
			f.run()
		}
	}
}

func (f *fleet) state() map[string][]byte {
	all := map[string][]byte{}
	for _, rig := range f.rigs {
		maps.Copy(all, f.unembedded(rig.Journal.State()))
	}
	return all
}

// unembedded also checks that no window is stored twice.
func (f *fleet) unembedded(state map[string][]byte) map[string][]byte {
	all := maps.Clone(state)
	for deviceKey, data := range state {
		if !strings.HasPrefix(deviceKey, KeyStatePrefix) {
			continue
		}
		key, value, err := EmbeddedWindow(deviceKey, data)
		if must(f.t, err); state[key] != nil {
			f.t.Fatal(fmt.Sprintf("window %q is both in its device and under its own key", key))
		} else if key != "" {
			all[key] = value
		}
	}
	return all
}

func readerOf(values map[string][]byte) Reader {
	return func(key string) ([]byte, error) { return values[key], nil }
}

// audit recounts the log from some offsets on, by the fleet's present settings.
func (f *fleet) audit(starts []int64) (findings []Finding, recounted map[string][]byte) {
	ends := map[Route]int64{}
	rig := tasktest.New(0, len(f.rigs), f.rigs[0].Now, func() stream.Logic[Event] {
		logic := NewRecount(f.settings)
		logic.Ends, logic.KeepSetAside = ends, true
		for _, r := range f.outputs() {
			if done := r.Retraction(); done != nil {
				logic.Follow(done)
			}
		}
		return logic
	})
	for i, live := range f.rigs {
		rig.Logs[i] = live.Logs[InputEvents][starts[i]:]
		for owner := range f.settings.Owners {
			ends[Route{int32(i), owner}] = int64(len(live.Logs[InputEvents]))
		}
	}
	_, err := rig.Run()
	must(f.t, err)
	live, recounted := f.state(), f.unembedded(rig.Journal.State())
	audit := &Audit{Settings: f.settings, Live: readerOf(live), Recounted: readerOf(recounted), Starts: starts}
	keys := slices.Concat(slices.Collect(maps.Keys(live)), slices.Collect(maps.Keys(recounted)))
	keys = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(keys))), func(key string) bool { return !strings.HasPrefix(key, WindowPrefix) })
	for _, key := range keys {
		if live[key] != nil {
			must(f.t, audit.Survey(key, live[key]))
		}
	}
	for _, key := range keys {
		finding, err := audit.Judge(key, recounted[key], live[key])
		must(f.t, err)
		findings = append(findings, finding)
	}
	return findings, recounted
}

func (f *fleet) outputs() (all []stream.Record) {
	for _, rig := range f.rigs {
		for _, commit := range rig.Journal.Commits {
			all = append(all, commit.Outputs...)
		}
	}
	return all
}

func (f *fleet) mend(findings []Finding, recounted map[string][]byte) {
	for _, r := range f.outputs() {
		if key, reason, ok := New(f.settings, 0).WasAside(&r); ok {
			recounted[key] = reason
		}
	}
	live, both := f.state(), f.state()
	maps.Copy(both, recounted)
	for partition, rig := range f.rigs {
		usual, logic := rig.NewLogic, New(f.settings, int32(partition))
		rig.NewLogic = func() stream.Logic[Event] { return logic }
		must(f.t, rig.Open())
		must(f.t, rig.Task.Apply(context.Background(), func(tx stream.Tx) {
			for _, finding := range findings {
				logic.Mend(tx, finding, readerOf(recounted))
			}
			for key := range both {
				if strings.HasPrefix(key, LoneIDPrefix) {
					logic.MendLoneID(tx, key, recounted[key], live[key])
				}
			}
		}))
		_, err := rig.Run()
		must(f.t, err)
		rig.NewLogic, rig.Task = usual, nil
	}
}

func TestAHealthyJobAgreesWithItsLogWhereverThatIsCut(t *testing.T) {
	var checkedAfterCut, excused int
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 1))
		f := newFleet(t, 2, 3)
		f.settings.Valid.Max, f.settings.Horizon = 90*event.Degree, time.Duration(1+random.IntN(8))*time.Hour
		feedUnruly(f, random, 300)
		for cut := range 5 {
			starts := make([]int64, len(f.rigs))
			for i, rig := range f.rigs {
				if cut > 0 {
					starts[i] = random.Int64N(int64(len(rig.Logs[InputEvents])) + 1)
				}
			}
			findings, _ := f.audit(starts)
			for _, finding := range findings {
				if finding.Checkable && finding.StateDiffers || cut == 0 && !finding.Checkable {
					t.Fatalf("seed %d, from offsets %v: %+v", seed, starts, finding)
				}
				if finding.StateDiffers {
					excused++
				} else if cut > 0 && finding.Checkable {
					checkedAfterCut++
				}
			}
		}
	}
	if checkedAfterCut < 500 || excused == 0 {
		t.Errorf("after a cut, %d windows were compared and %d excused; the test should see plenty of both", checkedAfterCut, excused)
	}
}

func TestMendingGivesWhatTheNewRulesWouldHave(t *testing.T) {
	for seed := range uint64(40) {
		oldRules := func(s *Settings) { s.Valid = event.Range{Min: 0, Max: 70 * event.Degree} }
		newRules := func(s *Settings) {
			s.Valid, s.AmendLate = event.Range{Min: 30 * event.Degree, Max: 99 * event.Degree}, true
		}
		mended, fresh := newFleet(t, 2, 3), newFleet(t, 2, 3)
		oldRules(mended.settings)
		newRules(fresh.settings)
		count := 20 + 15*int(seed)
		feedUnruly(mended, rand.New(rand.NewPCG(seed, 2)), count)
		feedUnruly(fresh, rand.New(rand.NewPCG(seed, 2)), count)

		newRules(mended.settings)
		findings, recounted := mended.audit(make([]int64, 3))
		mended.mend(findings, recounted)
		if got, want := mended.windows(), fresh.windows(); !maps.Equal(got, want) {
			t.Fatalf("seed %d:\n got %v\nwant %v", seed, got, want)
		}
		if got, want := mended.books(), fresh.books(); got.Counted != want.Counted || got.Read != want.Read {
			t.Fatalf("seed %d: the books are %+v, want %+v", seed, got, want)
		}

		// The ids are mended too, so everything again is nothing new. And each window but a device's newest is freed in the end.
		for _, rig := range mended.rigs {
			for _, r := range slices.Clone(rig.Logs[InputEvents]) {
				rig.Append(InputEvents, r)
			}
		}
		if again := lastSummaries(t, mended.run()); len(again) > 0 {
			t.Fatalf("seed %d: repeats were counted: %v", seed, again)
		}
		mended.setNow(day.AddDate(0, 1, 0))
		for _, rig := range mended.rigs {
			rig.Append(InputEvents, stream.Record{TimeMs: rig.Now.UnixMilli()})
		}
		mended.run()
		left := mended.windows()
		for name, summary := range left {
			if device, _, _ := strings.Cut(name, " "); summary != left[device] {
				t.Fatalf("seed %d: %s is never freed", seed, name)
			}
		}
	}
}

// windows also has each device's latest summary, while it has a window.
func (f *fleet) windows() map[string]string {
	described, state := map[string]string{}, f.state()
	for key, data := range state {
		if strings.HasPrefix(key, WindowPrefix) {
			s, err := f.settings.ReadWindow(key, data)
			must(f.t, err)
			latest, err := f.settings.ReadHeard(ListedKey(s.Device), state[ListedKey(s.Device)])
			must(f.t, err)
			described[windowName(s)], described[s.Device] = fmt.Sprint(s), fmt.Sprint(latest.Latest)
		}
	}
	return described
}
