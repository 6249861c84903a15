package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server/setaside"
	"github.com/rekap/rekap/services/sink/internal/table"
)

const (
	writeTimeout = time.Minute
	// This often the writer checks its table and its offset, to notice a dropped table or a
	// restored database even when idle, and copies the offset to the consumer group.
	verifyInterval = 2 * time.Second
	// A database's message can quote a whole value.
	maxCauseRunes = 1000
)

// writer copies one partition into the table.
type writer struct {
	*copier
	target *table.Table
	topic  kafka.Topic
	lease  engine.Lease
	// owner is the job under which the table was admitted.
	owner       kafka.Owner
	failedBatch failedBatch
	// metadata goes with the offsets in the group.
	metadata string
	// stored is the position in the database, and published the offset in the group.
	stored    stream.Position
	published int64
	// producer is made when the first record is set aside.
	producer *kafka.Producer
	// wasQuick is about the last write.
	wasQuick bool
}

func (c *copier) write(ctx context.Context, topic kafka.Topic, lease engine.Lease, inherits bool) error {
	w := &writer{copier: c, topic: topic, lease: lease, published: -1}
	if earlier, ok := c.failedBatches.LoadAndDelete(lease.Partition); ok {
		w.failedBatch, _ = earlier.(failedBatch)
	}
	defer w.close()
	if err := w.resume(ctx, inherits); err != nil {
		return err
	}
	w.publish()
	feed := engine.NewFeed(ctx, c.kafka, c.groupName())
	defer feed.Close()
	feed.Add(w.stored.Topic, lease.Partition, w.stored.Offset)
	if w.failedBatch.passed(w.stored) {
		lease.Ready()
	}

	for b, verifyAt := w.newBatch(w.stored), time.Now().Add(verifyInterval); feed.Err() == nil; {
		w.fill(b, feed)
		next, err := b, b.outage
		if err == nil && b.To == b.From {
			feed.Wait(verifyAt)
		} else if err == nil {
			next, err = w.copyAndReadOn(ctx, b, feed)
		}
		if err != nil {
			w.failedBatch.noteFailure(&b.Batch)
			return err
		}
		b = next
		if time.Now().After(verifyAt) && feed.Err() == nil {
			if err := w.verify(ctx); err != nil {
				return err
			}
			verifyAt = time.Now().Add(verifyInterval)
		}
	}
	w.publish()
	return feed.Err()
}

// noteProgress clears the error of an earlier attempt, unless the batch that failed then is still to come.
func (w *writer) noteProgress() {
	if w.failedBatch.passed(w.stored) {
		w.lease.Recovered()
	}
}

func (w *writer) resume(ctx context.Context, inherits bool) (err error) {
	// The table may have been dropped since the service started.
	if w.target, err = w.ensureTable(ctx); err != nil {
		return err
	}
	if err := w.admit(ctx); err != nil {
		return err
	}
	if w.metadata, err = offsetMetadata(ctx, w.target); err != nil {
		return err
	}
	progress, err := w.target.Progress(ctx, w.source)
	if err != nil {
		return err
	}
	extent, err := w.kafka.Extent(ctx, w.topic, w.lease.Partition)
	if err != nil {
		return err
	}
	w.stored = progress[w.lease.Partition].Position
	start := w.stored
	if progress[w.lease.Partition].IsReset() {
		start = stream.Position{}
	} else if inherits && start == (stream.Position{}) {
		if start, err = w.connectsPosition(ctx); err != nil {
			return err
		}
	}
	first := w.newBatch(w.stored)
	first.To, first.Loss = start.Resume(extent)
	if first.Loss != "" {
		w.lease.Log.Error(first.Loss)
		first.Loss = jobstatus.Dated(time.Now(), first.Loss)
	}
	return w.store(ctx, first)
}

func (w *writer) admit(ctx context.Context) (err error) {
	w.owner, err = w.admission.admit(ctx, w.target, w.topic)
	return err
}

// topicOwner is zero for a table that has no owner.
func (w *writer) topicOwner(ctx context.Context) (kafka.Owner, error) {
	if w.admission.ownership == nil {
		return kafka.Owner{}, nil
	}
	return w.admission.ownership.Owner(ctx)
}

// connectsPosition is where Kafka Connect stopped, if it ran this connector. Reading from the start would insert its rows again.
func (w *writer) connectsPosition(ctx context.Context) (stream.Position, error) {
	topic := w.topic
	offsets, err := w.kafka.GroupOffsets(ctx, w.groupName(), topic.Name, w.lease.Partition)
	offset, committed := offsets[w.lease.Partition]
	if !committed || isOwn(offset) {
		return stream.Position{}, err
	}
	w.lease.Log.Info("going on where Kafka Connect stopped", "group", w.groupName(), "offset", offset.Offset)
	return stream.Position{Topic: topic.Name, TopicID: topic.ID, Offset: offset.Offset}, nil
}

// copyAndReadOn reads the next batch while it writes one.
func (w *writer) copyAndReadOn(ctx context.Context, b *batch, feed *engine.Feed) (next *batch, err error) {
	var reading sync.WaitGroup
	defer reading.Wait()
	if next = w.newBatch(b.To); !b.hasEnded() {
		next.Rows = make([]table.Row, 0, len(b.Rows)+len(b.Rows)/4)
		reading.Go(func() { w.fill(next, feed) })
	}
	started := time.Now()
	err = w.copy(ctx, b)
	w.wasQuick = time.Since(started) < quickWrite
	return next, err
}

// copy asks for the topic's owner only now that the batch is read, so that no record of a later job passes for an earlier one's.
func (w *writer) copy(ctx context.Context, batch *batch) (err error) {
	if batch.Owner, err = w.topicOwner(ctx); err != nil {
		return err
	}
	err = table.ErrChanged
	if batch.Owner == w.owner {
		err = w.store(ctx, batch)
	}
	if errors.Is(err, table.ErrChanged) {
		if err := w.admit(ctx); err != nil {
			return err
		}
		batch.Owner = w.owner
		err = w.store(ctx, batch)
	}
	if err == nil {
		w.noteProgress()
	}
	return err
}

// store finishes even if ctx ends meanwhile.
func (w *writer) store(ctx context.Context, batch *batch) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	ctx, observed := w.observeWrite(ctx, batch)
	rejected := 0
	var notSetAside error
	var stop *table.Rejection
	err := w.target.Write(ctx, &batch.Batch, func(rejections []table.Rejection) error {
		if batch.Strict {
			stop = &rejections[0]
			return nil
		}
		rejected, notSetAside = len(rejections), w.setAside(ctx, rejections)
		return notSetAside
	})
	if stop != nil && err == nil {
		batch.Unreadable = nil
		batch.Rows = slices.DeleteFunc(batch.Rows, func(row table.Row) bool { return row.Record.Offset >= stop.Record.Offset })
	}
	switch err := observed(len(batch.Rows)+len(batch.Unreadable), rejected, err); {
	case notSetAside != nil:
		return fmt.Errorf("setting records of %s aside: %w", w.source.Topic, notSetAside)
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("%s did not finish a write within %s; check its load and its locks: %w", w.db.Name, writeTimeout, err)
	case err != nil:
		return w.db.Wrap("writing to", err)
	case stop != nil:
		w.stored.Offset, batch.To.Offset = stop.Record.Offset, stop.Record.Offset+1
		w.publish()
		return fmt.Errorf("stopped at offset %d of %s, as errors.tolerance is none: %.*s. It goes on by itself once the record can be written. "+
			"To pass over it, set errors.tolerance to all, or stop the connector and PATCH its offset", stop.Record.Offset, w.source.Topic, maxCauseRunes, stop.Cause)
	}
	w.stored = batch.To
	return nil
}

// setAside comes before the SQL commit, so a crash can repeat a record but never lose it.
func (w *writer) setAside(ctx context.Context, rejections []table.Rejection) (err error) {
	rejections = slices.DeleteFunc(slices.Clone(rejections), func(r table.Rejection) bool { return w.failedBatch.setAside[r.Record.Offset] })
	if len(rejections) == 0 {
		return nil
	}
	topic := w.setAsideTopic.Spec
	if w.producer == nil {
		if _, err := w.setAsideTopic.Ensure(ctx); err != nil {
			return err
		}
		if w.producer, err = w.kafka.NewProducer(ctx, "sink", writeTimeout/2, topic.Name); err != nil {
			return err
		}
	}
	records := deadLettersOf(rejections, w.setAsideTopic, w.source.Connector)
	w.lease.Log.WarnContext(ctx, "setting records aside", "topic", topic.Name, "count", len(records), "first_cause", fmt.Sprintf("%.*s", maxCauseRunes, rejections[0].Cause))
	var refusal error
	for i, receipt := range w.producer.Send(records).Receipts() {
		if receipt.Err == nil {
			w.failedBatch.noteSetAside(rejections[i].Record.Offset)
		} else if err = cmp.Or(err, receipt.Err); kafka.IsRefusal(receipt.Err) { // the records after it may fail with other words
			refusal = receipt.Err
		}
	}
	if err == nil {
		return nil
	}
	return w.kafka.ExplainRefusal(fmt.Errorf("writing to %s: %w", topic.Name, cmp.Or(refusal, err)), slices.Values(records))
}

// headerConnector is Kafka Connect's. It tells the records of connectors apart that share a dead letter queue.
const headerConnector = "__connect.errors.connector.name"

func deadLettersOf(rejections []table.Rejection, topic *setaside.Topic, connector string) []stream.Record {
	records := make([]stream.Record, len(rejections))
	for i, r := range rejections {
		records[i] = stream.SetAside(r.Record, r.Record.Origin(), topic.Spec.Name, stream.ReasonInvalid, fmt.Sprintf("%.*s", maxCauseRunes, r.Cause))
		records[i].Headers = slices.DeleteFunc(records[i].Headers, func(h stream.Header) bool { return h.Key == headerConnector })
		if size, isCut := r.Record.Header(stream.HeaderTruncated); isCut {
			records[i].Headers = append(records[i].Headers, stream.Header{Key: stream.HeaderTruncated, Value: size})
		}
		if topic.DeadLetterTopic != "" {
			records[i].Headers = append(records[i].Headers, stream.Header{Key: headerConnector, Value: []byte(connector)})
		}
	}
	return records
}

func (w *writer) verify(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	state, err := w.target.State(ctx)
	if err != nil {
		return err
	}
	if state.Found != state.Record.Contents || w.spec.Owned && (state.Record.Owner != w.owner || w.topicHasOtherOwner(ctx)) {
		if err := w.admit(ctx); err != nil {
			return err
		}
	}
	progress, err := w.target.Progress(ctx, w.source)
	if err != nil {
		return err
	}
	if progress[w.lease.Partition].Position != w.stored {
		return table.ErrMoved
	}
	w.publish()
	w.noteProgress()
	return nil
}

// topicHasOtherOwner is false while Kafka does not answer. Health reports that, and no batch is written meanwhile.
func (w *writer) topicHasOtherOwner(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, verifyInterval)
	defer cancel()
	owner, err := w.topicOwner(ctx)
	return err == nil && owner != w.owner
}

// publish is for Kafka's lag tools and for other sinks. No row depends on it, and a failure is made up for next time.
func (w *writer) publish() {
	offset := kafka.GroupOffset{Topic: w.stored.Topic, Partition: w.lease.Partition, Offset: w.stored.Offset, Metadata: w.metadata}
	if w.published != offset.Offset && w.lease.Assignment.CommitOffsets(offset) == nil {
		w.published = offset.Offset
	}
}

func (w *writer) close() {
	w.failedBatches.Store(w.lease.Partition, w.failedBatch)
	if w.producer != nil {
		w.producer.Close()
	}
}
