package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
)

const (
	shortestSweepInterval, longestSweepInterval = time.Second, time.Minute
	// A reader that holds back expired records is named this often.
	heldBackWarningInterval = time.Hour
)

// Retention deletes the broker's records once they are past their topic's
// retention.ms and rekap's own readers have processed them.
//
// The broker unlinks whole segments, oldest first, so a crash can only bring
// back records that were due. A partition's last record always stays, because
// the broker finds the next offset by it.
type Retention struct {
	broker  *Broker
	outbox  *Outbox
	cluster *kafka.Cluster
	log     *slog.Logger
	// summaries are topics that wait for a sink even before that has written anything.
	summaries []string

	started  chan time.Duration
	warnedAt map[string]time.Time
}

// Retention deletes nothing until Start is called.
func (b *Broker) Retention(outbox *Outbox, cluster *kafka.Cluster, summaryTopics []string, log *slog.Logger) *Retention {
	return &Retention{
		broker: b, outbox: outbox, cluster: cluster, log: log, summaries: summaryTopics,
		started: make(chan time.Duration, 1), warnedAt: map[string]time.Time{},
	}
}

// Start sweeps once, and leaves the rest to Run. Call it when every job has said
// where it stands, which it has by the time it is healthy.
func (r *Retention) Start(ctx context.Context) { r.started <- r.sweep(ctx) }

// Run sweeps from time to time, until ctx ends. The first pauses are short, since a
// topic's retention is known only once it has records.
func (r *Retention) Run(ctx context.Context) error {
	var due <-chan time.Time
	for longest := shortestSweepInterval; ; longest = min(2*longest, longestSweepInterval) {
		select {
		case pause := <-r.started:
			due = time.After(min(pause, longest))
		case <-due:
			due = time.After(min(r.sweep(ctx), longest))
		case <-ctx.Done():
			return nil
		}
	}
}

func (r *Retention) sweep(ctx context.Context) (pause time.Duration) {
	pause = longestSweepInterval
	topics, failures := r.broker.topicsOnDisk()
	for _, name := range topics {
		retention, err := r.sweepTopic(ctx, name)
		if err != nil && !kafka.IsMissingTopic(err) {
			failures = errors.Join(failures, err)
		}
		if retention >= 0 {
			pause = min(pause, max(retention/2, shortestSweepInterval))
		}
	}
	if failures != nil && ctx.Err() == nil {
		r.log.Warn("some expired records are not deleted yet", "err", failures)
	}
	return pause
}

const forEver time.Duration = -1

func retentionOf(settings map[string]string) time.Duration {
	ms, err := strconv.ParseInt(settings["retention.ms"], 10, 64)
	const centuryMs = 100 * 365 * 24 * 3600 * 1000 // much more would overflow a Duration
	if err != nil || ms < 0 || ms > centuryMs || settings["cleanup.policy"] != "delete" {
		return forEver
	}
	return time.Duration(ms) * time.Millisecond
}

func (r *Retention) sweepTopic(ctx context.Context, name string) (retention time.Duration, _ error) {
	topic, err := r.cluster.Describe(ctx, name)
	if err != nil {
		return forEver, err
	}
	settings, err := r.cluster.TopicSettings(ctx, name)
	retention = retentionOf(settings)
	if retention == forEver {
		return forEver, err
	}
	extents, err := r.cluster.Extents(ctx, topic)
	if err != nil {
		return retention, err
	}
	for _, extent := range extents {
		expiredEnd, err := r.broker.appendedBefore(extent, time.Now().Add(-retention))
		expiredEnd = min(expiredEnd, extent.End-1)
		if err == nil && expiredEnd > extent.Start {
			err = r.deleteProcessed(ctx, topic, extent, expiredEnd)
		}
		if err != nil {
			return retention, fmt.Errorf("%s partition %d: %w", name, extent.Partition, err)
		}
	}
	return retention, nil
}

// deleteProcessed asks for the readers only after the extent is known. So a commit
// with outputs in that extent is either finished or among them.
func (r *Retention) deleteProcessed(ctx context.Context, topic kafka.Topic, extent stream.Extent, expiredEnd int64) error {
	jobs, err := r.outbox.readersOf(ctx, topic)
	if err != nil {
		return err
	}
	sinks, err := sinksOf(ctx, r.cluster, topic)
	if err != nil {
		return err
	}
	if len(sinks) == 0 && slices.Contains(r.summaries, topic.Name) {
		sinks = []reader{{name: "the sink"}}
	}
	end := expiredEnd
	for _, reader := range append(jobs, sinks...) {
		needed := reader.needs(extent)
		end = min(end, needed)
		if needed < expiredEnd && time.Since(r.warnedAt[reader.name]) > heldBackWarningInterval {
			r.warnedAt[reader.name] = time.Now()
			r.log.Info("expired records stay until a reader has processed them; if it is gone for good, see docs/reference/formats.md", "topic", topic.Name, "reader", reader.name)
		}
	}
	if end <= extent.Start {
		return nil
	}
	return r.broker.cluster.DeleteRecords(topic.Name, extent.Partition, end)
}
