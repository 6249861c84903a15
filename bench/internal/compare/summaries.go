package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/pkg/event"
)

const (
	summarizedEvents = 5_000_000
	duplicateEvery   = 20
	// The events of a fleet span no more than this.
	longestSpan = 8 * time.Hour
)

// horizons say how long each side knows an id, and how much it caches.
type horizons struct {
	rekapArgs   []string
	streamsArgs string
	// expire spreads the events over the longest span, however large the fleet.
	expire bool
}

var (
	usualHorizons = horizons{streamsArgs: "grace=300000"}
	// Both keep a window for 2¼ hours, so state expires for most of the run, and both have 96 MiB of cache.
	equalHorizons = horizons{[]string{"--horizon", "1h"}, "grace=4500000 statestore.cache.max.bytes=100663296", true}
)

func summariesOfTenThousand(ctx context.Context, l *lab) ([]*figure, error) {
	b, err := l.fillEvents(ctx, l.scaled(summarizedEvents), 10_000, usualHorizons)
	if err != nil {
		return nil, err
	}
	oneLoop, threeLoops := &figure{name: "a bare consumer, records/s"}, &figure{name: "a bare consumer for each partition, records/s"}
	b.afterRound = func(ctx context.Context) error {
		if err := l.consumeBare(ctx, b, 1, oneLoop); err != nil {
			return err
		}
		return l.consumeBare(ctx, b, partitions, threeLoops)
	}
	d, err := l.race(ctx, b)
	if err != nil {
		return nil, err
	}
	return append(d.figures(), oneLoop, threeLoops,
		d.perCPUSecond(atLeast(6)).inHeadline("%s× the events per CPU-second"),
		d.perSecond(nil),
		ratio("records/s, to a bare consumer's", &d.ours.perSecond, oneLoop, atLeast(0.65)),
		ratio("records/s, to one for each partition", &d.ours.perSecond, threeLoops, nil),
		d.memory().inHeadline("%s of the memory"),
	), nil
}

func summariesInSteadyState(ctx context.Context, l *lab) ([]*figure, error) {
	return l.summariesOf(ctx, summarizedEvents, 10_000, equalHorizons, atLeast(6))
}

func summariesOfTen(ctx context.Context, l *lab) ([]*figure, error) {
	return l.summariesOf(ctx, summarizedEvents, 10, usualHorizons, above(1))
}

func summariesOfAMillion(ctx context.Context, l *lab) ([]*figure, error) {
	return l.summariesOf(ctx, summarizedEvents, l.scaled(1_000_000), usualHorizons, atLeast(3))
}

// Each event opens a window of its own, and retires one.
func summariesOfAMillionInSteadyState(ctx context.Context, l *lab) ([]*figure, error) {
	return l.summariesOf(ctx, 2_000_000, l.scaled(1_000_000), equalHorizons, atLeast(3))
}

func (l *lab) summariesOf(ctx context.Context, events, devices int, h horizons, perCPUSecond *target) ([]*figure, error) {
	b, err := l.fillEvents(ctx, l.scaled(events), devices, h)
	if err != nil {
		return nil, err
	}
	d, err := l.race(ctx, b)
	if err != nil {
		return nil, err
	}
	return append(d.figures(), d.perCPUSecond(perCPUSecond), d.perSecond(above(1)), d.memory()), nil
}

// fleet reports in turn, in the order of time.
type fleet struct {
	devices int
	start   time.Time
	step    time.Duration
}

// newFleet has each device report once a minute, or more often if the events would not fit the longest span.
func newFleet(events, devices int) fleet {
	return fleet{
		devices: devices, start: time.Now().UTC().Truncate(time.Hour).Add(-longestSpan),
		step: min(time.Minute/time.Duration(devices), longestSpan/time.Duration(events)),
	}
}

func (f fleet) event(n int) event.Event {
	random := xxh3.HashString(strconv.Itoa(n))
	return event.Event{
		ID: fmt.Sprintf("ev-%016x", random), Device: fmt.Sprintf("sensor-%07d", n%f.devices),
		OccurredAt:  f.start.Add(time.Duration(n) * f.step).Truncate(time.Millisecond),
		Temperature: event.Temperature(150+random%200) * event.Degree / 10,
	}
}

// fillEvents makes every twentieth record a copy of one of the thousand events before it. A record arrives as the next event occurs.
func (l *lab) fillEvents(ctx context.Context, records, devices int, h horizons) (*backlog, error) {
	f, distinct := newFleet(records, devices), 0
	if h.expire {
		f.step = longestSpan / time.Duration(records)
	}
	topic, err := l.fill(ctx, partitions, records, func(n int) stream.Record {
		number := distinct
		if n%duplicateEvery == duplicateEvery-1 {
			number -= 1 + n*7919%min(distinct, 997)
		} else {
			distinct++
		}
		e := f.event(number)
		return stream.Record{Key: []byte(e.Device), Value: e.AppendJSON(nil), TimeMs: f.event(distinct).OccurredAt.UnixMilli()}
	})
	return &backlog{
		inputs: []kafka.Topic{topic}, records: int64(records), outputPartitions: 1,
		rekapArgs: func(name string) ([]string, error) {
			return append([]string{"perekap", "--events-topic", topic.Name, "--summaries-topic", name, "--group", name}, h.rekapArgs...), nil
		},
		peerJob: "kind=summaries in=" + topic.Name + " " + h.streamsArgs, peers: []tuning{{streams, "memory", 1}},
		results: func(ctx context.Context, output kafka.Topic) (digest, error) {
			return l.lastSummaries(ctx, output, int64(distinct))
		},
	}, err
}

// lastSummaries takes the last of each device and window, as the updates before it depend on when
// commits fell. It compares the key and every field but the event_id.
func (l *lab) lastSummaries(ctx context.Context, output kafka.Topic, events int64) (d digest, err error) {
	type window struct {
		device uint64
		start  int64
	}
	type summary struct {
		count int64
		hash  uint64
	}
	last := map[window]summary{}
	var text []byte
	err = l.read(ctx, output, func(r *stream.Record) error {
		s, err := event.ParseSummary(r.Text())
		text = append(s.AppendJSON(text[:0]), r.Key...)
		last[window{xxh3.HashString(s.Device), s.WindowStart.Unix()}] = summary{s.Count, xxh3.Hash(text)}
		return err
	})
	var counted int64
	for _, s := range last {
		counted += s.count
		d.addHash(s.hash)
	}
	if err == nil && counted != events {
		err = fmt.Errorf("the summaries count %d events, not %d", counted, events)
	}
	return d, err
}
