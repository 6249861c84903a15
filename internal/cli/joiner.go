package cli

import (
	"context"
	"io"
	"log/slog"

	"github.com/rekap/rekap/internal/check"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/services/joiner"
)

type joinerCommand struct {
	MoreFiles []string      `arg:"" optional:"" name:"file" help:"More joins, so that --join joins/*.yaml works."`
	Joiner    joinerFlags   `embed:""`
	Runtime   runtimeFlags  `embed:""`
	Deployed  deployedFlags `embed:""`
}

func (cmd *joinerCommand) Run(ctx context.Context, c *console) error {
	if cmd.Joiner.Join = append(cmd.Joiner.Join, cmd.MoreFiles...); len(cmd.Joiner.Join) == 0 {
		return usagef("name a join with --join FILE; examples/join has one")
	}
	return cmd.Deployed.run(ctx, c, func(p *process, cluster *kafka.Cluster) (server.Service, error) {
		runtime, err := cmd.Runtime.config(p, cluster, engine.Changelog{}, state.NewMemory())
		if err != nil {
			return server.Service{}, err
		}
		return cmd.Joiner.service(&cmd.Deployed.Pipeline, runtime)
	})
}

type joinerFlags struct {
	Join []string `placeholder:"FILE" help:"A join to run, as a YAML file; may be repeated."`
}

func (f *joinerFlags) service(pipeline *pipelineFlags, runtime engine.Config) (server.Service, error) {
	runtime.Log, runtime.TakeOver = runtime.Log.With("service", "joiner"), pipeline.TakeOver
	service, err := joiner.New(joiner.Config{
		Files: f.Join, Engine: runtime, SetAsideRetention: pipeline.SetAsideRetention.Duration,
		Topics: kafka.TopicSpec{Partitions: pipeline.Partitions, Retention: pipeline.EventsRetention.Duration},
	})
	return check.WithLagTimes(service, runtime.Kafka), err
}

type adviseCommand struct {
	File   string          `arg:"" help:"A stream-stream join's YAML file."`
	Kafka  string          `default:"127.0.0.1:9092" help:"Kafka brokers, as HOST:PORT,…"`
	Login  kafkaConfigFlag `embed:""`
	Output formatFlag      `embed:""`
}

func (cmd *adviseCommand) Run(ctx context.Context, c *console) error {
	log := slog.New(slog.NewTextHandler(c.err, nil))
	cluster, err := kafka.Connect(kafka.Config{Brokers: cmd.Kafka, Properties: cmd.Login.properties, Log: log})
	if err != nil {
		return err
	}
	defer cluster.Close()
	advice, err := joiner.Advise(ctx, cluster, cmd.File, cmd.Output.Format, log)
	if err == nil {
		_, err = io.WriteString(c.out, advice)
	}
	return err
}
