package advise

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/joiner/internal/join"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

var current = &spec.Join{Name: "j", Kind: spec.StreamStream, Inputs: [2]spec.Input{{Topic: "orders"}}, Window: spec.Window{After: 10 * time.Second}}

func add(s *Survey, side spec.Side, key, second int) {
	s.Add(join.Entry{Side: side, Key: fmt.Appendf(nil, "%06d", key), TimeMs: int64(second) * 1000, Timed: true, Record: &stream.Record{Value: []byte("1234")}})
}

// survey has an order each 200 s, and payments from 1 s to 100 s later.
func survey(capacity, orders int) *Survey {
	s := NewSurvey(capacity)
	for i := range orders {
		add(s, spec.Left, i, 200*i)
	}
	for i := range orders {
		add(s, spec.Right, i, 200*i+1+i%100)
	}
	return s
}

func TestAdvice(t *testing.T) {
	s := survey(1000, 100)
	add(s, spec.Left, 777, 19_900)
	a, err := s.Advise(current)
	golden, readErr := os.ReadFile("testdata/advice.json")
	want := new(Advice)
	if err := errors.Join(err, readErr, json.Unmarshal(golden, want)); err != nil || !reflect.DeepEqual(a, want) {
		t.Errorf("%v: %+v", err, a)
	}
}

func TestALargeInputIsSampledByKey(t *testing.T) {
	s := survey(5000, 100_000)
	a, err := s.Advise(current)
	if err != nil || len(s.sightings) > 5000 || a.Pairs < 90_000 || a.Pairs > 110_000 || a.P50Ms < 45_000 || a.P50Ms > 55_000 ||
		len(a.Notes) != 1 || !strings.Contains(a.Notes[0], "one key in 64") {
		t.Errorf("%d records kept: %+v, %v", len(s.sightings), a, err)
	}
}

func TestNoWindowIsRecommendedForAnUnsetClock(t *testing.T) {
	const now = 1_794_038_700
	s := NewSurvey(100)
	add(s, spec.Left, 1, 5)
	add(s, spec.Right, 1, now)
	if _, err := s.Advise(current); err == nil || !strings.Contains(err.Error(), "over ten years apart") {
		t.Error(err)
	}
	add(s, spec.Left, 2, now)
	add(s, spec.Right, 2, now+2)
	if a, err := s.Advise(current); err != nil || a.RecommendedWindowMs != 4000 || len(a.Notes) != 1 || !strings.Contains(a.Notes[0], "In 1 pair,") {
		t.Errorf("%+v, %v", a, err)
	}
}

func TestOneHotKeyAndNoCommonKey(t *testing.T) {
	s := NewSurvey(100)
	for i := range 1000 {
		add(s, spec.Side(i%2), 1, i)
	}
	if a, err := s.Advise(current); err != nil || len(s.sightings) > 100 || a.MaxMs != 1000 {
		t.Errorf("%d records kept: %+v, %v", len(s.sightings), a, err)
	}
	s = NewSurvey(100)
	add(s, spec.Left, 1, 0)
	add(s, spec.Right, 2, 0)
	if _, err := s.Advise(current); err == nil || !strings.Contains(err.Error(), "no key is on both") {
		t.Error(err)
	}
}
