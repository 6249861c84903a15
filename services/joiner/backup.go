package joiner

import (
	"context"
	"fmt"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/backup"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/replay"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/joiner/internal/join"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

const setAsideSection = "set-aside"

// Backup saves a join with its file, whether or not it runs. It returns how many offsets of its inputs it had yet to process, which are not saved.
func Backup(ctx context.Context, w *backup.Writer, file File, runtime engine.Config, progress replay.Progress) (unprocessed int64, err error) {
	text, j, err := file.ReadText()
	if err != nil {
		return 0, err
	}
	r := newRunner(j, Config{Engine: runtime})
	config := &r.config.Engine
	before, err := engine.AllCheckpoints(ctx, config)
	if err != nil {
		return 0, err
	}
	job, tasks := w.AddJob(j.Name, join.Format()), int32(len(before))
	job.Definition = text
	checkpoints, err := w.State(ctx, job, backup.Source{
		Engine: config, Tasks: tasks, Owners: tasks, Progress: progress,
		Resume: func(partition int32, saved []byte) (stream.Portable, error) {
			logic := join.New(&join.Settings{Join: j, Partitions: tasks})
			return join.Portable{Logic: logic, Partition: partition}, logic.Resume(saved)
		},
	})
	if err != nil {
		return 0, err
	}
	waiting, err := engine.UnprocessedBy(ctx, config, checkpoints)
	if err != nil {
		return 0, err
	}
	for _, extent := range waiting {
		unprocessed += extent.End - extent.Start
	}
	return unprocessed, w.Topic(ctx, job.Section(setAsideSection), config, r.setAside.Spec.Name)
}

// Restorer fills empty stores with a join of a backup.
type Restorer struct {
	runner *runner
	target backup.Target
	backup *backup.Reader
	job    *backup.Job
}

// NewRestorer takes the target without its group and store, the prefix of its environment, and how missing topics are created.
func NewRestorer(from *backup.Reader, job *backup.Job, target backup.Target, prefix string, topics kafka.TopicSpec) (*Restorer, error) {
	j, err := File{Path: "the file of job " + job.Group + " in the backup", Prefix: prefix}.Parse(job.Definition)
	if err != nil {
		return nil, err
	}
	r := newRunner(j, Config{Engine: target.Engine, Topics: topics})
	target.Engine = r.config.Engine
	return &Restorer{runner: r, target: target, backup: from, job: job}, nil
}

// Name is the join's, under the target's prefix.
func (r *Restorer) Name() string { return r.runner.Name }

// Check changes nothing. The inputs must be empty: the state cannot tell which of their records it has seen.
func (r *Restorer) Check(ctx context.Context) error {
	partitions := r.runner.config.Topics.Partitions
	for _, name := range []string{r.runner.OutTopic, r.runner.Inputs[spec.Right].Topic, r.runner.Inputs[spec.Left].Topic} {
		topic, err := backup.CheckEmpty(ctx, r.target.Engine.Kafka, name)
		if err != nil {
			return fmt.Errorf("join %s: %w", r.Name(), err)
		}
		if topic.Partitions > 0 && name != r.runner.OutTopic {
			partitions = topic.Partitions
		}
	}
	if was := len(r.job.Saved); r.job.Misplaced && int(partitions) != was {
		return fmt.Errorf("the producers of join %s do not place keys as Java's does, so its state fits only %d partitions; "+
			"create its inputs with that many, and run this again", r.Name(), was)
	}
	return r.target.Check(ctx, r.job, join.Format())
}

// Restore returns how many partitions the job has.
func (r *Restorer) Restore(ctx context.Context) (partitions int32, err error) {
	job, err := r.runner.prepare(ctx)
	if err != nil {
		return 0, err
	}
	job.Migrate, job.NewLogic = nil, func(partition int32) stream.Logic[join.Entry] {
		return join.Portable{Logic: join.New(r.runner.settings.Load()), Partition: partition}
	}
	return job.Tasks(), backup.Restore(ctx, r.backup, r.job, r.target, job, func(ctx context.Context) error {
		return r.backup.Produce(ctx, r.job.Section(setAsideSection), r.target.Engine.Kafka, r.runner.setAside.Spec.Name, nil)
	})
}
