package window

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/shuffle"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/settings/summary"
)

// sender is a job of two tasks whose one group belongs to the other.
type sender struct {
	*fleet
	partition int32
}

const oneGroup = "group_by: {}, measures: {n: count()}, "

func newSender(t *testing.T, yaml string) sender {
	f := newDeclaredFleet(t, yaml, 2)
	f.setNow(day)
	return sender{f, 1 - f.settings.Owner(summary.KeyOf(nil))}
}

// send returns what has left the sender, which waits for its owner.
func (s sender) send(age time.Duration, fields string) stream.Record {
	s.t.Helper()
	rig := s.rigs[s.partition]
	value := fmt.Sprintf(`{"at":%q%s}`, rig.Now.Add(-age).Format(time.RFC3339Nano), fields)
	rig.Append(InputEvents, stream.Record{Value: []byte(value), TimeMs: rig.Now.Add(-age).UnixMilli()})
	outputs, err := rig.Run()
	must(s.t, err)
	var carried []stream.Record
	for _, r := range outputs {
		if _, isBundle := r.Header(stream.HeaderBundle); isBundle {
			carried, _ = shuffle.Unbundle(carried, &r)
			s.rigs[r.Partition].Append(InputRepartition, r)
		}
	}
	if len(carried) != 1 {
		s.t.Fatal("not one record was forwarded: ", carried)
	}
	return carried[0]
}

func (s sender) setAside() []stream.Record {
	return slices.DeleteFunc(s.run(), func(r stream.Record) bool { return r.Topic != s.settings.SetAsideTopic })
}

// countUpToNow counts three events, of which the first is five hours old and the last is new.
func (s sender) countUpToNow() {
	for _, age := range []time.Duration{5 * time.Hour, 4 * time.Hour, 0} {
		s.send(age, "")
	}
	for partition := range s.rigs {
		s.sample(partition, stream.Frontier{ArrivalMs: day.UnixMilli(), CompleteMs: stream.AfterAll})
	}
	s.run()
}

func TestOnlyAnEventThatIsSureToCountTravelsAsAnExtract(t *testing.T) {
	const hourly, year = oneGroup + "window: 1h, horizon: 2d", 365 * 24 * time.Hour
	for _, c := range []struct {
		yaml, fields string
		age          time.Duration
		isExtract    bool
	}{
		{yaml: hourly, age: 23 * time.Hour, isExtract: true},
		{yaml: hourly, age: 24 * time.Hour},
		{yaml: oneGroup + "session: 5m", isExtract: true},
		{yaml: oneGroup, age: year, isExtract: true},
		{yaml: hourly + ", emit: final"},
		{yaml: hourly + ", late: set-aside"},
		{yaml: hourly + ", in: {id: id}", fields: `,"id":1`},
		{yaml: hourly + ", in: {id: id}", isExtract: true},
		{yaml: "group_by: {}, measures: {n: distinct(x)}", fields: `,"x":"` + strings.Repeat("x", maxExtractBytes) + `"`},
	} {
		s := newSender(t, c.yaml)
		if sent := s.send(c.age, c.fields); isExtract(&sent) != c.isExtract {
			t.Errorf("%s, %s old: sent %.80q", c.yaml, c.age, sent.Value)
		}
		if s.run(); s.books().Counted != 1 {
			t.Errorf("%s: the books are %+v", c.yaml, s.books())
		}
	}
}

func TestExtractsGiveTheRowsThatWholeRecordsDo(t *testing.T) {
	const yaml = "in: {time: at}, group_by: {}, session: 1h, measures: {n: count(o), sum: sum(x), low: min(x), sd: stddev(x), p: p50(x), a: first(y), z: last(y), d: distinct(y)}"
	rows := func(yaml string, asExtracts bool) map[string]string {
		s := newSender(t, yaml)
		for i, fields := range []string{
			`,"x":-999999999999999999.999999999,"y":true,"o":{}`, `,"x":"0.000000001","y":""`, `,"x":null`, `,"x":0,"y":1.50,"o":[1]`, `,"x":12.5,"y":"é\n"`,
		} {
			if sent := s.send(time.Duration(i)*1_000_001, fields); isExtract(&sent) != asExtracts {
				t.Fatalf("%s: sent %q", yaml, sent.Value)
			}
		}
		return lastRows(s.run())
	}
	if got, want := rows(yaml, true), rows(yaml+", late: set-aside", false); len(want) != 1 || !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestWhatAShorterHorizonRetiredIsSetAsideWhole(t *testing.T) {
	s := newSender(t, oneGroup+"window: 1h, horizon: 1h")
	s.countUpToNow()
	s.declare(oneGroup + "window: 1h, horizon: 30d")
	s.send(5*time.Hour, `,"again":1`)
	if outputs := s.setAside(); s.books().SetAside[stream.ReasonRetired] != 1 || !strings.HasSuffix(outputs[0].Text(), `"again":1}`) {
		t.Errorf("the books are %+v, after %+v", s.books(), outputs)
	}
}

func TestAWaitingExtractOutlivesAChangeOfTheFile(t *testing.T) {
	const hourly = oneGroup + "window: 1h"
	waiting := func(next string) (sender, []stream.Record) {
		s := newSender(t, hourly)
		s.countUpToNow()
		s.send(0, "")
		s.send(5*time.Hour, "")
		s.declare(next)
		return s, s.setAside()
	}
	if s, _ := waiting(hourly + ", late: set-aside"); s.books().Counted != 5 {
		t.Errorf("the books are %+v", s.books())
	}

	s, outputs := waiting(hourly + ", horizon: 1h")
	origin, _ := outputs[0].ForwardedOrigin()
	detail, _ := outputs[0].Header(stream.HeaderDetail)
	if s.books().SetAside[stream.ReasonRetired] != 1 || origin.Partition != s.partition || origin.Offset != 4 || outputs[0].Value != nil || !strings.HasSuffix(string(detail), extractDetail) {
		t.Errorf("the books are %+v, after %+v", s.books(), outputs)
	}

	s = newSender(t, hourly)
	s.send(0, "")
	s.declare("group_by: {}, measures: {n: sum(x)}, window: 1h")
	if err := s.rigs[s.partition].Open(); !stream.IsFatal(err) {
		t.Errorf("other measures were taken, which would misread the extract: %v", err)
	}
}

func TestOnlyASoundExtractFromTheShuffleCounts(t *testing.T) {
	s := newSender(t, "group_by: {}, measures: {n: sum(x)}")
	sent := s.send(0, `,"x":1`)
	if owner, hasOwner := New(s.settings, 0).OwnerOf(&sent, day); !hasOwner || owner == s.partition {
		t.Errorf("a restore would send it to %d (%t)", owner, hasOwner)
	}
	owner := s.rigs[1-s.partition]
	owner.Append(InputEvents, stream.Record{Key: sent.Key, Value: sent.Value})
	for end := range len(sent.Value) {
		owner.Append(InputRepartition, stream.Record{Key: sent.Key, Value: sent.Value[:end]})
	}
	if s.run(); s.books().Counted != 1 || s.books().SetAside[stream.ReasonInvalid] != int64(1+len(sent.Value)) {
		t.Errorf("the books are %+v", s.books())
	}
}
