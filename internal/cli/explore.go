package cli

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/rekap/rekap/internal/app"
	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/internal/settings"
	"github.com/rekap/rekap/internal/settings/summary"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// exploreFlags are those of the commands that read a topic's last records.
type exploreFlags struct {
	Last   int64       `default:"1000" help:"How many records to read from the end of each partition."`
	Output formatFlag  `embed:""`
	Broker brokerFlags `embed:""`
}

func (f *exploreFlags) Validate() error {
	return settings.Require(f.Last >= 1 && f.Last <= 1_000_000, "--last must be from 1 to 1000000")
}

func (f *exploreFlags) explorer() *app.Explorer {
	return &app.Explorer{Stores: f.Broker.settings(), Last: f.Last}
}

type sampleCommand struct {
	Topic string       `arg:"" help:"The topic."`
	Flags exploreFlags `embed:""`
}

func (*sampleCommand) Help() string {
	return `Each field is printed as a job's file would name it. Example:

    rekap sample orders --kafka kafka:9092`
}

func (cmd *sampleCommand) Run(ctx context.Context, c *console) error {
	topic := string(cmd.Flags.Broker.Environment.Prefix) + cmd.Topic
	if err := checkKafkaName("the topic", topic); err != nil {
		return err
	}
	survey, err := cmd.Flags.explorer().Sample(ctx, historyFileFlag{}.options(c), topic)
	if err != nil {
		return err
	}
	var rows [][]string
	for _, field := range survey.Fields {
		rows = append(rows, []string{field.Path, cmp.Or(strings.Join(field.Types, ", "), "null"), strconv.Itoa(field.Present), field.Example})
	}
	err = newRowWriter(c.out, cmd.Flags.Output.Format, column{name: "field"}, column{name: "type"}, column{name: "records", numeric: true}, column{name: "example"}).write(rows)
	c.say("read %s of %s", countOf(int64(survey.Records), "record"), topic)
	if survey.Tombstones > 0 {
		c.say("%s, which a summary counts as filtered", countOf(int64(survey.Tombstones), "tombstone"))
	}
	if survey.Unreadable > 0 {
		c.say("warning: a summary would set %d aside; in one, the value %v", survey.Unreadable, survey.Fault)
	}
	if survey.Overflow {
		c.say("warning: they have more fields than these")
	}
	return err
}

type tryCommand struct {
	File  string       `arg:"" help:"The summary's YAML file."`
	Flags exploreFlags `embed:""`
}

func (*tryCommand) Help() string {
	return `It prints the rows that the job would make of those records alone, and what it would set aside. Example:

    rekap try examples/sales/hourly.yaml --kafka kafka:9092`
}

func (cmd *tryCommand) Run(ctx context.Context, c *console) error {
	job, err := summary.File{Path: cmd.File, Prefix: string(cmd.Flags.Broker.Environment.Prefix)}.Read()
	if err != nil {
		return err
	}
	trial, err := cmd.Flags.explorer().Try(ctx, historyFileFlag{}.options(c), job)
	if err != nil {
		return err
	}
	rows := make([]*rekapv1.Row, len(trial.Rows))
	for i := range rows {
		rows[i] = api.RowMessage(job, &trial.Rows[i])
	}
	err = newJobWriter(c.out, cmd.Flags.Output.Format, api.FieldMessages(job)).writeRows(rows)
	for _, fault := range trial.SetAside {
		c.say("%s partition %d offset %d would be set aside as %s: %s", job.In.Topic, fault.Partition, fault.Offset, fault.Reason, fault.Detail)
	}
	c.say("books of %s: %s", job.Name, newBooks(trial.Books, true))
	for _, finding := range trial.Findings {
		c.say("warning: %s", finding)
	}
	return err
}
