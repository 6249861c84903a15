package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// Ten events in a call every millisecond: each device reports once a second.
const (
	watchedDevices = 10_000
	eventsInCall   = 10
	callInterval   = time.Millisecond
	// The load runs for both times, and the events of the first are left out.
	settlingTime, watchedTime = 2 * time.Second, 12 * time.Second
)

func latency(ctx context.Context, l *lab) ([]*figure, error) {
	quantiles := []float64{0.5, 0.99, 1}
	figures := []*figure{
		{name: "call to watcher, p50 ms"}, {name: "call to watcher, p99 ms", target: under(300)}, {name: "call to watcher, longest ms"},
	}
	for range l.Rounds {
		delays, err := l.watchLoad(ctx)
		if err != nil {
			return nil, err
		}
		slices.Sort(delays)
		for i, q := range quantiles {
			figures[i].add(delays[int(math.Ceil(q*float64(len(delays))))-1].Seconds() * 1000)
		}
	}
	return figures, nil
}

// watchLoad returns, for each event, how long after it was due a watcher of all devices saw it counted.
func (l *lab) watchLoad(ctx context.Context) ([]time.Duration, error) {
	name := l.newName()
	redis, err := l.startRedis(ctx)
	if err != nil {
		return nil, err
	}
	defer redis.stop()
	var services []*rekap
	for _, args := range [][]string{{"perekam"}, {"perekap", "--group", name, "--redis", redis.url()}} {
		r, err := l.startRekap(append(args, "--kafka", l.Kafka, "--events-topic", name+"-events", "--summaries-topic", name)...)
		if err != nil {
			return nil, err
		}
		defer r.stop()
		if err := r.awaitServing(ctx); err != nil {
			return nil, err
		}
		services = append(services, r)
	}

	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	running, ctx := errgroup.WithContext(ctx)
	watch, err := services[1].Summaries.WatchSummaries(ctx, new(rekapv1.WatchSummariesRequest))
	if err == nil {
		_, err = watch.Recv() // with no devices yet, this says that the watch is live
	}
	if err != nil {
		return nil, err
	}
	s := schedule{start: time.Now(), calls: int((settlingTime + l.shortened(watchedTime)) / callInterval)}
	running.Go(func() error {
		s.send(ctx, running, services[0].Ingest)
		return nil
	})
	var delays []time.Duration
	running.Go(func() (err error) {
		delays, err = s.watch(watch)
		return err
	})
	if err := running.Wait(); err != nil {
		return nil, err
	}
	return delays[int(settlingTime/callInterval)*eventsInCall:], nil
}

// A schedule is an open loop: a slow answer delays no later call, and delays count from when a call was due.
type schedule struct {
	start time.Time
	calls int
}

func (s schedule) due(call int) time.Time { return s.start.Add(time.Duration(call) * callInterval) }

func (s schedule) send(ctx context.Context, running *errgroup.Group, ingest rekapv1.IngestServiceClient) {
	occurred := timestamppb.New(s.start) // all in one window, so that a count says which events it covers
	for call := 0; call < s.calls && ctx.Err() == nil; call++ {
		time.Sleep(time.Until(s.due(call)))
		running.Go(func() error {
			request := new(rekapv1.RecordEventsRequest)
			for n := call * eventsInCall; n < (call+1)*eventsInCall; n++ {
				request.Events = append(request.Events, &rekapv1.Event{
					EventId: strconv.Itoa(n), DeviceId: strconv.Itoa(n % watchedDevices), OccurredAt: occurred, TemperatureC: new(21.5),
				})
			}
			return record(ctx, ingest, request)
		})
	}
}

func (s schedule) watch(watch rekapv1.SummaryService_WatchSummariesClient) ([]time.Duration, error) {
	delays, counts := make([]time.Duration, s.calls*eventsInCall), make([]int, watchedDevices)
	for seen := 0; seen < len(delays); {
		response, err := watch.Recv()
		if err != nil {
			return nil, fmt.Errorf("after %d of %d events: %w", seen, len(delays), err)
		}
		now := time.Now()
		for _, summary := range response.GetSummaries() {
			device, err := strconv.Atoi(summary.GetDeviceId())
			if err != nil {
				return nil, err
			}
			for ; counts[device] < int(summary.GetCount()); counts[device]++ {
				n := counts[device]*watchedDevices + device
				if n >= len(delays) {
					return nil, errors.New("more events were counted than were sent")
				}
				delays[n] = now.Sub(s.due(n / eventsInCall))
				seen++
			}
		}
	}
	return delays, nil
}
