package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
)

func start(ctx context.Context, l *lab) ([]*figure, error) {
	ours, theirs, err := l.raceStart(ctx)
	if err != nil {
		return nil, err
	}
	return []*figure{ours, theirs, ratio("time, to Streams'", ours, theirs, atMost(0.2))}, nil
}

// delayedStart is on a broker that waits for further members of a new group, as Kafka does by default.
func delayedStart(ctx context.Context, l *lab) ([]*figure, error) {
	var addresses, ports [2]string
	for i := range addresses {
		var err error
		if addresses[i], err = freeAddress(); err != nil {
			return nil, err
		}
		_, ports[i], _ = net.SplitHostPort(addresses[i])
	}
	folder, err := os.MkdirTemp(l.Work, "broker")
	if err != nil {
		return nil, err
	}
	broker, err := launch(exec.Command(filepath.Join(l.Root, "scripts/servers"), "broker", folder, ports[0], ports[1], "group.initial.rebalance.delay.ms=3000"))
	if err != nil {
		return nil, err
	}
	defer broker.stop()
	if err := broker.awaitListening(ctx, addresses[0]); err != nil {
		return nil, err
	}
	other := *l
	other.options = new(*l.options)
	other.Kafka = addresses[0]
	if err := other.connect(); err != nil {
		return nil, err
	}
	defer other.close()
	other.Rounds = 1 // a new broker has yet to create its own topics
	if _, _, err := other.raceStart(ctx); err != nil {
		return nil, err
	}
	other.Rounds = l.Rounds
	ours, theirs, err := other.raceStart(ctx)
	if err != nil {
		return nil, err
	}
	return []*figure{ours, theirs, ratio("time, to Streams'", ours, theirs, nil)}, nil
}

// raceStart times a new process, with a new group, until a reader of committed records has its first summary.
func (l *lab) raceStart(ctx context.Context) (ours, theirs *figure, _ error) {
	const events, devices = 100, 10
	b, err := l.fillEvents(ctx, events, devices, usualHorizons)
	if err != nil {
		return nil, nil, err
	}
	ours, theirs = &figure{name: "rekap, seconds to the first result"}, &figure{name: "Streams, seconds to the first result"}
	startRekap := func(name string) (*process, func(), error) {
		r, redis, err := l.startJob(ctx, b, name)
		if err != nil {
			return nil, nil, err
		}
		return r.process, func() { r.stop(); redis.stop() }, nil
	}
	// These are the settings with which Streams starts soonest, and rekap's usual commit interval.
	startStreams := func(name string) (*process, func(), error) {
		s, err := l.startPeer(ctx, tuning{streams, "memory", 1})
		if err != nil {
			return nil, nil, err
		}
		return s.process, s.stop, s.begin(b.peerJob, name, 100*time.Millisecond)
	}
	var first digest
	for range l.Rounds {
		for _, contender := range []struct {
			seconds *figure
			start   starter
		}{{ours, startRekap}, {theirs, startStreams}} {
			results, err := l.timeStart(ctx, b, contender.start, contender.seconds)
			if err != nil {
				return nil, nil, err
			}
			if err := first.settle(results); err != nil {
				return nil, nil, fmt.Errorf("%s: %w", contender.seconds.name, err)
			}
		}
	}
	return ours, theirs, nil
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
