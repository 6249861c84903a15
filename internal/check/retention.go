package check

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/serde/timespan"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const forEver = time.Duration(math.MaxInt64)

func (r *round) eventRetention(ctx context.Context, result *rekapv1.Check) error {
	return r.retention(ctx, r.Perekap.Events.Name, r.EventRetention, result)
}

func (r *round) summaryRetention(ctx context.Context, result *rekapv1.Check) error {
	return r.retention(ctx, r.Perekap.Summaries.Name, r.SummaryRetention, result)
}

func (r *round) topicSettings(ctx context.Context, name string) (map[string]string, error) {
	settings, err := r.Perekap.Engine.Kafka.TopicSettings(ctx, name)
	if kafka.IsMissingTopic(err) {
		return nil, fmt.Errorf("there is no topic %s; start the services, which create it, or check its name", name)
	}
	return settings, err
}

// bound is one of the settings that end a record's life.
type bound struct {
	keeps time.Duration
	// cause is empty for the topic's retention time itself.
	cause, advice string
}

func (r *round) retention(ctx context.Context, topic string, wanted time.Duration, result *rekapv1.Check) error {
	settings, err := r.topicSettings(ctx, topic)
	if err != nil {
		return err
	}
	retentionMs, err := strconv.ParseInt(settings["retention.ms"], 10, 64)
	if err != nil {
		return fmt.Errorf("the broker does not say what retention.ms %s has; give this user the right to describe its configuration", topic)
	}
	byTime := fmt.Sprintf("retention.ms=%d", wanted.Milliseconds())
	tightest := bound{keeps: forEver}
	tighten := func(b bound) {
		if b.keeps < tightest.keeps {
			tightest = b
		}
	}
	policy := settings["cleanup.policy"]
	deletes := policy == "" || strings.Contains(policy, "delete")
	if deletes {
		tighten(bound{keeps: fromMs(retentionMs), advice: byTime})
	}
	if strings.Contains(policy, "compact") && !r.mayBeCompacted(topic) {
		lagMs, _ := strconv.ParseInt(settings["min.compaction.lag.ms"], 10, 64) // the setting's default is zero
		tighten(bound{fromMs(lagMs), ": compaction keeps only each key's last record", "cleanup.policy=delete," + byTime})
	}
	if bytes, err := strconv.ParseInt(settings["retention.bytes"], 10, 64); err == nil && bytes >= 0 && deletes && tightest.keeps >= wanted {
		keeps, err := r.keptWithin(ctx, topic, bytes)
		if err != nil {
			return err
		}
		tighten(bound{keeps, fmt.Sprintf(" at its rate so far, by retention.bytes=%d", bytes), "retention.bytes=-1"})
		result.Warnings = append(result.Warnings, fmt.Sprintf("%s keeps at most %s a partition, so a higher rate shortens its retention", topic, humanize.IBytes(uint64(bytes))))
	}
	result.Value, result.Measured = new(tightest.keeps.Seconds()), timespan.Format(tightest.keeps)+tightest.cause
	if tightest.keeps == forEver {
		result.Value, result.Measured = nil, "for ever"
	}
	if decide(result, ""); tightest.keeps < wanted {
		decide(result, kafka.AlterCommand(topic, tightest.advice))
	}
	return nil
}

// mayBeCompacted is true of a declared job's output, which has a key for each row.
func (r *round) mayBeCompacted(topic string) bool {
	return r.Perekap.Job != nil && topic == r.Perekap.Job.OutTopic
}

func fromMs(ms int64) time.Duration {
	if ms < 0 || ms > forEver.Milliseconds() {
		return forEver
	}
	return time.Duration(ms) * time.Millisecond
}

// keptWithin estimates how long the busiest partition takes to fill a size limit. It
// relies on uncompressed records, and so errs on the short side, but never below what a partition holds.
func (r *round) keptWithin(ctx context.Context, name string, bytes int64) (time.Duration, error) {
	config := &r.Perekap.Engine
	topic, err := config.Kafka.Describe(ctx, name)
	if err != nil {
		return 0, err
	}
	extents, err := config.Kafka.StableExtents(ctx, topic)
	if err != nil {
		return 0, err
	}
	shortest := math.Inf(1)
	for _, extent := range extents {
		records, err := config.Kafka.FirstRecords(ctx, config.Group, extent)
		if err != nil {
			return 0, err
		} else if len(records) == 0 {
			continue
		}
		sampled := 0
		for i := range records {
			sampled += records[i].Size()
		}
		held := float64(extent.End-extent.Start) * float64(max(1, sampled)) / float64(len(records))
		span := time.Since(time.UnixMilli(records[0].TimeMs))
		shortest = min(shortest, max(span.Seconds(), max(span, time.Minute).Seconds()*float64(bytes)/held))
	}
	if math.IsInf(shortest, 1) {
		return 0, fmt.Errorf("%s has a size limit and no records yet, so how long it keeps them cannot be told; set retention.bytes=-1", name)
	}
	return fromMs(int64(min(shortest, forEver.Seconds()+1)) * 1000), nil
}
