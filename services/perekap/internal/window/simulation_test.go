package window

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/shuffle"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/simulation"
	"github.com/rekap/rekap/pkg/event"
)

func TestSimulation(t *testing.T) { trial(func(*simulation.Job[Event]) {}).Pass(t) }

func TestSimulationNoticesAMissingSafeguard(t *testing.T) {
	for flaw, harm := range map[simulation.Flaw]string{
		simulation.NoStampCheckOnWrite: simulation.WrongStore,
		simulation.NoStampCheckOnRead:  "has lost its checkpoint, so its input would count twice|^the count of .* went from",
		simulation.NoFencing:           "^what is set aside differs|^the books are|" + simulation.WrongStore,
		simulation.NoTombstoneCheck:    simulation.WrongStore,
	} {
		t.Run(string(flaw), func(t *testing.T) { trial(func(job *simulation.Job[Event]) { job.Flaw = flaw }).Fail(t, harm) })
	}
	t.Run("no dedupe", func(t *testing.T) {
		trial(func(job *simulation.Job[Event]) {
			newLogic := job.NewLogic
			job.NewLogic = func(partition int32) stream.Logic[Event] { return withoutDedupe{newLogic(partition)} }
		}).Fail(t, "^the summaries differ")
	})
}

// withoutDedupe takes each record for a new event.
type withoutDedupe struct{ stream.Logic[Event] }

func (l withoutDedupe) Step(v *Event, tx stream.Tx) {
	v.id.digest = digestOf(fmt.Sprint(v.record.Origin()))
	l.Logic.Step(v, tx)
}

func trial(change func(*simulation.Job[Event])) simulation.Trial {
	return func(random *rand.Rand) (simulation.Outcome, error) {
		owners := 1 + random.Int32N(3)
		settings := &Settings{
			Window: time.Hour, Grace: 5 * time.Minute, Horizon: 48 * time.Hour, Owners: owners, AmendLate: random.IntN(8) == 0,
			Valid: event.DefaultRange(), SummaryTopic: "summaries", RepartitionTopic: "repartition", SetAsideTopic: "set-aside",
		}
		job := simulation.Job[Event]{
			Tasks: owners + random.Int32N(2), Start: day.AddDate(0, 1, 0), Backlog: random.IntN(4) == 0,
			NewLogic: func(partition int32) stream.Logic[Event] { return New(settings, partition) },
		}
		job.Inputs = []simulation.Input{{Topic: "events", Partitions: job.Tasks}, {Topic: "repartition", Partitions: owners}}
		job.Shuffle = &shuffle.Config{Origins: []string{"events"}, Topic: "repartition"}
		var all []sending
		for _, wave := range randomWaves(random, settings, job.Tasks) {
			var records []stream.Record
			for _, s := range wave {
				records, all = append(records, s.record(len(all))), append(all, s)
			}
			job.Waves = append(job.Waves, records)
		}
		change(&job)
		outcome, err := simulation.Run(random, job)
		if err != nil {
			return outcome, err
		}
		return outcome, applyRules(settings, all).compare(outcome)
	}
}

// sending is a record as the model sees it.
type sending struct {
	event.Event
	partition                  int32
	arrived                    time.Time
	marked, keyless, malformed bool
}

func (s sending) heldBack() bool { return s.marked || s.keyless }

func (s sending) ahead(settings *Settings) bool {
	return s.OccurredAt.After(s.arrived.Add(settings.Grace))
}

func (s sending) end() time.Time { return s.OccurredAt.Truncate(time.Hour).Add(time.Hour) }

// record carries its number in a header, by which a copy that is set aside is known.
func (s sending) record(number int) stream.Record {
	r := stream.Record{
		Topic: "events", Partition: s.partition, TimeMs: s.arrived.UnixMilli(), Key: []byte(s.Device), Value: s.AppendJSON(nil),
		Headers: []stream.Header{{Key: "number", Value: strconv.AppendInt(nil, int64(number), 10)}},
	}
	if s.marked {
		r.Headers = append(r.Headers, stream.Header{Key: stream.HeaderHeldBack})
	}
	if s.keyless {
		r.Key = nil
	}
	if s.malformed {
		r.Value = r.Value[:len(r.Value)/2]
	}
	return r
}

// randomWaves keeps to input that has one right result, however partitions are
// interleaved: no horizon ends within a wave, and only held-back events with
// a believable date have copies on other partitions.
func randomWaves(random *rand.Rand, settings *Settings, partitions int32) (waves [][]sending) {
	devices, now := 1+random.IntN(6), day
	var originals []sending
	for range 1 + random.IntN(3) {
		var wave []sending
		for range 1 + random.IntN(200) {
			now = now.Add(time.Duration(random.IntN(60)) * time.Second)
			s := sending{arrived: now, partition: random.Int32N(partitions), marked: random.IntN(4) == 0, keyless: random.IntN(10) == 0, malformed: random.IntN(25) == 0}
			s.Event = event.Event{
				ID: fmt.Sprint("e", len(originals)), Device: fmt.Sprint("d", random.IntN(1+random.IntN(devices))),
				OccurredAt: now, Temperature: event.Temperature((random.Int64N(2001) - 1000) * 2500),
			}
			switch kind := random.IntN(20); {
			case kind < 4:
				s.OccurredAt = now.Add(-time.Duration(random.IntN(3*3600)) * time.Second)
			case kind < 5:
				s.OccurredAt = now.Add(time.Duration(random.IntN(600)) * time.Second)
			case kind < 6:
				s.OccurredAt = now.AddDate(1, 0, 0)
			case kind < 10:
				s.OccurredAt = day // one window fills several chunks of ids, and is revisited past its horizon
			}
			if random.IntN(3) > 0 {
				s.partition = settings.Owner(s.Device)
			}
			if len(originals) == 0 || random.IntN(4) > 0 {
				originals = append(originals, s)
			} else if s = originals[random.IntN(len(originals))]; !s.heldBack() {
				s.Temperature += event.Temperature(random.IntN(2)) * event.Degree // the first copy wins
			} else if !s.ahead(settings) {
				s.partition = random.Int32N(partitions)
			}
			s.arrived = now
			wave = append(wave, s)
		}
		waves, now = append(waves, wave), now.Add(time.Duration(random.IntN(3))*72*time.Hour)
	}
	return waves
}

// verdicts is what the rules say of the records.
type verdicts struct {
	counted  []event.Event
	setAside []string
	books    Books
}

// isRetired says whether the window of s is retired, given the counted events of its device.
func isRetired(settings *Settings, counted []sending, s sending) bool {
	var seen, kept bool
	var highest, highestBelievable time.Time
	end, from := s.end(), s.end()
	for _, c := range counted {
		highest = later(highest, c.end())
		if !c.ahead(settings) {
			highestBelievable = later(highestBelievable, c.end())
		}
		wasKept := kept
		kept = end.Equal(highest) || end.Equal(highestBelievable)
		if c.end().Equal(end) {
			seen, from = true, later(from, c.arrived)
		} else if wasKept && !kept && c.arrived.Sub(from) > settings.Horizon/4 {
			from = c.arrived
		}
	}
	return seen && !kept && s.arrived.Sub(from) >= settings.Horizon
}

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

// applyRules applies the rules to each record by searching all earlier ones. It keeps no state that could be wrong.
func applyRules(settings *Settings, all []sending) verdicts {
	v := verdicts{books: Books{Read: int64(len(all)), SetAside: map[string]int64{"invalid": 0, "late": 0, "retired": 0, "conflict": 0}}}
	counted := map[string][]sending{}
	for number, s := range all {
		end, earlier := s.end(), counted[s.Device]
		first := slices.IndexFunc(earlier, func(c sending) bool { return c.end().Equal(end) && c.ID == s.ID })
		closed := slices.ContainsFunc(all[:number], func(e sending) bool {
			movesClock := !e.malformed && !e.heldBack() && !e.ahead(settings)
			return movesClock && e.Device == s.Device && e.partition == s.partition && !e.OccurredAt.Before(end.Add(settings.Grace))
		})
		reason := ""
		switch {
		case s.malformed:
			reason = stream.ReasonInvalid
		case isRetired(settings, earlier, s):
			reason = stream.ReasonRetired
		case first >= 0 && earlier[first].Event == s.Event:
			v.books.Duplicate++
		case first >= 0:
			reason = stream.ReasonConflict
		case closed && !s.heldBack() && !settings.AmendLate:
			reason = stream.ReasonLate
		default:
			counted[s.Device], v.counted = append(earlier, s), append(v.counted, s.Event)
			v.books.Counted++
		}
		if reason != "" {
			v.setAside = append(v.setAside, fmt.Sprint(number, " ", reason))
			v.books.SetAside[reason]++
		}
	}
	return v
}

func (want verdicts) compare(outcome simulation.Outcome) error {
	summaries, counts := map[string]string{}, map[string]int64{}
	for _, r := range outcome.Outputs["summaries"] {
		s, err := event.ParseSummary(r.Text())
		if err != nil {
			return err
		}
		key := windowName(s)
		if s.Count <= counts[key] {
			return fmt.Errorf("the count of %s went from %d to %d", key, counts[key], s.Count)
		}
		counts[key], summaries[key] = s.Count, fmt.Sprint(s.Count, " ", s.Mean.Fixed(), " ", s.Min.Fixed(), " ", s.Max.Fixed(), " ", s.LastEventAt)
	}
	if wanted := bruteForce(want.counted); !maps.Equal(summaries, wanted) {
		return fmt.Errorf("the summaries differ:\n got %v\nwant %v", summaries, wanted)
	}

	var setAside []string
	for _, r := range outcome.Outputs["set-aside"] {
		number, _ := r.Header("number")
		reason, _ := r.Header(stream.HeaderReason)
		setAside = append(setAside, fmt.Sprintf("%s %s", number, reason))
	}
	slices.Sort(setAside)
	if slices.Sort(want.setAside); !slices.Equal(setAside, want.setAside) {
		return fmt.Errorf("what is set aside differs:\n got %q\nwant %q", setAside, want.setAside)
	}

	books := Books{SetAside: map[string]int64{}}
	for _, checkpoint := range outcome.Checkpoints {
		var ledger Ledger
		if err := json.Unmarshal(checkpoint.Logic, &ledger); err != nil {
			return err
		}
		books.Read, books.Counted, books.Duplicate = books.Read+ledger.Books.Read, books.Counted+ledger.Books.Counted, books.Duplicate+ledger.Books.Duplicate
		for reason, n := range ledger.Books.SetAside {
			books.SetAside[reason] += n
		}
	}
	if fmt.Sprint(books) != fmt.Sprint(want.books) {
		return fmt.Errorf("the books are %+v, want %+v", books, want.books)
	}
	return nil
}
