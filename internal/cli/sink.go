package cli

import (
	"context"
	"time"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/kafka"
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
		return cmd.Sink.service(p, &cmd.Deployed.Pipeline, cluster, cmd.Window.Duration)
	})
}

type sinkFlags struct {
	DB            string `placeholder:"URL" help:"Database of the history: postgres://USER:PASSWORD@HOST/NAME or sqlite:PATH. It overrides that of a --connector file for the summaries."`
	ConnectorName string `default:"sink-jdbc-suhu" help:"The sink's name. Its consumer group is connect-NAME."`
	Table         string `placeholder:"NAME" help:"Table of the summaries (default: the summary topic's name)."`
	View          string `default:"rangkuman" help:"View with the six plain column names; empty for none."`
}

func (f *sinkFlags) Validate() error { return checkKafkaName("--connector-name", f.ConnectorName) }

func (f *sinkFlags) service(p *process, pipeline *pipelineFlags, cluster *kafka.Cluster, window time.Duration) (server.Service, error) {
	config := sink.Config{
		Kafka: cluster, Summaries: pipeline.summaries(), Name: f.ConnectorName, Table: f.Table, View: f.View, Window: window,
		SetAsideRetention: pipeline.SetAsideRetention.Duration, Log: p.log.With("service", "sink"),
	}
	p.atExit(func() error {
		if config.DB == nil {
			return nil
		}
		return config.DB.Close()
	})
	var err error
	if f.DB != "" {
		if config.DB, err = database.Open(f.DB); err != nil {
			return server.Service{}, usagef("--db: %w", err)
		}
	}
	if err := config.TakeFile(p.connectors); err != nil {
		return server.Service{}, usagef("--connector: %w", err)
	}
	if config.DB == nil && p.folder != nil {
		if config.DB, err = database.OpenSQLite(p.folder.HistoryPath()); err != nil {
			return server.Service{}, err
		}
	}
	if config.DB == nil {
		config.Log.Warn("without --db, summaries are written only once a connector for them is registered")
	}
	service, plugin := sink.New(config)
	return p.withPlugin(service, plugin, pipeline, cluster), nil
}
