package embedded

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
)

// journal is one task's part of the Outbox. A commit's changes reach the state
// table only after its outputs are appended, so whoever sees a position in the
// state can count on the outputs up to it, as with Kafka transactions.
type journal struct {
	*journals
	partition int32
	store     *state.SQLiteStore
	producer  *sharedProducer
	epoch     int64
	stamp     state.Stamp
}

func (j *journal) Claim(ctx context.Context) (_ string, err error) {
	defer func() { err = j.explain(err) }()
	if j.producer, err = j.producers.acquire(ctx); err != nil {
		return "", err
	}
	var unfinished []byte
	err = j.db.Update(ctx, func(tx *sql.Tx) error {
		const claim = `INSERT INTO outbox VALUES (?, ?, 1, 0, NULL)
			ON CONFLICT DO UPDATE SET epoch = epoch + 1 RETURNING epoch, pending`
		if err := tx.QueryRowContext(ctx, claim, j.config.StoreName(), j.partition).Scan(&j.epoch, &unfinished); err != nil {
			return err
		}
		if j.stamp, err = j.store.StampIn(ctx, tx); err != nil || j.stamp.Whole() {
			return err
		}
		j.stamp = state.Stamp{Journal: j.id}
		return j.store.ApplyIn(ctx, tx, state.Stamp{}, j.stamp, nil)
	})
	if err != nil || unfinished == nil {
		return j.id, err
	}
	p, err := decodePending(unfinished)
	if err != nil {
		return "", stream.Fatalf("the last commit in %s is damaged (%w); restore the data folder from a backup", j.db.Name, err)
	}
	if err := j.dropAppended(ctx, p); err != nil {
		return "", err
	}
	return j.id, j.finish(ctx, p)
}

// Replay has only the present state to offer, so it fills an empty store or none.
func (j *journal) Replay(ctx context.Context, from state.Stamp, apply func([]state.Change, int64) error) error {
	switch {
	case from.Whole() && from.Offset == j.stamp.Offset:
		return nil
	case from.Offset != 0:
		return task.ErrGap
	}
	// Pieces count down, so that each has a stamp of its own and none looks like a commit.
	for after, end := "", int64(-1); ; end-- {
		piece, err := j.store.Export(ctx, after, 2000)
		if err != nil {
			return err
		}
		if len(piece) == 0 {
			return apply(nil, j.stamp.Offset)
		}
		if err := apply(piece, end); err != nil {
			return err
		}
		after = piece[len(piece)-1].Key
	}
}

func (j *journal) Commit(ctx context.Context, c *task.Commit) (_ state.Stamp, err error) {
	defer func() { err = j.explain(err) }()
	p := &pending{sequence: c.Sequence, timeMs: c.TimeMs, changes: c.Changes, outputs: slices.Clone(c.Outputs)}
	if len(p.outputs) > 0 {
		if err := j.address(ctx, p); err != nil {
			return state.Stamp{}, err
		}
		if err := j.db.Update(ctx, func(tx *sql.Tx) error { return j.record(ctx, tx, p.sequence, p.encode()) }); err != nil {
			return state.Stamp{}, err
		}
	}
	err = j.finish(ctx, p)
	return j.stamp, err
}

// explain puts the cause in place of the unknown error that the broker answers when it cannot write.
func (j *journal) explain(err error) error {
	if err == nil || stream.IsFatal(err) || j.folder == nil || j.folder.broker == nil {
		return err
	}
	return cmp.Or(j.folder.broker.Err(), err)
}

// address gives each output its partition and a mark of its own, and notes where
// each of those partitions ends. With these, dropAppended can find it again.
func (j *journal) address(ctx context.Context, p *pending) error {
	prefix := fmt.Sprintf("%s/%d/%d/", j.config.Group, j.partition, p.sequence)
	written := make([][]int32, len(j.outputs))
	for i := range p.outputs {
		r := &p.outputs[i]
		at := slices.IndexFunc(j.outputs, func(t kafka.Topic) bool { return t.Name == r.Topic })
		if at < 0 {
			return fmt.Errorf("topic %s is not an output of this job", r.Topic)
		}
		topic := j.outputs[at]
		if r.Partition == stream.ByKey {
			r.Partition = stream.PartitionFor(r.Key, topic.Partitions)
		}
		r.Headers = append(slices.Clip(r.Headers), stream.Header{Key: stream.HeaderCommit, Value: fmt.Append([]byte(prefix), i)})
		if !slices.Contains(written[at], r.Partition) {
			written[at] = append(written[at], r.Partition)
		}
	}
	for at, partitions := range written {
		if len(partitions) == 0 {
			continue
		}
		extents, err := j.config.Kafka.ExtentsOf(ctx, j.outputs[at], partitions)
		if err != nil {
			return err
		}
		for _, extent := range extents {
			p.ends = append(p.ends, partitionEnd{stream.Position{Topic: extent.Topic, TopicID: extent.TopicID, Offset: extent.End}, extent.Partition})
		}
	}
	return nil
}

// dropAppended leaves in p the outputs that their topics lack.
func (j *journal) dropAppended(ctx context.Context, p *pending) error {
	mark := func(r *stream.Record) string {
		value, _ := r.Header(stream.HeaderCommit)
		return string(value)
	}
	lacking := make(map[string]bool, len(p.outputs))
	for i := range p.outputs {
		lacking[mark(&p.outputs[i])] = true
	}
	for _, end := range p.ends {
		topic, err := j.config.Kafka.Describe(ctx, end.Topic)
		if err != nil {
			return err
		}
		since, err := j.config.Kafka.Extent(ctx, topic, end.partition)
		if err != nil {
			return err
		}
		since.Start = end.In(since)
		err = j.config.Kafka.ReadTo(ctx, j.config.Group, since, func(batch stream.Batch) error {
			for i := range batch.Records {
				delete(lacking, mark(&batch.Records[i]))
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	p.outputs = slices.DeleteFunc(p.outputs, func(r stream.Record) bool { return !lacking[mark(&r)] })
	return nil
}

func (j *journal) finish(ctx context.Context, p *pending) error {
	if len(p.outputs) > 0 && j.lastOutput != nil {
		j.lastOutput.Raise(commitID{Outbox: j.id, Store: j.config.StoreName(), Partition: j.partition, Sequence: p.sequence})
	}
	if err := j.producer.write(p.outputs); err != nil {
		return err
	}
	next := state.Stamp{Journal: j.id, Offset: p.sequence, TimeMs: p.timeMs}
	err := j.db.Update(ctx, func(tx *sql.Tx) error {
		if err := j.record(ctx, tx, p.sequence, nil); err != nil {
			return err
		}
		return j.store.ApplyIn(ctx, tx, j.stamp, next, p.changes)
	})
	if err == nil {
		j.stamp = next
	}
	return err
}

func (j *journal) record(ctx context.Context, tx *sql.Tx, sequence int64, pending any) error {
	const update = `UPDATE outbox SET sequence = ?, pending = ? WHERE store = ? AND partition = ? AND epoch = ? RETURNING epoch`
	err := tx.QueryRowContext(ctx, update, sequence, pending, j.config.StoreName(), j.partition, j.epoch).Scan(&j.epoch)
	if errors.Is(err, sql.ErrNoRows) {
		return errors.New("a newer owner has claimed this partition")
	}
	return err
}

func (j *journal) Close() {
	if j.producer != nil {
		j.producer.release()
	}
}
