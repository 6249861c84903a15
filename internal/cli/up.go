package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/alecthomas/kong"

	"github.com/rekap/rekap/internal/check"
	"github.com/rekap/rekap/internal/embedded"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/server"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const upSinkPatience = 5 * time.Second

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

	// retention is set with an embedded broker.
	retention *embedded.Retention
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
	files := &fileSet{console: c, paths: cmd.Files, options: cmd.Reading.options(), args: parsed.Args}
	if err := files.check(ctx); err != nil {
		return err
	}

	return runProcess(ctx, c, &cmd.Server, func(ctx context.Context, p *process) error {
		p.private = cmd.Once
		services, err := cmd.services(ctx, p)
		if err != nil {
			return err
		}
		finished := false
		err = p.serve(ctx, func(ctx context.Context) error {
			if cmd.retention != nil {
				cmd.retention.Start(ctx)
			}
			keepServing, err := cmd.summarize(ctx, c, p, files)
			if finished = ctx.Err() == nil; keepServing && finished {
				p.log.Info("ready; stop with Ctrl-C")
			} else {
				p.stop()
			}
			return err
		}, services...)
		if !finished && (err == nil || errors.Is(err, context.Canceled)) && (cmd.Once || len(cmd.Files) > 0) {
			return errors.New("stopped before the summaries were printed; running it again is safe")
		}
		return err
	})
}

func (cmd *upCommand) services(ctx context.Context, p *process) ([]server.Service, error) {
	data := ""
	if cmd.Kafka == "" || cmd.Sink.DB == "" {
		data = cmd.Data
		if err := p.claimFolder(data); err != nil {
			return nil, err
		}
	}
	if err := p.openListeners(); err != nil {
		return nil, err
	}
	runtime, journals, err := cmd.runtime(ctx, p)
	if err != nil {
		return nil, err
	}
	if err := p.hostPage(); err != nil {
		return nil, err
	}
	sink, history, err := cmd.Sink.service(p, &cmd.Pipeline, runtime.Kafka, cmd.Perekap.Window.Duration, data)
	if err != nil {
		return nil, err
	}
	system := &check.System{Perekap: replayConfig(journals, cmd.Perekap.config(&cmd.Pipeline, runtime)), Sink: history, SinkRuns: new(true)}
	system.Joins = cmd.Joiner.Join
	if err := admitTable(ctx, history, &system.Perekap.Engine); err != nil {
		return nil, err
	}
	if cmd.Kafka == "" {
		system.Data = data
	}
	p.companions = append(p.companions, check.OnDemand(cmd.Limits.limits(upSinkPatience), system))

	perekam, err := cmd.Perekam.service(p, &cmd.Pipeline, runtime.Kafka)
	services := []server.Service{perekam, cmd.Perekap.service(&cmd.Pipeline, runtime), sink}
	if err != nil || len(cmd.Joiner.Join) == 0 {
		return services, err
	}
	joiner, err := cmd.Joiner.service(&cmd.Pipeline, runtime)
	return append(services, joiner), err
}

func (cmd *upCommand) runtime(ctx context.Context, p *process) (runtime engine.Config, journals engine.Journals, err error) {
	config := cmd.Pipeline.kafka(cmd.Kafka, p.log)
	var outbox *embedded.Outbox
	var broker *embedded.Broker
	if cmd.Kafka == "" {
		if outbox, broker, err = p.embedKafka(ctx, cmd.KafkaListen, cmd.Pipeline.TakeOver, &config); err != nil {
			return runtime, nil, err
		}
		p.log.Info("running an embedded broker", "kafka", config.Brokers, "data", cmd.Data)
	}
	cluster, err := p.connect(config)
	if err != nil {
		return runtime, nil, err
	}
	p.reportLag(cluster, &cmd.Pipeline)
	if broker == nil {
		runtime, err = cmd.Runtime.config(p, cluster, engine.Changelog{}, state.NewMemory())
		return runtime, engine.Changelog{}, err
	}
	cmd.retention = broker.Retention(outbox, cluster, cmd.Pipeline.SummariesTopic, p.log)
	p.companions = append(p.companions, server.Companion{Run: cmd.retention.Run})
	runtime, err = cmd.Runtime.config(p, cluster, outbox, outbox.Stores())
	return runtime, outbox, err
}

// summarize imports the files and prints their summaries, as any client would.
// Bad lines fail the command in the end, but do not stop it from serving.
func (cmd *upCommand) summarize(ctx context.Context, c *console, p *process, files *fileSet) (keepServing bool, err error) {
	if len(cmd.Files) == 0 && !cmd.Once {
		return true, nil
	}
	own, err := p.self()
	if err != nil {
		return false, err
	}
	r := &remote{Client: own, console: c, patience: time.Minute}
	im := &importer{remote: r, files: files, sent: &sentRows{before: r.perekapState(ctx)}}
	defer im.sent.close()
	if err := im.sendFiles(ctx); err != nil {
		return false, err
	}
	if len(cmd.Files) > 0 && im.unreadFiles == len(cmd.Files) {
		return false, errReported
	}
	if err := r.Drain(ctx, r.patience); err != nil {
		return false, err
	}
	request, include := new(rekapv1.ListSummariesRequest), func(*rekapv1.Summary) bool { return true }
	if len(cmd.Files) > 0 {
		request, include = im.covered.query(cmd.Perekap.Window.Duration)
	}
	if _, err := r.printSummaries(ctx, request, include, cmd.Output.Format); err != nil {
		return false, err
	}
	if len(cmd.Files) > 0 {
		if err := im.reportSetAside(ctx); err != nil {
			return false, err
		}
	}
	if status := newReport(r.Status(ctx)); status.Books != nil {
		c.say("books: %s", status.Books)
		for _, warning := range status.Warnings {
			c.say("warning: %s", warning)
		}
	}
	return !cmd.Once, im.outcome()
}
