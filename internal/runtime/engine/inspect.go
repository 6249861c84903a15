package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
)

// Inspector reads what a job has committed, straight from its journals. It claims
// and creates nothing, so it works beside the job's instances as well as without them.
type Inspector interface {
	// Checkpoint returns a task's last one, or the zero Checkpoint if it has none. It
	// reflects every output that could be read when the call began.
	Checkpoint(ctx context.Context, partition int32) (task.Checkpoint, error)
	// Sample returns a recent checkpoint of a task, or the zero Checkpoint. It waits for no commit that is under way.
	Sample(ctx context.Context, partition int32) (task.Checkpoint, error)
	// State passes on changes that build a task's state as of one such commit. No key occurs twice in a piece.
	State(ctx context.Context, partition int32, apply func(piece []state.Change) error) error
}

// Processed returns the stretches of the inputs that the tasks have stepped and that are still there, in the groups
// that are merged by time: one for each task or, with an ordered shuffle, one for the whole job.
func (t Topology) Processed(ctx context.Context, cluster *kafka.Cluster, checkpoints []task.Checkpoint) ([][]task.Source, error) {
	extents, err := t.extents(ctx, cluster)
	if err != nil {
		return nil, err
	}
	var processed [][]task.Source
	for number := range checkpoints {
		sources := t.sources(int32(number), extents[:len(t.origins())])
		for i, source := range sources {
			sources[i].End = task.Stepped(checkpoints, number, source).In(source.Extent)
		}
		processed = append(processed, sources)
	}
	if t.Owners == 0 {
		return processed, nil
	}
	all, winner := slices.Concat(processed...), t.shuffle().WinsTies
	slices.SortStableFunc(all, func(a, b task.Source) int { return cmp.Compare(uint(a.Input-winner), uint(b.Input-winner)) })
	return [][]task.Source{all}, nil
}

// Unprocessed returns what a job's tasks have yet to step of each partition that they read, by their checkpoints.
func Unprocessed(ctx context.Context, config *Config) ([]stream.Extent, error) {
	checkpoints, err := AllCheckpoints(ctx, config)
	if err != nil {
		return nil, err
	}
	return UnprocessedBy(ctx, config, checkpoints)
}

// UnprocessedBy is Unprocessed for checkpoints that are at hand.
func UnprocessedBy(ctx context.Context, config *Config, checkpoints []task.Checkpoint) (waiting []stream.Extent, _ error) {
	for number, checkpoint := range checkpoints {
		places := checkpoint.Places
		if checkpoint.Shuffle != nil {
			places = places[:len(places)-1]
		}
		for _, place := range places {
			topic, err := config.Kafka.Describe(ctx, place.Topic)
			if err != nil {
				return nil, err
			}
			extent, err := config.Kafka.Extent(ctx, topic, place.Partition)
			if err != nil {
				return nil, err
			}
			extent.Start = task.Stepped(checkpoints, number, task.Source{Input: place.Input, Extent: extent}).In(extent)
			waiting = append(waiting, extent)
		}
	}
	return waiting, nil
}

// AllCheckpoints reads those of a job whose number of tasks is not known.
func AllCheckpoints(ctx context.Context, config *Config) ([]task.Checkpoint, error) {
	checkpoints, err := committedCheckpoints(ctx, config.Journals.Inspect(config).Checkpoint)
	if err == nil && checkpoints == nil {
		return nil, fmt.Errorf("job %s has no state; start it, or check its name", config.Group)
	}
	return checkpoints, err
}

// committedCheckpoints ends before the first task that has none.
func committedCheckpoints(ctx context.Context, read func(context.Context, int32) (task.Checkpoint, error)) (checkpoints []task.Checkpoint, _ error) {
	for {
		checkpoint, err := read(ctx, int32(len(checkpoints)))
		if err != nil || checkpoint.Logic == nil {
			return checkpoints, err
		}
		checkpoints = append(checkpoints, checkpoint)
	}
}

// Checkpoints reads those of a job's tasks.
func Checkpoints(ctx context.Context, inspector Inspector, tasks int32) ([]task.Checkpoint, error) {
	checkpoints := make([]task.Checkpoint, tasks)
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(8)
	for partition := range tasks {
		reads.Go(func() (err error) {
			checkpoints[partition], err = inspector.Checkpoint(ctx, partition)
			return err
		})
	}
	return checkpoints, reads.Wait()
}

// FirstCommitted returns the first checkpoint of a task that has committed, or nil.
func FirstCommitted(checkpoints []task.Checkpoint) *task.Checkpoint {
	if i := slices.IndexFunc(checkpoints, func(c task.Checkpoint) bool { return c.Logic != nil }); i >= 0 {
		return &checkpoints[i]
	}
	return nil
}

// ChangelogTopic names a group's changelog.
func ChangelogTopic(group string) string { return group + "-rekap-changelog" }

// Groups implements Journals.
func (Changelog) Groups(ctx context.Context, cluster *kafka.Cluster) (groups []string, _ error) {
	topics, err := cluster.TopicNames(ctx)
	for _, topic := range topics {
		if group, isChangelog := strings.CutSuffix(topic, ChangelogTopic("")); isChangelog {
			groups = append(groups, group)
		}
	}
	return groups, err
}

// Inspect implements Journals.
func (Changelog) Inspect(config *Config) Inspector { return changelogInspector{config} }

type changelogInspector struct{ *Config }

// extent reaches to the high watermark, as a commit's markers may still be on their way.
func (c changelogInspector) extent(ctx context.Context, partition int32) (stream.Extent, error) {
	topic, err := c.Kafka.Describe(ctx, ChangelogTopic(c.Group))
	if kafka.IsMissingTopic(err) || err == nil && partition >= topic.Partitions {
		return stream.Extent{}, nil
	} else if err != nil {
		return stream.Extent{}, err
	}
	return c.Kafka.Extent(ctx, topic, partition)
}

func (c changelogInspector) Checkpoint(ctx context.Context, partition int32) (task.Checkpoint, error) {
	whole, err := c.extent(ctx, partition)
	if err != nil {
		return task.Checkpoint{}, err
	}
	return c.lastCheckpoint(ctx, whole)
}

func (c changelogInspector) Sample(ctx context.Context, partition int32) (task.Checkpoint, error) {
	stable, err := c.extent(ctx, partition)
	if err == nil && stable.End > 0 {
		stable, err = c.Kafka.StablePart(ctx, stable)
	}
	if err != nil {
		return task.Checkpoint{}, err
	}
	return c.lastCheckpoint(ctx, stable)
}

// lastCheckpoint looks back from the end, where only markers and aborted commits can follow the last checkpoint.
func (c changelogInspector) lastCheckpoint(ctx context.Context, whole stream.Extent) (_ task.Checkpoint, err error) {
	var last []byte
	for stretch, length := whole, int64(64); err == nil && last == nil && stretch.End > whole.Start; length *= 16 {
		stretch.Start = max(whole.Start, stretch.End-length)
		err = c.Kafka.Scan(ctx, c.Group, stretch, func(batch stream.Batch) error {
			for _, r := range batch.Records {
				if isCheckpoint(r) {
					last = r.Value
				}
			}
			return nil
		})
		stretch.End = stretch.Start
	}
	if err != nil {
		return task.Checkpoint{}, err
	}
	return task.DecodeCheckpoint(last)
}

func isCheckpoint(r stream.Record) bool { return string(r.Key) == task.CheckpointKey }

// State follows the end for a few rounds, as compaction may meanwhile have dropped a
// value in favour of a later one. The end can lie within a commit, so a last round finishes that.
func (c changelogInspector) State(ctx context.Context, partition int32, apply func([]state.Change) error) error {
	const fullRounds = 3
	var next int64
	errWhole, whole := errors.New("the commit is whole"), true
	for round := 0; round < fullRounds || round == fullRounds && !whole; round++ {
		extent, err := c.extent(ctx, partition)
		if err != nil {
			return err
		}
		extent.Start, next = max(extent.Start, next), extent.End
		err = c.Kafka.Scan(ctx, c.Group, extent, func(batch stream.Batch) error {
			records, outcome := batch.Records, error(nil)
			if i := slices.IndexFunc(records, isCheckpoint); round == fullRounds && i >= 0 {
				records, outcome = records[:i+1], errWhole
			}
			if len(records) == 0 {
				return nil
			}
			whole = isCheckpoint(records[len(records)-1])
			return cmp.Or(apply(task.LastChanges(records)), outcome)
		})
		if err != nil && !errors.Is(err, errWhole) {
			return err
		}
	}
	if !whole {
		return fmt.Errorf("partition %d of %s does not end with a checkpoint; check that nothing else writes to it", partition, ChangelogTopic(c.Group))
	}
	return nil
}
