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

// How long a peer works before it is measured, and how long a trial of its settings takes.
const warmUpTime, trialTime = 15 * time.Second, 10 * time.Second

const streams, flink = "Streams", "Flink"

type tuning struct {
	engine  string
	store   string
	threads int
}

func (t tuning) String() string {
	return fmt.Sprintf("%s (%s, threads: %d)", t.engine, t.store, t.threads)
}

// peer is a JVM of Streams or Flink that runs one job after another.
type peer struct {
	*process
	lab     *lab
	tuning  tuning
	orders  io.Writer
	answers *bufio.Reader
}

func (l *lab) startPeer(ctx context.Context, t tuning) (*peer, error) {
	engine := strings.ToLower(t.engine)
	classPath, err := l.build(ctx, filepath.Join(l.Root, "bench/peers/build"), engine)
	if err != nil {
		return nil, err
	}
	command := exec.Command("java", append(strings.Fields(l.JVM),
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-Djava.io.tmpdir="+l.Work, "-cp", classPath, "rekap.peer."+engine+".Serve")...)
	orders, err := command.StdinPipe()
	if err != nil {
		return nil, err
	}
	answers, err := command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	started, err := launch(command)
	return &peer{process: started, lab: l, tuning: t, orders: orders, answers: bufio.NewReader(answers)}, err
}

// begin starts a job whose group and output topic have one name.
func (p *peer) begin(job, name string, commitInterval time.Duration) error {
	_, err := fmt.Fprintf(p.orders, "%s store=%s threads=%d out=%s application.id=%[4]s bootstrap.servers=%s state.dir=%s commit.interval.ms=%d\n",
		job, p.tuning.store, p.tuning.threads, name, p.lab.Kafka, filepath.Join(p.lab.Work, "state"), commitInterval.Milliseconds())
	return err
}

func (p *peer) end() error {
	_, err := fmt.Fprintln(p.orders, "stop")
	if err == nil {
		_, err = p.answers.ReadString('\n')
	}
	return err
}

// work runs a new job until it has committed its backlog or, after the limit, any of it.
// It commits every second, which is the longest that rekap waits in a backlog.
func (p *peer) work(ctx context.Context, b *backlog, name string, limit time.Duration) (e effort, err error) {
	e.Usage, err = usage.During(p.pid(), func() error {
		started := time.Now()
		if err := p.begin(b.peerJob, name, time.Second); err != nil {
			return err
		}
		e.records, err = p.awaitWork(ctx, b, name, started.Add(limit))
		e.took = time.Since(started)
		return err
	})
	if err != nil {
		return e, err
	}
	return e, p.end()
}

// awaitWork returns how many records were done. Flink always does all, and says when it has.
func (p *peer) awaitWork(ctx context.Context, b *backlog, name string, deadline time.Time) (records int64, err error) {
	if p.tuning.engine == flink {
		defer context.AfterFunc(ctx, p.stop)()
		defer time.AfterFunc(timeout, p.stop).Stop()
		_, err = p.answers.ReadString('\n')
		return b.records, err
	}
	if records, err = p.lab.awaitCommits(ctx, p.process, b, name, deadline); err != nil || records < b.records {
		return records, err
	}
	return records, p.lab.awaitRepartitioned(ctx, p.process, b, name)
}

// rehearse works on a part of the backlog, and throws the results away.
func (p *peer) rehearse(ctx context.Context, b *backlog, limit time.Duration) (effort, error) {
	output, err := p.lab.createTopic(ctx, p.lab.newName(), b.outputPartitions)
	if err != nil {
		return effort{}, err
	}
	e, err := p.work(ctx, b, output.Name, p.lab.shortened(limit))
	if err != nil {
		return e, err
	}
	return e, p.lab.deleteTopics(output.Name)
}

// warmPeer returns a warmed JVM. If the options allow several tunings, it has the one that did most in a CPU-second.
func (l *lab) warmPeer(ctx context.Context, b *backlog, usual tuning) (best *peer, err error) {
	tunings := l.tunings(usual)
	var bestRate float64
	for _, t := range tunings {
		p, err := l.startPeer(ctx, t)
		if err != nil {
			best.discard()
			return nil, err
		}
		e, err := p.rehearse(ctx, b, warmUpTime)
		if err == nil && len(tunings) > 1 {
			e, err = p.rehearse(ctx, b, trialTime)
			l.say("trial of %s: %s", t, e)
		}
		if err != nil {
			p.discard()
			best.discard()
			return nil, err
		}
		if e.perCPUSecond() > bestRate {
			best, bestRate, p = p, e.perCPUSecond(), best
		}
		p.discard()
	}
	l.say("%s is warm", best.tuning)
	return best, nil
}

func (p *peer) discard() {
	if p != nil {
		p.stop()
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
			tunings = append(tunings, tuning{usual.engine, store, threads})
		}
	}
	return tunings
}
