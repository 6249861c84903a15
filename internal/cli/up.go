package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/alecthomas/kong"

	"github.com/rekap/rekap/internal/app"
	"github.com/rekap/rekap/internal/importer"
	"github.com/rekap/rekap/internal/remote"
	"github.com/rekap/rekap/pkg/client"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

type upCommand struct {
	Files       []string   `arg:"" optional:"" name:"file" help:"Files to import; - is standard input."`
	Once        bool       `help:"Exit after printing the summaries: those of the files or, with no files, all."`
	Data        string     `default:"rekap-data" help:"Folder for the stores that are not given."`
	Kafka       string     `placeholder:"HOST:PORT,…" help:"Kafka brokers (default: an embedded one)."`
	KafkaListen string     `placeholder:"127.0.0.1:9092" help:"Address of the embedded broker (default: that one, or any port if it is taken; with credentials, closed to other programs)."`
	Output      formatFlag `embed:""`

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
	files := &importer.Files{Paths: cmd.Files, Options: cmd.Reading.options(), Stdin: c.in}
	if err := files.Check(ctx); err != nil {
		return c.explainRefusal(err, files, parsed.Args)
	}
	up := &app.Up{
		Services: app.Services{
			Pipeline: cmd.Pipeline.settings(cmd.Kafka), State: cmd.Runtime.settings(), Joins: cmd.Pipeline.Environment.Prefix.joinFiles(cmd.Joiner.Join),
			Perekam: cmd.Perekam.settings(), Perekap: cmd.Perekap.settings(), Sink: cmd.Sink.settings(cmd.Perekap.Window.Duration),
		},
		Data: cmd.Data, KafkaListen: cmd.KafkaListen, Limits: cmd.Limits.limits(), Private: cmd.Once,
	}
	if cmd.Once || len(cmd.Files) > 0 {
		up.Work = func(ctx context.Context, own *client.Client) (bool, error) {
			keepServing, err := cmd.summarize(ctx, c, &remote.Client{Client: own, Timeout: time.Minute, Say: c.say}, files)
			return keepServing, c.explainRefusal(err, files, parsed.Args)
		}
	}
	return up.Run(ctx, cmd.Server.options(c))
}

// summarize imports the files and prints their summaries, as any client would.
// Bad lines fail the command in the end, but do not stop it from serving.
func (cmd *upCommand) summarize(ctx context.Context, c *console, r *remote.Client, files *importer.Files) (keepServing bool, err error) {
	im := importer.New(r, files, c.newFileBar)
	defer im.TrackRows(ctx)()
	if err := im.Send(ctx); err != nil {
		return false, err
	}
	if len(cmd.Files) > 0 && !im.ReadAny() {
		return false, errReported
	}
	if err := r.Drain(ctx, r.Timeout); err != nil {
		return false, err
	}
	request, include := new(rekapv1.ListSummariesRequest), func(*rekapv1.Summary) bool { return true }
	if len(cmd.Files) > 0 {
		request, include = im.Covered(cmd.Perekap.Window.Duration)
	}
	if _, err := c.printSummaries(ctx, r, request, include, cmd.Output.Format); err != nil {
		return false, err
	}
	if len(cmd.Files) > 0 {
		if err := im.ReportSetAside(ctx); err != nil {
			return false, err
		}
	}
	c.sayUndo(im.Undo(ctx))
	if status := newReport(r.Status(ctx)); status.Books != nil {
		c.say("books: %s", status.Books)
		for _, warning := range status.Warnings {
			c.say("warning: %s", warning)
		}
	}
	return !cmd.Once, reportedIf(im.Failed())
}
