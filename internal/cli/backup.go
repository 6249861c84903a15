package cli

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/app"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/settings"
)

// historyFileFlag is for the commands that find the history themselves.
type historyFileFlag struct {
	Connector []string `placeholder:"FILE" sep:"none" group:"Stores and names" help:"The sink's connector file, if that says where the history is."`
}

func (f historyFileFlag) options(c *console) *app.Options {
	return (&serverFlags{LogLevel: "warn", Connector: f.Connector, StopTimeout: duration{9 * time.Second}}).options(c)
}

type backupCommand struct {
	File    string          `arg:"" help:"The file to write. An earlier backup there is replaced once the new one is whole."`
	Join    []string        `placeholder:"FILE" help:"A join to save too, as its YAML file; may be repeated."`
	Summary []string        `placeholder:"FILE" help:"A summary to save too, as its YAML file; may be repeated."`
	Folder  folderFlag      `embed:""`
	Stores  inspectFlags    `embed:"" group:"Stores and names"`
	History historyFileFlag `embed:""`
}

func (cmd *backupCommand) Help() string {
	return `rekap may be running. Examples:

    rekap backup pilot.backup --data rekap-data
    rekap backup nightly.backup --kafka kafka:9092 --db postgres://rekap@db --join orders.yaml`
}

func (cmd *backupCommand) Run(ctx context.Context, c *console) error {
	stores, err := cmd.Stores.settings(summaryFlags{Summary: cmd.Summary}, cmd.Join, cmd.Folder)
	if err := errors.Join(err, stores.Jobs.WrongFiles()); err != nil { // a backup that lacks a job must not pass for whole
		return err
	}
	prefix := cmd.Stores.Broker.Environment.Prefix
	backup := &app.Backup{Stores: stores, Path: cmd.File, Prefix: string(prefix), Progress: newStepProgress(c, true)}
	saved, err := backup.Run(ctx, cmd.History.options(c))
	if err != nil {
		return err
	}
	for _, job := range saved.Summaries {
		c.say("saved %s: %s counted, and %s", cmp.Or(job.Name, "the summaries"), countOf(job.Events, "event"), countOf(job.Rows, "row"))
	}
	for _, join := range saved.Joins {
		c.say("saved the join %s", join.Name)
		if join.Unprocessed > 0 {
			c.say("warning: it had yet to process %s of its inputs, which the backup lacks", countOf(join.Unprocessed, "offset"))
		}
	}
	if count := len(saved.LeftOut); count > 0 {
		c.say("warning: the stores have %s that the backup lacks, such as %s; name their files with --summary or --join",
			countOf(int64(count), "other job"), strings.Join(saved.LeftOut[:min(count, 5)], ", "))
	}
	c.say("a backup holds no raw readings that are counted, no spool and no connectors")
	return nil
}

type restoreCommand struct {
	File string `arg:"" help:"A file that rekap backup wrote."`

	Partitions          int32    `placeholder:"N" help:"Partitions of the events topic, and of the jobs' inputs (default: as many as they had)."`
	EventsRetention     duration `default:"7d" help:"Retention of those topics; 0 is for ever."`
	SummariesPartitions int32    `default:"1" help:"Partitions of the summary topic."`
	SummariesRetention  duration `default:"30d" help:"Retention of the summary topic."`
	Replication         int      `placeholder:"N" help:"Replication of new topics (default: 3, or what a smaller cluster allows)."`

	Stores  inspectFlags    `embed:"" group:"Stores and names"`
	History historyFileFlag `embed:""`
	Runtime runtimeFlags    `embed:"" group:"State"`
}

func (cmd *restoreCommand) Help() string {
	return `The stores must be empty, and their services stopped. Examples:

    rekap restore pilot.backup --kafka kafka:9092 --db postgres://rekap@db --partitions 12
    rekap restore nightly.backup --data new-folder`
}

func (cmd *restoreCommand) Validate() error {
	return settings.Require(cmd.Partitions >= 0 && cmd.SummariesPartitions >= 1 && cmd.Replication >= 0, "a topic needs at least 1 partition and 1 replica")
}

func (cmd *restoreCommand) Run(ctx context.Context, c *console) error {
	stores, err := cmd.Stores.settings(summaryFlags{}, nil, folderFlag{})
	if err != nil {
		return err
	}
	restore := &app.Restore{
		Stores: stores, State: cmd.Runtime.settings(), Path: cmd.File, Prefix: string(cmd.Stores.Broker.Environment.Prefix), Progress: newStepProgress(c, true),
		Pipeline: app.Pipeline{
			Kafka:     kafka.Config{Replication: cmd.Replication},
			Events:    kafka.TopicSpec{Name: stores.EventsTopic, Partitions: cmd.Partitions, Retention: cmd.EventsRetention.Duration},
			Summaries: kafka.TopicSpec{Name: stores.SummariesTopic, Partitions: cmd.SummariesPartitions, Retention: cmd.SummariesRetention.Duration},
		},
		Report: func(job string, partitions int32) {
			c.say("restored %s on %s", job, countOf(int64(partitions), "partition"))
		},
	}
	madeAt, err := restore.Run(ctx, cmd.History.options(c))
	if err == nil {
		c.say("start the services with the rules that they had, and send again what came after %s; an event with an id that was counted is a duplicate", madeAt.Format(time.RFC3339))
	}
	return err
}
