package joiner

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/replay"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
	"github.com/rekap/rekap/services/joiner/internal/join"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// ReplayConfig says which join to recompute.
type ReplayConfig struct {
	File File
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
	// Refused are those that it lacks and cannot take.
	Refused int64
	// Warnings tell what the replay could not see or repair.
	Warnings []string
}

type replayer struct {
	ReplayConfig
	*runner
	scratch *replay.Scratch
	pairs   *pairing
	result  ReplayResult
	// committed is how many results the joiner has written.
	committed int64
}

// Replay joins the inputs again, by the file as it is now, up to where the joiner stands, and
// finds the pairs that the output topic lacks. The joiner may be running: it never returns to those records.
func Replay(ctx context.Context, config ReplayConfig) (result ReplayResult, err error) {
	j, err := config.File.Read()
	if err != nil {
		return result, err
	}
	if j.Kind != spec.StreamStream || j.Type != spec.InnerJoin {
		return result, fmt.Errorf("%s: only an inner stream-stream join can be mended by appending, and this is a %s %s join; "+
			"to compute it again, give it a new name and output topic", config.File, j.Type, j.Kind)
	}
	j.Idle, j.UnmatchedTopic, config.Engine.Journals = 0, "", config.Journals
	r := &replayer{ReplayConfig: config, runner: newRunner(j, Config{Engine: config.Engine}), result: ReplayResult{OutTopic: j.OutTopic}}
	if err := replay.CheckOwner(ctx, config.Engine.Kafka.Ownership(j.Name, j.OutTopic), j.Name, j.OutTopic); err != nil {
		return result, err
	}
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
	r.pairs = &pairing{
		piped: r.scratch.Table("piped"), asJSON: r.scratch.Table("json"), missed: r.scratch.Table("missed"),
		schemas: config.Engine.Kafka.Schemas(), keyInValue: j.Inputs[spec.Left].KeyField != "" || j.Inputs[spec.Right].KeyField != "",
	}
	find := func(ctx context.Context, write func([]stream.Record) error) error {
		return r.findMissed(ctx, out, write)
	}
	if !config.Apply {
		err = find(ctx, func([]stream.Record) error { return nil })
		return r.result, err
	}
	// What it has appended is not missed the next time, so it needs no transaction.
	err = replay.Repair[join.Entry]{Engine: &r.config.Engine, Job: engine.Job[join.Entry]{Topology: engine.Topology{Results: out}}, Find: find}.Do(ctx)
	if errors.Is(err, replay.ErrBusy) {
		err = fmt.Errorf("another replay is mending join %s, or crashed a moment ago; run this again when it has ended", j.Name)
	}
	return r.result, err
}

func (r *replayer) findMissed(ctx context.Context, out kafka.Topic, write func([]stream.Record) error) (err error) {
	defer stream.Recover(&err)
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
	return r.pairs.eachMissed(ctx, out.Name, func(pairs []stream.Record) error {
		missed := r.format(pairs)
		if err := write(missed); err != nil {
			return err
		}
		r.result.Missed += int64(len(missed))
		return r.Report(missed)
	})
}

// format turns packed pairs into results, and leaves out those that the topic cannot take.
func (r *replayer) format(pairs []stream.Record) (results []stream.Record) {
	for _, pair := range pairs {
		result, refusal := r.settings.Load().Result(pair.Key, join.UnpackPair(pair.Value), true) // a missed pair comes after its time
		if refusal.Reason != "" {
			r.result.Refused++
			if r.result.Refused == 1 {
				r.result.Warnings = append(r.result.Warnings, fmt.Sprintf("a pair with the key %.60q cannot be written: %s", pair.Key, refusal.Detail))
			}
			continue
		}
		result.TimeMs, result.Headers = pair.TimeMs, append(result.Headers, stream.Mark(stream.HeaderReplay))
		results = append(results, result)
	}
	return results
}

// processed returns what each task has read and its inputs still hold.
func (r *replayer) processed(ctx context.Context, job engine.Job[join.Entry]) ([][]task.Source, error) {
	config := &r.config.Engine
	checkpoints, err := engine.Checkpoints(ctx, r.Journals.Inspect(config), job.Tasks())
	if err != nil {
		return nil, err
	}
	started := engine.FirstCommitted(checkpoints)
	if started == nil {
		return nil, fmt.Errorf("join %s has no state; run the joiner first, or check the file's name (and --data, if the broker is embedded)", r.Name)
	}
	if err := started.CheckFormat(join.Format()); err != nil {
		return nil, err
	}
	for _, place := range started.Places {
		if place.Input < len(r.Inputs) && place.Topic != r.Inputs[place.Input].Topic {
			return nil, task.OtherInputError(place.Topic, r.Inputs[place.Input].Topic)
		}
	}
	if started.Results != "" && started.Results != r.OutTopic {
		return nil, fmt.Errorf("join %s writes its results to %s, not %s; name that topic in the file", r.Name, started.Results, r.OutTopic)
	}
	for _, checkpoint := range checkpoints {
		ledger, err := r.settings.Load().ReadLedger(checkpoint.Logic)
		if err != nil {
			return nil, err
		}
		r.committed += ledger.Results
	}
	return job.Processed(ctx, config.Kafka, checkpoints)
}

func (r *replayer) rejoin(ctx context.Context) error {
	config := &r.config.Engine
	job, err := r.prepare(ctx)
	if err != nil {
		return err
	}
	tasks, err := r.processed(ctx, job)
	if err != nil {
		return err
	}
	settings := *r.settings.Load()
	settings.RawPairs, settings.Owners = true, 0
	var done, total int64
	for _, sources := range tasks {
		total += replay.Offsets(sources)
		for _, source := range sources {
			warning := source.Topic + " no longer holds its first records, so their pairs cannot be checked"
			if source.Start > 0 && !slices.Contains(r.result.Warnings, warning) {
				r.result.Warnings = append(r.result.Warnings, warning)
			}
		}
	}
	for number, sources := range tasks {
		err := replay.Run[join.Entry]{
			Kafka: config.Kafka, Group: r.Name, Sources: sources, Logic: join.New(&settings),
			State: r.scratch.Table("task " + strconv.Itoa(number)), CacheBytes: config.CacheBytes,
			Outputs: func(outputs []stream.Record) error {
				outputs = slices.DeleteFunc(outputs, func(o stream.Record) bool { return o.Topic != r.OutTopic })
				r.result.Pairs += int64(len(outputs))
				return r.pairs.addRecomputed(ctx, outputs)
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
	var read, appended, offsets int64
	lostUpToMs = math.MinInt64
	for _, extent := range extents {
		firstMs := int64(-1)
		err := cluster.Scan(ctx, r.Name, extent, func(batch stream.Batch) error {
			for _, record := range batch.Records {
				// What a replay has appended is out of the order of time.
				if _, replayed := record.Header(stream.HeaderReplay); replayed {
					appended++
				} else if firstMs < 0 {
					firstMs = record.TimeMs
				}
			}
			read += int64(len(batch.Records))
			r.Progress("reading "+out.Name, read, 0)
			return r.pairs.addWritten(ctx, batch.Records)
		})
		if err != nil {
			return 0, err
		}
		offsets += extent.End
		if extent.Start > 0 {
			lostUpToMs = max(lostUpToMs, r.deletedUpTo(firstMs, settings))
		}
	}
	// A topic with fewer offsets than results is a new one, which a replay may fill.
	if lostUpToMs == math.MinInt64 && read-appended < r.committed && offsets-appended >= r.committed {
		return 0, fmt.Errorf("%s holds %d of the %d results that the join has written, so it was once compacted, "+
			"and a missed pair cannot be told from one that was replaced; to compute the join again, give it a new name and output topic",
			out.Name, read-appended, r.committed)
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
