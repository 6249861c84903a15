package sink

import (
	"context"
	"fmt"
	"time"

	"github.com/rekap/rekap/internal/engine"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/stream"
	"github.com/rekap/rekap/internal/telemetry"
	"github.com/rekap/rekap/services/sink/internal/table"
)

const (
	// A transaction takes what has arrived, until it has this much.
	maxBatchRecords = 10_000
	maxBatchBytes   = 16 << 20
	// Outside a preset each row may take a statement of its own, or several to find that it is at fault.
	maxUnevenRecords = 1000
	writeTimeout     = time.Minute
	// This often the writer checks its offset, to notice a restored database even
	// when idle, and copies it to the consumer group.
	verifyInterval = 2 * time.Second
	// ownOffset marks the group's offsets that are such copies.
	ownOffset = "rekap"
	// A database's message can quote a whole value.
	maxCauseRunes = 1000
)

// writer copies one partition into the table.
type writer struct {
	*copier
	target *table.Table
	lease  engine.Lease
	// stored is the position in the database, and published the offset in the group.
	stored    stream.Position
	published int64
	// producer is made when the first record is set aside.
	producer *kafka.Producer
	// traces are those of the batch being gathered.
	traces telemetry.Traces
}

func (c *copier) write(ctx context.Context, topic kafka.Topic, lease engine.Lease, inherits bool) error {
	w := &writer{copier: c, lease: lease, published: -1}
	defer w.close()
	if err := w.resume(ctx, topic, inherits); err != nil {
		return err
	}
	feed := engine.NewFeed(ctx, c.kafka, c.groupName())
	defer feed.Close()
	feed.Add(w.stored.Topic, lease.Partition, w.stored.Offset)
	lease.Ready()
	lease.Recovered()

	for verifyAt := time.Now().Add(verifyInterval); feed.Err() == nil; {
		if batch := w.gather(feed); batch.To == w.stored {
			feed.Wait(verifyAt)
		} else if err := w.store(ctx, batch); err != nil {
			return err
		}
		if time.Now().After(verifyAt) {
			if err := w.verify(ctx); err != nil {
				return err
			}
			verifyAt = time.Now().Add(verifyInterval)
		}
	}
	w.publish()
	return feed.Err()
}

func (w *writer) resume(ctx context.Context, topic kafka.Topic, inherits bool) (err error) {
	// The table may have been dropped since the service started.
	if w.target, err = w.ensureTable(ctx); err != nil {
		return err
	}
	progress, err := w.target.Progress(ctx, w.source)
	if err != nil {
		return err
	}
	extent, err := w.kafka.Extent(ctx, topic, w.lease.Partition)
	if err != nil {
		return err
	}
	w.stored = progress[w.lease.Partition].Position
	start := w.stored
	if inherits && start == (stream.Position{}) {
		if start, err = w.connectsPosition(ctx, topic); err != nil {
			return err
		}
	}
	first := w.newBatch()
	if first.To, first.Loss = start.Resume(extent); first.Loss != "" {
		w.lease.Log.Error(first.Loss)
		first.Loss = time.Now().UTC().Format(time.RFC3339) + ": " + first.Loss
	}
	return w.store(ctx, first)
}

// connectsPosition is where Kafka Connect stopped, if it ran this connector. Reading from the start would insert its rows again.
func (w *writer) connectsPosition(ctx context.Context, topic kafka.Topic) (stream.Position, error) {
	offsets, err := w.kafka.GroupOffsets(ctx, w.groupName(), topic.Name, w.lease.Partition)
	offset, committed := offsets[w.lease.Partition]
	if !committed || offset.Metadata == ownOffset {
		return stream.Position{}, err
	}
	w.lease.Log.Info("going on where Kafka Connect stopped", "group", w.groupName(), "offset", offset.Offset)
	return stream.Position{Topic: topic.Name, TopicID: topic.ID, Offset: offset.Offset}, nil
}

func (w *writer) newBatch() *table.Batch {
	return &table.Batch{Source: w.source, Partition: w.lease.Partition, From: w.stored, To: w.stored}
}

func (w *writer) gather(feed *engine.Feed) *table.Batch {
	batch, maxRecords := w.newBatch(), maxUnevenRecords
	if w.spec.IsPreset() {
		maxRecords = maxBatchRecords
	}
	for records, bytes := 0, 0; records < maxRecords && bytes < maxBatchBytes; {
		read, ok := feed.Take(0)
		if !ok {
			break
		}
		w.traces.Note(0, read.Records)
		for i := range read.Records {
			record := &read.Records[i]
			records, bytes = records+1, bytes+record.Size()
			if row, err := w.row(record); err == nil {
				batch.Rows = append(batch.Rows, row)
			} else {
				batch.Unreadable = append(batch.Unreadable, table.Rejection{Record: record, Cause: err})
			}
		}
		batch.To.Offset = read.Next
	}
	return batch
}

// store finishes even if ctx ends meanwhile.
func (w *writer) store(ctx context.Context, batch *table.Batch) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	ctx, observed := w.observeWrite(ctx, batch)
	rejected := 0
	err := w.target.Write(ctx, batch, func(rejections []table.Rejection) error {
		rejected = len(rejections)
		return w.setAside(ctx, rejections)
	})
	if err = observed(rejected, err); err != nil {
		return fmt.Errorf("writing to %s: %w", w.db.Name, err)
	}
	w.stored = batch.To
	return nil
}

// setAside comes before the SQL commit, so a crash can repeat a record but never lose it.
func (w *writer) setAside(ctx context.Context, rejections []table.Rejection) (err error) {
	topic := w.setAsideTopic
	if w.producer == nil {
		if _, err := w.kafka.EnsureTopic(ctx, topic); err != nil {
			return err
		}
		if w.producer, err = w.kafka.NewProducer(ctx, "sink", writeTimeout/2, topic.Name); err != nil {
			return err
		}
	}
	records := make([]stream.Record, len(rejections))
	for i, r := range rejections {
		records[i] = stream.SetAside(r.Record, r.Record.Origin(), topic.Name, "invalid", fmt.Sprintf("%.*s", maxCauseRunes, r.Cause))
	}
	w.lease.Log.WarnContext(ctx, "setting records aside", "topic", topic.Name, "count", len(records), "first_cause", fmt.Sprintf("%.*s", maxCauseRunes, rejections[0].Cause))
	return w.producer.Write(records)
}

func (w *writer) verify(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	progress, err := w.target.Progress(ctx, w.source)
	if err != nil {
		return fmt.Errorf("reading from %s: %w", w.db.Name, err)
	}
	if progress[w.lease.Partition].Position != w.stored {
		return table.ErrMoved
	}
	w.publish()
	return nil
}

// publish is for Kafka's lag tools. Nothing depends on it, and a failure is made up for next time.
func (w *writer) publish() {
	offset := kafka.GroupOffset{Topic: w.stored.Topic, Partition: w.lease.Partition, Offset: w.stored.Offset, Metadata: ownOffset}
	if w.published != offset.Offset && w.lease.Assignment.CommitOffsets(offset) == nil {
		w.published = offset.Offset
	}
}

func (w *writer) close() {
	if w.producer != nil {
		w.producer.Close()
	}
}
