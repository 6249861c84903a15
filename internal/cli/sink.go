package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rekap/rekap/internal/check"
	"github.com/rekap/rekap/internal/connect"
	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/embedded"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/services/sink"
)

type sinkCommand struct {
	Deployed deployedFlags `embed:""`
	Sink     sinkFlags     `embed:""`
	Window   duration      `default:"1h" help:"perekap's --window, so that a roll-up can refuse a zone that cuts through the windows."`
}

func (cmd *sinkCommand) Run(ctx context.Context, c *console) error {
	return cmd.Deployed.run(ctx, c, func(p *process, cluster *kafka.Cluster) (server.Service, error) {
		service, _, err := cmd.Sink.service(p, &cmd.Deployed.Pipeline, cluster, cmd.Window.Duration, "")
		return service, err
	})
}

type sinkFlags struct {
	DB            string `placeholder:"URL" help:"Database of the history: postgres://USER:PASSWORD@HOST/NAME or sqlite:PATH. It overrides that of a --connector file for the summaries."`
	DBFile        string `placeholder:"FILE" help:"File whose first line is that URL."`
	ConnectorName string `default:"sink-jdbc-suhu" help:"The sink's name. Its consumer group is connect-NAME."`
	Table         string `placeholder:"NAME" help:"Table of the summaries (default: the summary topic's name)."`
	View          string `default:"rangkuman" help:"View with the six plain column names; empty for none."`
}

func (f *sinkFlags) Validate() (err error) {
	f.DB, err = secretOf("--db", f.DB, f.DBFile)
	f.DBFile = "" // so that a second call changes nothing
	return errors.Join(err, checkKafkaName("--connector-name", f.ConnectorName))
}

// configure names the history and opens its database: that of --db, of a connector's file, or in a data folder, if there is one.
func (f *sinkFlags) configure(p *process, config *sink.Config, connectors []connect.Connector, data string) (err error) {
	config.Name, config.Table, config.View = f.ConnectorName, f.Table, f.View
	p.atExit(func() error {
		if config.DB == nil {
			return nil
		}
		return config.DB.Close()
	})
	if f.DB != "" {
		if config.DB, err = database.Open(f.DB); err != nil {
			return usagef("--db: %w", err)
		}
	}
	if err := config.TakeFile(connectors); err != nil {
		return usagef("--connector: %w", err)
	}
	if config.DB == nil && data != "" {
		config.DB, err = database.OpenSQLite(embedded.HistoryPath(data))
	}
	return err
}

// admitTable refuses a table of summaries that is not the job's.
func admitTable(ctx context.Context, history sink.Config, job *engine.Config) error {
	return sink.Admit(ctx, history, func(ctx context.Context) (kafka.Owner, error) {
		state, err := job.Journals.StateID(ctx, job)
		return kafka.Owner{Job: job.Group, State: cmp.Or(state, "new")}, err
	})
}

// service also returns the sink's settings.
func (f *sinkFlags) service(
	p *process, pipeline *pipelineFlags, cluster *kafka.Cluster, window time.Duration, data string,
) (server.Service, sink.Config, error) {
	config := sink.Config{
		Kafka: cluster, Summaries: pipeline.summaries(), Window: window, TakeOver: pipeline.TakeOver, SessionTimeout: pipeline.SessionTimeout.Duration,
		SetAsideRetention: pipeline.SetAsideRetention.Duration, Log: p.log.With("service", "sink"),
	}
	if err := f.configure(p, &config, p.connectors, data); err != nil {
		return server.Service{}, config, err
	}
	if config.DB == nil {
		config.Log.Warn("without --db, summaries are written only once a connector for them is registered")
	}
	service, plugin := sink.New(config)
	return p.withPlugin(check.WithLagTimes(service, cluster), plugin, pipeline, cluster), config, nil
}
