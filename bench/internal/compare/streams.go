package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/rekap/rekap/bench/internal/usage"
)

// The serial collector costs the least processor time, and lets the heap grow only as far as the
// live data needs. So the limit is never what the memory figure shows.
const defaultJVM = "-XX:+UseSerialGC -Xmn128m -Xms192m -Xmx6g"

// How long Streams works before it is measured, and how long a trial of its settings takes.
const warmUpTime, trialTime = 15 * time.Second, 10 * time.Second

type tuning struct {
	store   string
	threads int
}

func (t tuning) String() string {
	return fmt.Sprintf("store=%s num.stream.threads=%d", t.store, t.threads)
}

// streams is a JVM that runs one job after another.
type streams struct {
	*process
	lab     *lab
	tuning  tuning
	orders  io.Writer
	answers *bufio.Reader
}

func (l *lab) startStreams(t tuning) (*streams, error) {
	classPath, err := l.classPath()
	if err != nil {
		return nil, err
	}
	command := exec.Command("java", append(strings.Fields(l.JVM),
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-Djava.io.tmpdir="+l.Work, "-cp", classPath, "rekap.peer.Serve")...)
	orders, err := command.StdinPipe()
	if err != nil {
		return nil, err
	}
	answers, err := command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p, err := launch(command)
	return &streams{process: p, lab: l, tuning: t, orders: orders, answers: bufio.NewReader(answers)}, err
}

// begin starts a job whose group and output topic have one name.
func (s *streams) begin(job, name string, commitInterval time.Duration) error {
	_, err := fmt.Fprintf(s.orders, "%s %s out=%s application.id=%[3]s bootstrap.servers=%s state.dir=%s commit.interval.ms=%d\n",
		job, s.tuning, name, s.lab.Kafka, filepath.Join(s.lab.Work, "streams"), commitInterval.Milliseconds())
	return err
}

func (s *streams) end() error {
	_, err := fmt.Fprintln(s.orders, "stop")
	if err == nil {
		_, err = s.answers.ReadString('\n')
	}
	return err
}

// work runs a new job until it has committed its backlog or, after the limit, any of it.
// It commits every second, which is the longest that rekap waits in a backlog.
func (s *streams) work(ctx context.Context, b *backlog, name string, limit time.Duration) (e effort, err error) {
	if err := usage.ResetPeak(s.pid()); err != nil {
		return e, err
	}
	before, err := usage.Of(s.pid())
	if err != nil {
		return e, err
	}
	started := time.Now()
	if err := s.begin(b.streamsJob, name, time.Second); err != nil {
		return e, err
	}
	if e.records, err = s.lab.awaitCommits(ctx, s.process, b, name, started.Add(limit)); err != nil {
		return e, err
	}
	if e.records == b.records {
		if err := s.lab.awaitRepartitioned(ctx, s.process, b, name); err != nil {
			return e, err
		}
	}
	e.took = time.Since(started)
	if e.Usage, err = usage.Of(s.pid()); err != nil {
		return e, err
	}
	e.CPU -= before.CPU
	return e, s.end()
}

// rehearse works on a part of the backlog, and throws the results away.
func (s *streams) rehearse(ctx context.Context, b *backlog, limit time.Duration) (effort, error) {
	output, err := s.lab.createTopic(ctx, s.lab.newName(), b.outputPartitions)
	if err != nil {
		return effort{}, err
	}
	e, err := s.work(ctx, b, output.Name, s.lab.shortened(limit))
	if err != nil {
		return e, err
	}
	return e, s.lab.deleteTopics(output.Name)
}

// warmStreams returns a warmed JVM. If the options allow several tunings, it has the one that did most in a CPU-second.
func (l *lab) warmStreams(ctx context.Context, b *backlog) (best *streams, err error) {
	tunings := l.tunings(b.usualTuning)
	var bestRate float64
	for _, t := range tunings {
		s, err := l.startStreams(t)
		if err != nil {
			best.discard()
			return nil, err
		}
		e, err := s.rehearse(ctx, b, warmUpTime)
		if err == nil && len(tunings) > 1 {
			e, err = s.rehearse(ctx, b, trialTime)
			l.say("trial of Streams with %s: %s", t, e)
		}
		if err != nil {
			s.discard()
			best.discard()
			return nil, err
		}
		if e.perCPUSecond() > bestRate {
			best, bestRate, s = s, e.perCPUSecond(), best
		}
		s.discard()
	}
	l.say("Streams is warm, with %s", best.tuning)
	return best, nil
}

func (s *streams) discard() {
	if s != nil {
		s.stop()
	}
}

func (l *lab) tunings(usual tuning) (tunings []tuning) {
	stores, threadCounts := l.Store, l.Threads
	if len(stores) == 0 {
		stores = []string{usual.store}
	}
	if len(threadCounts) == 0 {
		threadCounts = []int{usual.threads}
	}
	for _, store := range stores {
		for _, threads := range threadCounts {
			tunings = append(tunings, tuning{store, threads})
		}
	}
	return tunings
}
