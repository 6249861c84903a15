package cli

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/alecthomas/kong"

	"github.com/rekap/rekap/internal/app"
)

type upCommand struct {
	Files       []string   `arg:"" optional:"" name:"file" help:"Files to import; - is standard input."`
	Once        bool       `help:"Exit once every job has caught up, after printing the summaries."`
	Data        string     `default:"rekap-data" help:"Folder for the stores that are not given."`
	Kafka       string     `placeholder:"HOST:PORT,…" help:"Kafka brokers (default: an embedded one)."`
	KafkaListen string     `placeholder:"127.0.0.1:9092" help:"Address of the embedded broker (default: that one, or any port if it is taken; with credentials, closed to other programs)."`
	Output      formatFlag `embed:""`

	Jobs   summaryFlags `embed:""`
	Folder folderFlag   `embed:""`

	Rows     rowFlags      `embed:"" group:"Reading files"`
	Reading  readingFlags  `embed:"" group:"Reading files"`
	Server   serverFlags   `embed:"" group:"Serving"`
	Pipeline pipelineFlags `embed:"" group:"Topics and events"`
	Runtime  runtimeFlags  `embed:"" group:"State"`
	Perekam  perekamFlags  `embed:"" group:"perekam"`
	Perekap  perekapFlags  `embed:"" group:"perekap"`
	Sink     sinkFlags     `embed:"" group:"sink"`
	Joiner   joinerFlags   `embed:"" group:"joiner"`
	Limits   limitFlags    `embed:"" group:"Limits of the checks on the page"`
}

func (cmd *upCommand) Help() string {
	return `Examples:

    rekap up --summary examples/sales/hourly.yaml examples/sales/orders.csv
    rekap up --jobs examples/shop examples/shop/*.csv
    rekap up examples/readings.jsonl
    rekap up logger.csv --tz Asia/Jakarta --device fridge --once --format csv
    rekap up --kafka kafka:9092 --redis redis://redis --db postgres://rekap@db`
}

func (cmd *upCommand) Run(ctx context.Context, c *console, parsed *kong.Context) error {
	for _, path := range cmd.Files {
		if _, err := os.Stat(path); err != nil && path != "-" {
			return fmt.Errorf("%s: %w; check the path", path, errors.Unwrap(err))
		}
	}
	if cmd.Once && cmd.Server.LogLevel == "info" {
		cmd.Server.LogLevel = "warn"
	}
	jobs, err := cmd.Pipeline.jobs(cmd.Jobs, cmd.Joiner.Join, cmd.Folder, cmd.Perekap.Names.Group)
	if err != nil {
		return err
	}
	if jobs.WithoutSensors && len(jobs.Summaries)+len(jobs.Joins)+len(jobs.Connectors) == 0 {
		return jobs.WrongFiles()
	}
	work := &upWork{upCommand: cmd, console: c, jobs: jobs}
	if err := work.assignFiles(); err != nil {
		return err
	}
	if err := errors.Join(work.readings.Check(ctx), work.rows.Check(ctx)); err != nil {
		return c.explainRefusal(err, work.readings, parsed.Args)
	}
	up := &app.Up{
		Services: app.Services{
			Pipeline: cmd.Pipeline.settings(cmd.Kafka), State: cmd.Runtime.settings(), Jobs: jobs,
			Perekam: cmd.Perekam.settings(), Perekap: cmd.Perekap.settings(), Sink: cmd.Sink.settings(cmd.Perekap.Window.Duration),
		},
		Data: cmd.Data, KafkaListen: cmd.KafkaListen, Limits: cmd.Limits.limits(), Private: cmd.Once,
	}
	if cmd.Once || len(cmd.Files) > 0 {
		up.Work = func(ctx context.Context, own *app.Running) (bool, error) {
			keepServing, err := work.run(ctx, own)
			return keepServing, c.explainRefusal(err, work.readings, parsed.Args)
		}
	}
	options := cmd.Server.options(c)
	options.FolderConnectors = jobs.Connectors
	return up.Run(ctx, options)
}
