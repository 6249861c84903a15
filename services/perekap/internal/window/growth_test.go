package window

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/tasktest"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/event"
)

type meter struct {
	*tasktest.Meter[Event]
	logic *Logic
	sent  int64
}

func newMeter(t testing.TB) *meter {
	logic := New(newFleet(t, 1, 0).settings, 0)
	return &meter{Meter: tasktest.NewMeter[Event](t, 1, day, logic), logic: logic}
}

func (m *meter) report(device int, at time.Time) {
	m.Now, m.sent = at, m.sent+1
	e := event.Event{ID: strconv.FormatInt(m.sent, 10), Device: fmt.Sprintf("sensor-%07d", device), OccurredAt: at, Temperature: event.Temperature(m.sent%300) * event.Degree / 10}
	m.Send(InputEvents, stream.Record{Key: []byte(e.Device), Value: e.AppendJSON(nil), TimeMs: at.UnixMilli()})
}

func (m *meter) finish(t testing.TB) tasktest.Cost {
	cost := m.Drain()
	if books := m.logic.ledger.Books; books.Counted != m.sent {
		t.Fatalf("%d events were sent, but the books are %+v", m.sent, books)
	}
	return cost
}

var growths = []struct {
	name                string
	testSize, benchSize int
	load                tasktest.Load
}{
	{"events", 12_000, 600_000, func(t testing.TB, events int) tasktest.Cost {
		const devices = 200
		m := newMeter(t)
		for n := range events {
			m.report(n%devices, day.Add(time.Duration(n/devices)*time.Minute))
		}
		return m.finish(t)
	}},
	{"devices", 3_000, 100_000, func(t testing.TB, devices int) tasktest.Cost {
		m := newMeter(t)
		for n := range 3 * devices {
			m.report(n%devices, day.Add(time.Duration(n/devices)*time.Minute))
		}
		return m.finish(t)
	}},
	{"events in one window", 10_000, 1_000_000, func(t testing.TB, events int) tasktest.Cost {
		m := newMeter(t)
		for range events {
			m.report(0, day)
		}
		return m.finish(t)
	}},
}

func TestChangelogGrowsLinearly(t *testing.T) {
	testenv.SkipIfShort(t)
	for _, g := range growths {
		t.Run(g.name, func(t *testing.T) { g.load.ExpectLinear(t, g.testSize) })
	}
}

func TestTheWindowsOfAFleetAreSweptInFewRoundTrips(t *testing.T) {
	testenv.SkipIfShort(t)
	const devices = 50_000
	m := newMeter(t)
	m.logic.Horizon = time.Hour
	for n := range 3 * devices {
		m.report(n%devices, day.Add(time.Duration(n)*4*time.Hour/devices))
	}
	if cost := m.finish(t); cost.Reads > cost.Records/50 {
		t.Errorf("%d events took %d reads", cost.Records, cost.Reads)
	}
}

func BenchmarkGrowth(b *testing.B) {
	for _, g := range growths {
		b.Run(g.name, func(b *testing.B) { g.load.ReportGrowth(b, g.benchSize) })
	}
}

// One device is busy enough to seal chunks of ids. The others report twice an hour.
func TestSoakLevelsOffButForABitForEachRetiredWindow(t *testing.T) {
	testenv.SkipIfShort(t)
	const devices, horizons = 40, 8
	m := newMeter(t)
	bitmaps := map[string]bool{}
	measure := m.Watch(func(key string) bool {
		if key[0] == retiredPrefix {
			bitmaps[key] = true
		}
		return key[0] == retiredPrefix
	})
	var footprints []tasktest.Footprint
	hoursInHorizon := int(m.logic.Horizon.Hours())
	for hour := range horizons * hoursInHorizon {
		for n := range 2*devices + idsPerChunk {
			m.report(max(0, n-idsPerChunk)%devices, day.Add(time.Duration(hour)*time.Hour+time.Duration(n)*time.Second))
		}
		if m.Drain(); (hour+1)%hoursInHorizon == 0 {
			footprints = append(footprints, measure())
		}
	}
	m.finish(t)
	tasktest.ExpectLevel(t, footprints[2:])
	if most := devices * (horizons*hoursInHorizon/windowsPerBitmap + 2); len(bitmaps) < devices || len(bitmaps) > most {
		t.Errorf("%d bitmaps of %d windows each", len(bitmaps), windowsPerBitmap)
	}
}
