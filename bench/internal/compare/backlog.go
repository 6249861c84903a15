package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/rekap/rekap/bench/internal/usage"
	"github.com/rekap/rekap/internal/kafka"
)

// A backlog is filled topics, and the same job on them for rekap and for its peers.
type backlog struct {
	inputs           []kafka.Topic
	records          int64
	outputPartitions int32
	// rekapArgs runs the job with one name for its group and its output topic.
	rekapArgs func(name string) ([]string, error)
	peerJob   string
	// streamsTopics are the ends of the names of the repartition topics that Streams must also work off.
	streamsTopics []string
	// peers are Streams, and then perhaps Flink, with the settings that they have unless a trial picks others.
	peers []tuning
	// streamsLoses is set if Streams is known to give fewer results. It is spared the check, and the log says how many it gave.
	streamsLoses bool
	// results reads an output topic, and fails if it cannot be right.
	results func(context.Context, kafka.Topic) (digest, error)
	// afterRound, if set, runs a third contender.
	afterRound func(context.Context) error
}

// effort is what one run took.
type effort struct {
	usage.Usage
	records int64
	took    time.Duration
}

func (e effort) perSecond() float64    { return float64(e.records) / e.took.Seconds() }
func (e effort) perCPUSecond() float64 { return float64(e.records) / e.CPU.Seconds() }
func (e effort) peakMB() float64       { return float64(e.PeakBytes) / 1e6 }

func (e effort) String() string {
	return fmt.Sprintf("%d records in %.1f s and %.1f CPU-seconds (%s in each), peak %.0f MB",
		e.records, e.took.Seconds(), e.CPU.Seconds(), formatNumber(e.perCPUSecond()), e.peakMB())
}

// efforts are one contender's, round by round.
type efforts struct{ perCPUSecond, perSecond, peakMB figure }

func newEfforts(who string) *efforts {
	return &efforts{figure{name: who + ", records per CPU-second"}, figure{name: who + ", records/s"}, figure{name: who + ", peak MB"}}
}

func (all *efforts) add(e effort) {
	all.perCPUSecond.add(e.perCPUSecond())
	all.perSecond.add(e.perSecond())
	all.peakMB.add(e.peakMB())
}

// duel is the outcome of a race.
type duel struct{ ours, theirs, flink *efforts }

func (d duel) figures() []*figure {
	figures := []*figure{&d.ours.perCPUSecond, &d.theirs.perCPUSecond, &d.ours.perSecond, &d.theirs.perSecond, &d.ours.peakMB, &d.theirs.peakMB}
	if d.flink == nil {
		return figures
	}
	return append(figures, &d.flink.perCPUSecond, &d.flink.perSecond, &d.flink.peakMB,
		ratio("records per CPU-second, to Flink's", &d.ours.perCPUSecond, &d.flink.perCPUSecond, above(1)))
}

func (d duel) perCPUSecond(t *target) *figure {
	return ratio("records per CPU-second, to Streams'", &d.ours.perCPUSecond, &d.theirs.perCPUSecond, t)
}

func (d duel) perSecond(t *target) *figure {
	return ratio("records/s, to Streams'", &d.ours.perSecond, &d.theirs.perSecond, t)
}

// memory takes Streams' lowest peak, since its JVM may keep what an earlier round needed.
func (d duel) memory() *figure {
	lowest := &figure{values: slices.Repeat([]float64{slices.Min(d.theirs.peakMB.values)}, len(d.ours.peakMB.values))}
	return ratio("peak memory, to Streams' lowest", &d.ours.peakMB, lowest, atMost(0.5))
}

// race runs rekap and its peers in turn, and fails unless every run has the same results.
func (l *lab) race(ctx context.Context, b *backlog) (duel, error) {
	d := duel{ours: newEfforts("rekap with Redis")}
	contenders := []contender{{"rekap", d.ours, func(name string) (effort, error) { return l.workRekap(ctx, b, name) }}}
	for _, usual := range b.peers {
		jvm, err := l.warmPeer(ctx, b, usual)
		if err != nil {
			return d, err
		}
		defer jvm.stop()
		c := contender{usual.engine, newEfforts(jvm.tuning.String()), func(name string) (effort, error) { return jvm.work(ctx, b, name, timeout) }}
		if contenders = append(contenders, c); usual.engine == flink {
			d.flink = c.efforts
		} else {
			d.theirs = c.efforts
		}
	}
	var first digest
	for round := 1; round <= l.Rounds; round++ {
		for _, c := range contenders {
			results, err := l.runContender(ctx, b, c)
			if c.efforts == d.theirs && b.streamsLoses && results.count > 0 && results.count < first.count {
				l.say("Streams has lost %d of %d results", first.count-results.count, first.count)
				continue
			}
			if err == nil {
				err = first.settle(results)
			}
			if err != nil {
				return d, fmt.Errorf("%s in round %d: %w", c.name, round, err)
			}
		}
		if b.afterRound != nil {
			if err := b.afterRound(ctx); err != nil {
				return d, err
			}
		}
	}
	l.say("all complete runs have the same %s", first)
	return d, nil
}

type contender struct {
	name    string
	efforts *efforts
	work    func(name string) (effort, error)
}

func (l *lab) runContender(ctx context.Context, b *backlog, c contender) (digest, error) {
	output, err := l.createTopic(ctx, l.newName(), b.outputPartitions)
	if err != nil {
		return digest{}, err
	}
	runtime.GC() // now, rather than beside the run
	e, err := c.work(output.Name)
	if err != nil {
		return digest{}, err
	}
	l.say("%s: %s", c.name, e)
	c.efforts.add(e)
	results, err := b.results(ctx, output)
	if err != nil {
		return results, err
	}
	return results, l.deleteTopics(output.Name)
}

// workRekap counts from the start of the process until Redis has the last commit too.
func (l *lab) workRekap(ctx context.Context, b *backlog, name string) (e effort, err error) {
	r, redis, err := l.startJob(ctx, b, name)
	if err != nil {
		return e, err
	}
	defer redis.stop()
	defer r.stop()
	if e.records, err = l.awaitCommits(ctx, r.process, b, name, r.started.Add(timeout)); err != nil {
		return e, err
	}
	if err := r.awaitNoLag(ctx); err != nil {
		return e, err
	}
	e.took = time.Since(r.started)
	if e.Usage, err = usage.Of(r.pid(), redis.pid()); err != nil {
		return e, err
	}
	share, err := usage.Of(redis.pid())
	if err != nil {
		return e, err
	}
	held, err := redis.heldBytes(ctx)
	l.say("Redis's share: %.1f CPU-seconds, peak %.0f MB; it holds %.1f MB", share.CPU.Seconds(), float64(share.PeakBytes)/1e6, held/1e6)
	return e, err
}

func (l *lab) startJob(ctx context.Context, b *backlog, name string) (r *rekap, redis *redisServer, err error) {
	args, err := b.rekapArgs(name)
	if err != nil {
		return nil, nil, err
	}
	redis, err = l.startRedis(ctx)
	if err != nil {
		return nil, nil, err
	}
	if r, err = l.startRekap(append(args, "--kafka", l.Kafka, "--redis", redis.url())...); err != nil {
		redis.stop()
	}
	return r, redis, err
}

// awaitCommits watches both contenders in the same way, by their group's offsets.
// It returns once they cover the backlog or, after the deadline, any of it.
func (l *lab) awaitCommits(ctx context.Context, p *process, b *backlog, group string, deadline time.Time) (committed int64, err error) {
	err = p.await(ctx, func() error {
		sum, err := l.sumOffsets(ctx, group, b.inputs)
		if err != nil {
			return err
		}
		// Offsets just after a commit go with the processor time that is read next.
		moved := sum > committed
		committed = sum
		if committed == b.records || moved && time.Now().After(deadline) {
			return nil
		}
		return fmt.Errorf("%d of %d records are committed", committed, b.records)
	})
	return committed, err
}

// awaitRepartitioned waits until Streams has read its own topics up to their last markers.
func (l *lab) awaitRepartitioned(ctx context.Context, p *process, b *backlog, group string) error {
	return p.await(ctx, func() error {
		for _, suffix := range b.streamsTopics {
			topic, err := l.cluster.Describe(ctx, group+suffix)
			if err != nil {
				return err
			}
			ends, err := l.cluster.Ends(ctx, topic.Name, topic.PartitionNumbers()...)
			if err != nil {
				return err
			}
			committed, err := l.sumOffsets(ctx, group, []kafka.Topic{topic})
			unread := -committed
			for _, end := range ends {
				unread += end - 1
			}
			if err != nil || unread > 0 {
				return errors.Join(err, fmt.Errorf("%s has %d unread offsets", topic.Name, unread))
			}
		}
		return nil
	})
}
