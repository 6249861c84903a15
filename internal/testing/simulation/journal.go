package simulation

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
)

const (
	changelogTopic     = "changelog"
	transactionTimeout = 10 * time.Second
)

var errFenced = errors.New("fenced")

// commit is one that took effect. Its end is the offset after its checkpoint.
type commit struct {
	*task.Commit
	end int64
}

// journal commits as Kafka's transactions do, one request at a time.
type journal struct {
	*process
	epoch int
}

func (j *journal) changelog() *log { return j.world.log(changelogTopic, j.partition.number) }

// Claim lets the last caller win, even a zombie.
func (j *journal) Claim(context.Context) (string, error) {
	return changelogTopic, j.call(func() error {
		j.partition.endTransaction(false)
		j.partition.epoch++
		j.epoch = j.partition.epoch
		return nil
	})
}

func (p *partition) endTransaction(committed bool) {
	if p.transaction != nil {
		p.transaction.end(committed)
		p.transaction = nil
	}
}

// abortOverdue ends the transactions that nobody will, and fences their owners.
func (w *world) abortOverdue() {
	for _, p := range w.partitions {
		if p.transaction != nil && w.now.After(p.transaction.deadline) {
			p.endTransaction(false)
			p.epoch++
		}
	}
}

func (j *journal) Replay(_ context.Context, from state.Stamp, apply func([]state.Change, int64) error) error {
	log := task.CompactedLog{TombstoneLife: tombstoneLife, Now: j.world.clock, ReadTo: j.readTo}
	if j.world.flaw == NoTombstoneCheck {
		log.TombstoneLife = 100 * 365 * 24 * time.Hour
	}
	if err := j.call(func() error { log.Extent = j.changelog().extent(); return nil }); err != nil {
		return err
	}
	return log.Replay(from, apply)
}

func (j *journal) readTo(extent stream.Extent, deliver func(stream.Batch) error) (err error) {
	for next := extent.Start; next < extent.End && err == nil; {
		batch := j.changelog().read(next, 1+j.world.random.IntN(40))
		if err = j.yield(); err == nil {
			next, err = batch.Next, deliver(batch)
		}
	}
	return err
}

func (j *journal) Commit(_ context.Context, c *task.Commit) (state.Stamp, error) {
	w, p := j.world, j.partition
	records := slices.Clone(c.Outputs)
	for _, change := range c.Changes {
		records = append(records, stream.Record{Topic: changelogTopic, Partition: p.number, Key: []byte(change.Key), Value: change.Value})
	}
	cut, end := w.random.IntN(len(records)), int64(0)
	requests := []func() error{
		func() error { j.write(records[:cut]); return nil },
		func() error {
			j.write(records[cut:])
			end = j.changelog().end
			return nil
		},
		func() error { // the group's offsets
			if j.isZombie() && w.flaw != NoFencing {
				return errFenced
			}
			return nil
		},
		func() error {
			p.endTransaction(true)
			p.commits = append(p.commits, commit{c, end})
			for _, r := range c.Outputs {
				w.outputs[r.Topic] = append(w.outputs[r.Topic], r)
			}
			return nil
		},
	}
	for _, request := range requests {
		err := j.call(func() error {
			if j.epoch != p.epoch && w.flaw != NoFencing {
				return errFenced
			}
			return request()
		})
		if err != nil {
			return state.Stamp{}, err
		}
	}
	return state.Stamp{Journal: changelogTopic, Offset: end, TimeMs: c.TimeMs}, nil
}

// write leaves out what no task reads. That is collected when the transaction commits.
func (j *journal) write(records []stream.Record) {
	w, p := j.world, j.partition
	if p.transaction == nil {
		p.transaction = &transaction{deadline: w.now.Add(transactionTimeout)}
	}
	for _, r := range records {
		if r.TimeMs == 0 {
			r.TimeMs = w.now.UnixMilli()
		}
		if r.Topic == changelogTopic || slices.ContainsFunc(w.inputs, func(in Input) bool { return in.Topic == r.Topic }) {
			p.transaction.write(w.log(r.Topic, r.Partition), r)
		}
	}
}
