package cli

import (
	"context"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/server"
)

// deployedFlags are those of a service that runs on its own.
type deployedFlags struct {
	Kafka    string        `default:"127.0.0.1:9092" help:"Kafka brokers, as HOST:PORT,…"`
	Server   serverFlags   `embed:"" group:"Serving"`
	Pipeline pipelineFlags `embed:"" group:"Topics and events"`
}

func (f *deployedFlags) run(ctx context.Context, c *console, build func(*process, *kafka.Cluster) (server.Service, error)) error {
	return runProcess(ctx, c, &f.Server, func(ctx context.Context, p *process) error {
		if err := p.openListeners(); err != nil {
			return err
		}
		cluster, err := p.connect(f.Pipeline.kafka(f.Kafka, p.log))
		if err != nil {
			return err
		}
		p.reportLag(cluster, &f.Pipeline)
		service, err := build(p, cluster)
		if err != nil {
			return err
		}
		return p.serve(ctx, func(context.Context) error {
			p.log.Info("ready")
			return nil
		}, service)
	})
}
