package window

import (
	"fmt"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/shuffle"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/tasktest"
	"github.com/rekap/rekap/pkg/event"
)

var day = time.Date(2026, 11, 7, 0, 0, 0, 0, time.UTC)

type failer interface {
	Helper()
	Fatal(args ...any)
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fleet is every task of a job, with the repartition topic between them.
type fleet struct {
	t        failer
	settings *Settings
	rigs     []*tasktest.Rig[Event]
}

func newFleet(t failer, owners, partitions int32) *fleet {
	f := &fleet{t: t, settings: &Settings{
		Window: time.Hour, Grace: 5 * time.Minute, Horizon: 7 * 24 * time.Hour, Owners: owners, Valid: event.DefaultRange(),
		SummaryTopic: "summaries", RepartitionTopic: "repartition", SetAsideTopic: "set-aside", RetractionsTopic: "retractions",
	}}
	for partition := range partitions {
		f.rigs = append(f.rigs, tasktest.New(partition, 2, day, func() stream.Logic[Event] { return New(f.settings, partition) }))
		f.rigs[partition].Config.Shuffle = &shuffle.Config{Origins: []string{"events"}, Topic: f.settings.RepartitionTopic}
	}
	return f
}

func (f *fleet) setNow(now time.Time) {
	for _, rig := range f.rigs {
		rig.Now = now
	}
}

// run works until nothing more is forwarded, and returns every output.
func (f *fleet) run() (outputs []stream.Record) {
	f.t.Helper()
	for forwarded := true; forwarded; {
		forwarded = false
		for _, rig := range f.rigs {
			some, err := rig.Run()
			must(f.t, err)
			for _, r := range some {
				if r.Topic == f.settings.RepartitionTopic {
					r.TimeMs, forwarded = rig.Now.UnixMilli(), true
					f.rigs[r.Partition].Append(InputRepartition, r)
				}
			}
			outputs = append(outputs, some...)
		}
	}
	return outputs
}

func (f *fleet) ledgers() (ledgers []Ledger) {
	f.t.Helper()
	for _, rig := range f.rigs {
		if len(rig.Journal.Commits) == 0 {
			continue
		}
		checkpoint, err := rig.Checkpoint()
		must(f.t, err)
		ledger, err := f.settings.ReadLedger(checkpoint.Logic)
		must(f.t, err)
		ledgers = append(ledgers, ledger)
	}
	return ledgers
}

// books also checks that they balance.
func (f *fleet) books() Books {
	f.t.Helper()
	sum := Books{SetAside: map[string]int64{}}
	var setAside int64
	for _, l := range f.ledgers() {
		sum.Add(l.Books)
		for _, n := range l.Books.SetAside {
			setAside += n
		}
	}
	if sum.Read != sum.Counted+sum.Duplicate+sum.Filtered+setAside {
		f.t.Fatal(fmt.Sprintf("the books do not balance: %+v", sum))
	}
	return sum
}

func heldBackRecord(e event.Event, arrived time.Time) stream.Record {
	return stream.Record{
		Key: []byte(e.Device), Value: e.AppendJSON(nil), TimeMs: arrived.UnixMilli(),
		Headers: []stream.Header{{Key: stream.HeaderHeldBack, Value: []byte("true")}},
	}
}

func TestOtherWindowSizeOrOwnersAreRefused(t *testing.T) {
	for want, change := range map[string]func(*Settings){
		"the state holds windows of 1h0m0s and cannot go on with 30m0s; start with --window 1h0m0s": func(s *Settings) { s.Window /= 2 },
		"the state divides its keys among 1 owners, but repartition has 2 partitions":               func(s *Settings) { s.Owners++ },
	} {
		f := newFleet(t, 1, 1)
		f.run()
		commits := len(f.rigs[0].Journal.Commits)
		change(f.settings)
		err := f.rigs[0].Open()
		if !stream.IsFatal(err) || err.Error()[:len(want)] != want || len(f.rigs[0].Journal.Commits) != commits {
			t.Errorf("got %v; want a refusal that changes nothing: %s", err, want)
		}
	}
}
