package main

import (
	"errors"
	"strings"
	"testing"
)

func TestTheLastLineSaysWhatHeld(t *testing.T) {
	speed := func(values ...float64) []*figure {
		return []*figure{{name: "speed", target: atLeast(3), headline: "%s× the speed", values: values}}
	}
	for _, c := range []struct {
		options options
		figures []*figure
		err     error
		held    bool
		want    string
	}{
		{options{Scale: 1, Rounds: 3}, speed(9, 1, 3), nil, true, "rekap against Kafka Streams, with equal results: 3× the speed; 1 of 1 targets held"},
		{options{Scale: 1, Rounds: 3}, speed(9, 1, 2.5), nil, false,
			"rekap against Kafka Streams, with equal results: 2.5× the speed; 0 of 1 targets held; missed: row (speed)"},
		{options{Scale: 1, Rounds: 3}, speed(9), errors.New("the results differ"), false, "0 of 0 targets held; failed: row"},
		{options{Scale: 0.1, Rounds: 2}, speed(3, 4), nil, true,
			"NOT A FULL RUN (at 0.1 of the full size; with 2 of 3 rounds): rekap against Kafka Streams, with equal results: 3.5× the speed; 1 of 1 targets held"},
	} {
		var out strings.Builder
		r := report{out: &out, caveats: c.options.caveats()}
		r.add("row", c.figures, c.err)
		if held := r.finish(); held != c.held || !strings.HasSuffix(out.String(), "\n"+c.want+"\n") {
			t.Errorf("held is %t, after:\n%swant %t, after:\n%s", held, &out, c.held, c.want)
		}
	}
}

func TestOnlyTheOrderOfResultsMayDiffer(t *testing.T) {
	of := func(results string) (d digest) {
		for result := range strings.FieldsSeq(results) {
			d.add([]byte(result))
		}
		return d
	}
	for results, equal := range map[string]bool{"b a a": true, "a b": false, "a b b": false, "a a c": false, "a a b b": false} {
		var first digest
		if err := errors.Join(first.settle(of("a a b")), first.settle(of(results))); (err == nil) != equal {
			t.Errorf("%q: %v", results, err)
		}
	}
}
