package perekam

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
)

const (
	// WritesRetention is how far back availability can be checked.
	WritesRetention = 8 * 24 * time.Hour
	// Counts are reported at most this often, and at least every heartbeat.
	reportInterval  = time.Second
	reportHeartbeat = time.Hour
	// lastReportTimeout is how long a stop waits for the last counts to be stored.
	lastReportTimeout = 2 * time.Second
)

// WritesTopic names the topic on which the instances report how their writes to an events topic went.
func WritesTopic(events string) string { return events + "-rekap-writes" }

// reportWrites runs as long as there is a writer. Nothing that goes wrong here holds up an event.
func (s *service) reportWrites(ctx context.Context) {
	lasting, cutOff := context.WithCancel(context.WithoutCancel(ctx))
	defer cutOff()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastReportTimeout, cutOff) })()
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ending := false; !ending; {
			ending = ctx.Err() != nil
			reachable := s.unreachable.Err() == nil && s.brokerErr() == nil
			if reachable {
				s.notReporting.Set(s.sendCounts(lasting))
			}
			await(ctx, reportInterval, nil)
			if reachable && s.notReporting.Err() == nil {
				await(ctx, reportHeartbeat, s.writes.changed)
			}
		}
	}()
	select {
	case <-done:
	case <-lasting.Done(): // closing the writer ends its write
	}
}

func await(ctx context.Context, atMost time.Duration, signal <-chan struct{}) {
	select {
	case <-ctx.Done():
	case <-signal:
	case <-time.After(atMost):
	}
}

func (s *service) sendCounts(ctx context.Context) error {
	topic := WritesTopic(s.Events.Name)
	if s.notReporting.Err() != nil {
		if _, err := s.Kafka.EnsureTopic(ctx, kafka.TopicSpec{Name: topic, Partitions: 1, Retention: WritesRetention}); err != nil {
			return err
		}
	}
	counts := s.writes.unreported()
	records := make([]stream.Record, len(counts))
	for i, count := range counts {
		value, _ := json.Marshal(count) // strings and numbers always marshal
		records[i] = stream.Record{Topic: topic, Partition: stream.ByKey, Key: []byte(count.Day + "/" + count.Run), Value: value}
	}
	for _, receipt := range s.write(records) {
		if receipt.Err != nil {
			return fmt.Errorf("writing to %s: %w", topic, receipt.Err)
		}
	}
	s.writes.reported(counts)
	return nil
}

// WritesSince adds up the reports of all instances for each day from the given one on, oldest first. They have no Run.
// It skips the records that are no reports, and counts them.
func WritesSince(ctx context.Context, cluster *kafka.Cluster, group, events string, since time.Time) (_ []Writes, foreign int64, _ error) {
	topic, err := cluster.Describe(ctx, WritesTopic(events))
	if kafka.IsMissingTopic(err) {
		return nil, 0, nil
	} else if err != nil {
		return nil, 0, err
	}
	extents, err := wholeExtentsSince(ctx, cluster, group, topic, since)
	if err != nil {
		return nil, 0, err
	}
	runs := map[[2]string]Writes{}
	err = cluster.ScanRecords(ctx, group, extents, func(r *stream.Record) error {
		var w Writes
		if json.Unmarshal(r.Value, &w) != nil || w.Run == "" {
			foreign++
			return nil
		}
		// A report that was kept on disk can come after a later one.
		key := [2]string{w.Day, w.Run}
		runs[key] = runs[key].merge(w, func(a, b int64) int64 { return max(a, b) })
		return nil
	})
	if err != nil {
		return nil, 0, err
	}
	days := map[string]Writes{}
	for _, run := range runs {
		if len(run.Causes) == 0 && run.Failed > 0 {
			run.Causes = map[Cause]int64{CauseOutage: run.Failed}
		}
		if run.Day >= since.UTC().Format(time.DateOnly) {
			days[run.Day] = days[run.Day].merge(run, sum)
		}
	}
	return slices.SortedFunc(maps.Values(days), func(a, b Writes) int { return strings.Compare(a.Day, b.Day) }), foreign, nil
}

// wholeExtentsSince fails if an open transaction hides the latest reports, since the earlier ones alone could pass the check.
func wholeExtentsSince(ctx context.Context, cluster *kafka.Cluster, group string, topic kafka.Topic, since time.Time) ([]stream.Extent, error) {
	extents, err := cluster.Extents(ctx, topic)
	if err != nil {
		return nil, err
	}
	for _, extent := range extents {
		open, err := cluster.OpenTransaction(ctx, group, extent)
		if err != nil {
			return nil, err
		}
		if open != nil {
			return nil, fmt.Errorf("perekam's latest reports cannot be read: %s", open)
		}
	}
	return cluster.ExtentsSince(ctx, topic, since)
}
