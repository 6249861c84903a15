package join

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/tasktest"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

var wallClock = time.Date(2026, 11, 7, 0, 0, 0, 0, time.UTC)

func ordinaryTopic(string) Limits { return Limits{RecordBytes: 1 << 20} }

// results leaves out what was set aside.
func results(outputs []stream.Record) []stream.Record {
	return slices.DeleteFunc(outputs, func(r stream.Record) bool { return r.Topic == "aside" })
}

// harness is one task of a join.
type harness struct {
	*tasktest.Rig[Entry]
	t        *testing.T
	settings *Settings
}

// newHarness takes a join's YAML. It adds the name, and the topics that are left out.
func newHarness(t *testing.T, yaml string) *harness {
	t.Helper()
	h := &harness{t: t}
	h.Rig = tasktest.New(0, 2, wallClock, func() stream.Logic[Entry] { return New(h.settings) })
	h.configure(yaml)
	return h
}

func (h *harness) configure(yaml string) {
	h.t.Helper()
	for key, value := range map[string]string{"name": "j", "left": "{topic: l}", "right": "{topic: r}", "out": "{topic: out}"} {
		if !strings.Contains("\n"+yaml, "\n"+key+":") {
			yaml += "\n" + key + ": " + value
		}
	}
	j, err := (spec.File{}).Parse([]byte(yaml))
	testenv.Must(h.t, err)
	h.settings, h.Task = &Settings{Join: j, SetAsideTopic: "aside", Limits: ordinaryTopic}, nil
}

func (h *harness) run() []stream.Record {
	h.t.Helper()
	outputs, err := h.Run()
	testenv.Must(h.t, err)
	return outputs
}

// ledger also checks that the figures balance.
func (h *harness) ledger() *Ledger {
	h.t.Helper()
	checkpoint, err := h.Checkpoint()
	testenv.Must(h.t, err)
	ledger, err := h.settings.ReadLedger(checkpoint.Logic)
	testenv.Must(h.t, err)
	for _, f := range ledger.Sides {
		if f.Read != f.Matched+f.Waiting+f.Expired+f.Applied+f.Skipped+f.SetAside || min(f.Matched, f.Waiting, f.Expired) < 0 {
			h.t.Fatalf("the figures do not balance: %+v", f)
		}
	}
	return ledger
}

func TestKafkaStreamsOwnCases(t *testing.T) {
	for _, c := range testenv.JoinCases(t, time.UnixMilli(1000)) {
		t.Run(c.Name, func(t *testing.T) {
			h := newHarness(t, c.YAML("j", "l", "r", "out"))
			var got []string
			for n, in := range c.Inputs {
				h.Task = nil // nothing may depend on the cache
				h.Append(in.Side, in.Record)
				got = append(got, testenv.DescribeResults(results(h.run()))...)
				if want, ok := c.Checkpoints[n+1]; ok && len(got) != want {
					t.Fatalf("%d results after %d inputs, want %d: %s", len(got), n+1, want, got)
				}
			}
			if h.ledger(); !slices.Equal(got, c.Expected) {
				t.Errorf(" got %s\nwant %s", fmt.Sprint(got), fmt.Sprint(c.Expected))
			}
		})
	}
}
