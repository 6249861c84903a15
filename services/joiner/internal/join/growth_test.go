package join

import (
	"fmt"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/tasktest"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

type meter struct{ *tasktest.Meter[Entry] }

func newMeter(t testing.TB, yaml string) meter {
	j, err := (spec.File{}).Parse([]byte("{name: j, left: {topic: l}, out: {topic: out}, " + yaml + "}"))
	testenv.Must(t, err)
	return meter{tasktest.NewMeter[Entry](t, 2, wallClock, New(&Settings{Join: j, Limits: ordinaryTopic}))}
}

func (m meter) send(side spec.Side, key string, at time.Duration) {
	m.Now = wallClock.Add(at)
	m.Send(int(side), stream.Record{Key: []byte(key), Value: fmt.Appendf(nil, "%020d", at), TimeMs: m.Now.UnixMilli()})
}

func (m meter) finish(t testing.TB, results int) tasktest.Cost {
	cost := m.Drain()
	if m.Outputs() != int64(results) {
		t.Fatalf("%d results, want %d", m.Outputs(), results)
	}
	return cost
}

// pairs gives each record one partner. All stay in the state, since the grace outlasts them.
func pairs(yaml string, keyOf func(n int) string) tasktest.Load {
	return func(t testing.TB, records int) tasktest.Cost {
		m := newMeter(t, yaml)
		for n := range records / 2 {
			m.send(spec.Right, keyOf(n), time.Duration(n)*10*time.Millisecond)
			m.send(spec.Left, keyOf(n), time.Duration(n)*10*time.Millisecond+time.Millisecond)
		}
		return m.finish(t, records/2)
	}
}

const longGrace = "right: {topic: r}, kind: stream-stream, window: 2ms, grace: 24h"

var growths = map[string]tasktest.Load{
	"keys":                pairs(longGrace, func(n int) string { return fmt.Sprintf("k%07d", n) }),
	"records on one key":  pairs(longGrace, func(int) string { return "hot" }),
	"versions of one row": pairs("right: {topic: r, versioned: 24h}, kind: stream-table", func(int) string { return "hot" }),
	"partners of one record": func(t testing.TB, records int) tasktest.Cost {
		m := newMeter(t, "right: {topic: r}, kind: stream-stream, window: 24h")
		for n := range records {
			m.send(spec.Left, "hot", time.Duration(n)*time.Millisecond)
		}
		m.send(spec.Right, "hot", time.Duration(records)*time.Millisecond)
		return m.finish(t, records)
	},
}

func TestChangelogGrowsLinearly(t *testing.T) {
	testenv.SkipIfShort(t)
	for name, load := range growths {
		t.Run(name, func(t *testing.T) { load.ExpectLinear(t, 5000) })
	}
}

func BenchmarkGrowth(b *testing.B) {
	for name, load := range growths {
		b.Run(name, func(b *testing.B) { load.ReportGrowth(b, 100_000) })
	}
}

// Most keys are used once, one is used all the time, and a tenth of the orders are never paid.
func TestSoakLevelsOff(t *testing.T) {
	const days, ordersInDay = 8, 24 * 120
	m := newMeter(t, "right: {topic: r}, kind: stream-stream, window: 10s, grace: 12h")
	measure := m.Watch(func(string) bool { return false })
	var footprints []tasktest.Footprint
	for n := range days * ordersInDay {
		key, at := fmt.Sprintf("k%07d", n), time.Duration(n)*24*time.Hour/ordersInDay
		if n%4 == 0 {
			key = "hot"
		}
		if m.send(spec.Left, key, at); n%10 > 0 {
			m.send(spec.Right, key, at+time.Second)
		}
		if (n+1)%ordersInDay == 0 {
			footprints = append(footprints, measure())
		}
	}
	m.finish(t, days*ordersInDay*9/10)
	tasktest.ExpectLevel(t, footprints[3:])
}
