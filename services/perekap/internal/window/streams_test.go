package window

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/testenv"
	"github.com/rekap/rekap/pkg/event"
)

func TestSummariesOfEventsInOrderEqualThoseOfKafkaStreams(t *testing.T) {
	t.Parallel()
	var cases []testenv.StreamsCase
	for seed := range uint64(30) {
		cases = append(cases, testenv.StreamsCase{Job: "kind=summaries grace=300000 in=events store=memory", Records: eventsInOrder(seed)})
	}
	for seed, theirs := range testenv.DriveStreams(t, cases) {
		for i := range theirs {
			theirs[i].Topic = "summaries"
		}
		f := newFleet(t, 1, 1)
		for _, r := range cases[seed].Records {
			f.rigs[0].Append(InputEvents, r)
		}
		if got, want := lastSummaries(t, f.run()), lastSummaries(t, theirs); !maps.Equal(got, want) || len(want) == 0 {
			t.Errorf("seed %d:\n got %v\nwant %v", seed, got, want)
		}
	}
}

// eventsInOrder are so but for less than the grace. Many fall on a window's edge, or round from a half.
// Ids recur with other values, devices and windows, and some records are sent again much later.
func eventsInOrder(seed uint64) (records []stream.Record) {
	random := rand.New(rand.NewPCG(seed, 0))
	devices, now := 1+random.IntN(6), day.Add(-48*time.Hour)
	for range 300 {
		if len(records) > 0 && random.IntN(10) == 0 {
			records = append(records, records[random.IntN(len(records))])
			continue
		}
		now = now.Add(time.Duration(random.IntN(3)) * time.Minute)
		e := event.Event{
			ID: fmt.Sprint("e", random.IntN(200)), Device: fmt.Sprint([]string{"d", `"ü\`}[seed%2], random.IntN(devices)),
			OccurredAt:  now.Add(-[]time.Duration{0, 0, time.Millisecond, 5*time.Minute - time.Millisecond}[random.IntN(4)]),
			Temperature: event.Temperature((random.Int64N(2001) - 1000) * []int64{1, 2500, 100_003}[seed%3]),
		}
		records = append(records, stream.Record{Topic: "events", Key: []byte(e.Device), Value: e.AppendJSON(nil), TimeMs: day.UnixMilli()})
	}
	return records
}
