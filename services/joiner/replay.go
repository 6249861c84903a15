package joiner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/engine"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/replay"
	"github.com/rekap/rekap/internal/stream"
	"github.com/rekap/rekap/services/joiner/internal/join"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// ReplayConfig says which join to recompute.
type ReplayConfig struct {
	File string
	// Engine lacks the group and the store, and needs no Stores.
	Engine   engine.Config
	Journals engine.Journals
	// Apply appends the missed pairs to the output topic.
	Apply    bool
	Progress replay.Progress
	// Report is given the missed pairs, some at a time, oldest first. With Apply, they have been appended.
	Report func([]stream.Record) error
}

// ReplayResult counts pairs.
type ReplayResult struct {
	OutTopic string
	// Pairs is what the file gives for the records that the joiner has read. Missed is how many of them the topic lacks.
	Pairs, Missed int64
	// NotCheckable are those that it lacks, but may have lost to retention.
	NotCheckable int64
}

type replayer struct {
	ReplayConfig
	*runner
	scratch *replay.Scratch
	pairs   *pairing
	result  ReplayResult
}

// Replay joins the inputs again, by the file as it is now, up to where the joiner stands, and
// finds the pairs that the output topic lacks. The joiner may be running: it never returns to those records.
func Replay(ctx context.Context, config ReplayConfig) (result ReplayResult, err error) {
	j, err := spec.ReadFile(config.File)
	if err != nil {
		return result, err
	}
	if j.Kind != spec.StreamStream || j.Type != spec.InnerJoin {
		return result, fmt.Errorf("%s: only an inner stream-stream join can be mended by appending, and this is a %s %s join; "+
			"to compute it again, give it a new name and output topic", config.File, j.Type, j.Kind)
	}
	j.Idle, j.UnmatchedTopic = 0, ""
	r := &replayer{ReplayConfig: config, runner: newRunner(j, Config{Engine: config.Engine}), result: ReplayResult{OutTopic: j.OutTopic}}
	var out kafka.Topic
	for _, name := range []string{j.Inputs[spec.Left].Topic, j.Inputs[spec.Right].Topic, kafka.SetAsideTopic(j.Name, 0).Name, j.OutTopic} {
		if out, err = config.Engine.Kafka.Describe(ctx, name); kafka.IsMissingTopic(err) {
			return result, fmt.Errorf("there is no topic %s; run the joiner with %s first", name, config.File)
		} else if err != nil {
			return result, err
		}
	}
	if r.scratch, err = replay.NewScratch(ctx); err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, r.scratch.Close()) }()
	r.pairs = &pairing{all: r.scratch.Table("pairs"), missed: r.scratch.Table("missed")}
	if !config.Apply {
		err = r.mend(ctx, out, nil)
		return r.result, err
	}
	producer, err := config.Engine.Kafka.NewProducer(ctx, "replay", time.Minute, j.OutTopic)
	if err != nil {
		return result, err
	}
	defer producer.Close()
	err = engine.Alone(ctx, config.Engine.Kafka, j.Name+"-rekap-replay", out, 0, func(ctx context.Context, _ kafka.Assignment) error {
		return r.mend(ctx, out, producer)
	})
	if errors.Is(err, engine.ErrGroupBusy) {
		err = fmt.Errorf("another replay is mending join %s, or crashed a moment ago; run this again when it has ended", j.Name)
	}
	return r.result, err
}

// mend appends only if it is given a producer. What it has appended is not missed the next time, so it needs no transaction.
func (r *replayer) mend(ctx context.Context, out kafka.Topic, producer *kafka.Producer) error {
	if err := r.rejoin(ctx); err != nil {
		return err
	}
	lostUpToMs, err := r.readOutput(ctx, out)
	if err != nil {
		return err
	}
	if r.result.NotCheckable, err = r.pairs.match(ctx, lostUpToMs); err != nil {
		return err
	}
	return r.pairs.eachMissed(ctx, out.Name, func(missed []stream.Record) error {
		if producer != nil {
			if err := producer.Write(missed); err != nil {
				return err
			}
		}
		r.result.Missed += int64(len(missed))
		return r.Report(missed)
	})
}

func (r *replayer) rejoin(ctx context.Context) error {
	config := &r.config.Engine
	job, err := r.prepare(ctx)
	if err != nil {
		return err
	}
	checkpoints, err := engine.Checkpoints(ctx, r.Journals.Inspect(config), job.Tasks())
	if err != nil {
		return err
	}
	started := engine.FirstCommitted(checkpoints)
	if started == nil {
		return fmt.Errorf("join %s has no state; run the joiner first, or check the file's name (and --data, if the broker is embedded)", r.Name)
	}
	if err := cmp.Or(started.CheckFormat(join.Format()), job.NewLogic(0).Resume(started.Logic)); err != nil {
		return err
	}
	tasks, err := job.Processed(ctx, config.Kafka, checkpoints)
	if err != nil {
		return err
	}
	var done, total int64
	for _, sources := range tasks {
		total += replay.Offsets(sources)
	}
	for number, sources := range tasks {
		err := replay.Run[join.Entry]{
			Kafka: config.Kafka, Group: r.Name, Sources: sources, Logic: job.NewLogic(int32(number)),
			State: r.scratch.Table("task " + strconv.Itoa(number)), CacheBytes: config.CacheBytes,
			Outputs: func(outputs []stream.Record) error {
				outputs = slices.DeleteFunc(outputs, func(o stream.Record) bool { return o.Topic != r.OutTopic })
				r.result.Pairs += int64(len(outputs))
				return r.pairs.add(ctx, recomputed, outputs)
			},
			Advanced: func(offsets int64) {
				done += offsets
				r.Progress("joining the inputs", done, total)
			},
		}.Do(ctx)
		if err != nil {
			return err
		}
	}
	return nil
}

// readOutput returns a time up to which results may have been deleted from the topic.
func (r *replayer) readOutput(ctx context.Context, out kafka.Topic) (lostUpToMs int64, err error) {
	cluster := r.config.Engine.Kafka
	settings, err := cluster.TopicSettings(ctx, out.Name)
	if err != nil {
		return 0, err
	} else if strings.Contains(settings["cleanup.policy"], "compact") {
		return 0, fmt.Errorf("%s is compacted, so a missed pair cannot be told from one that was replaced", out.Name)
	}
	extents, err := cluster.Extents(ctx, out)
	if err != nil {
		return 0, err
	}
	lostUpToMs, read := math.MinInt64, int64(0)
	for _, extent := range extents {
		firstMs := int64(-1)
		err := cluster.Scan(ctx, r.Name, extent, func(batch stream.Batch) error {
			if firstMs < 0 && len(batch.Records) > 0 {
				firstMs = batch.Records[0].TimeMs
			}
			read += int64(len(batch.Records))
			r.Progress("reading "+out.Name, read, 0)
			return r.pairs.add(ctx, written, batch.Records)
		})
		if err != nil {
			return 0, err
		}
		if extent.Start > 0 {
			lostUpToMs = max(lostUpToMs, r.deletedUpTo(firstMs, settings))
		}
	}
	return lostUpToMs, nil
}

// deletedUpTo judges by a trimmed partition's first record, if it has one. Results are in order of time to within what the join keeps.
func (r *replayer) deletedUpTo(firstMs int64, settings map[string]string) int64 {
	nowMs := time.Now().UnixMilli()
	if firstMs < 0 {
		return nowMs + stream.MaxClockLeadMs
	}
	upToMs := firstMs + r.Retention().Milliseconds()
	if retentionMs, err := strconv.ParseInt(settings["retention.ms"], 10, 64); err == nil && retentionMs >= 0 {
		upToMs = max(upToMs, nowMs-retentionMs)
	}
	return upToMs
}
