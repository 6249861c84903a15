package main

import (
	"context"
	"fmt"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// start times a new process, with a new group, until a reader of committed records has its first summary.
func start(ctx context.Context, l *lab) ([]*figure, error) {
	const events, devices = 100, 10
	b, err := l.fillEvents(ctx, events, devices)
	if err != nil {
		return nil, err
	}
	ours, theirs := &figure{name: "rekap, seconds to the first result"}, &figure{name: "Streams, seconds to the first result"}
	startRekap := func(name string) (*process, func(), error) {
		r, redis, err := l.startJob(ctx, b, name)
		if err != nil {
			return nil, nil, err
		}
		return r.process, func() { r.stop(); redis.stop() }, nil
	}
	// These are the settings with which Streams starts soonest, and rekap's usual commit interval.
	startStreams := func(name string) (*process, func(), error) {
		s, err := l.startStreams(tuning{"memory", 1})
		if err != nil {
			return nil, nil, err
		}
		return s.process, s.stop, s.begin(b.streamsJob, name, 100*time.Millisecond)
	}
	var first digest
	for range l.Rounds {
		for _, contender := range []struct {
			seconds *figure
			start   starter
		}{{ours, startRekap}, {theirs, startStreams}} {
			results, err := l.timeStart(ctx, b, contender.start, contender.seconds)
			if err != nil {
				return nil, err
			}
			if err := first.settle(results); err != nil {
				return nil, fmt.Errorf("%s: %w", contender.seconds.name, err)
			}
		}
	}
	return []*figure{ours, theirs, ratio("time, to Streams'", ours, theirs, atMost(0.2)).inHeadline("%s of the time to start")}, nil
}

type starter func(name string) (p *process, stop func(), err error)

func (l *lab) timeStart(ctx context.Context, b *backlog, start starter, seconds *figure) (digest, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	output, err := l.createTopic(ctx, l.newName(), b.outputPartitions)
	if err != nil {
		return digest{}, err
	}
	var arrived time.Time
	read := make(chan error, 1)
	go func() {
		read <- l.cluster.Read(ctx, l.prefix, output.Name, 0, 0, func(batch stream.Batch) bool {
			arrived = time.Now()
			return len(batch.Records) == 0
		})
	}()
	p, stop, err := start(output.Name)
	if stop != nil {
		defer stop()
	}
	if err != nil {
		return digest{}, err
	}
	select {
	case err = <-read:
	case <-p.exited:
		err = fmt.Errorf("%s ended before its first result", p.command.Path)
	}
	if err != nil {
		return digest{}, err
	}
	seconds.add(arrived.Sub(p.started).Seconds())
	if _, err := l.awaitCommits(ctx, p, b, output.Name, time.Now().Add(timeout)); err != nil {
		return digest{}, err
	}
	return b.results(ctx, output)
}
