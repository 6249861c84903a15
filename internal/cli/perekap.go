package cli

import (
	"context"
	"errors"
	"time"

	"github.com/rekap/rekap/internal/check"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/services/perekap"
)

type perekapCommand struct {
	Deployed deployedFlags `embed:""`
	Runtime  runtimeFlags  `embed:""`
	Perekap  perekapFlags  `embed:""`
}

func (cmd *perekapCommand) Run(ctx context.Context, c *console) error {
	return cmd.Deployed.run(ctx, c, func(p *process, cluster *kafka.Cluster) (server.Service, error) {
		runtime, err := cmd.Runtime.config(p, cluster, engine.Changelog{}, state.NewMemory())
		if err != nil {
			return server.Service{}, err
		}
		return cmd.Perekap.service(&cmd.Deployed.Pipeline, runtime), nil
	})
}

type groupFlags struct {
	Group string `default:"m8-perekap-streams" help:"Consumer group, and the prefix of its own topics."`
	Store string `default:"rangkuman-jam" help:"Name of the state within the group."`
}

func (f *groupFlags) Validate() error {
	return errors.Join(checkKafkaName("--group", f.Group), checkKafkaName("--store", f.Store))
}

type perekapFlags struct {
	Names         groupFlags `embed:""`
	Window        duration   `default:"1h" help:"Size of a window. It cannot change once there is state."`
	Grace         duration   `default:"5m" help:"How long after its end a window takes live events, by the device's clock."`
	Horizon       duration   `default:"7d" help:"How long a window's state is kept after its end and its last event."`
	Late          string     `default:"set-aside" enum:"set-aside,amend" help:"What becomes of a late event: set-aside, or amend to count it."`
	SummaryFormat string     `default:"envelope" enum:"envelope,flat" help:"How summaries are written: envelope, or flat for the data object alone."`
	SilentAfter   duration   `default:"15m" help:"How long a device goes unheard before it counts as silent."`
}

func (f *perekapFlags) Validate() error {
	return errors.Join(
		checkThat(f.Window.Duration >= time.Second && f.Window.Duration%time.Second == 0, "--window must be a whole number of seconds, at least 1s"),
		checkThat(f.Horizon.Duration >= time.Second, "--horizon must be at least 1s"),
	)
}

func (f *perekapFlags) service(pipeline *pipelineFlags, runtime engine.Config) server.Service {
	return check.WithLagTimes(perekap.New(f.config(pipeline, runtime)), runtime.Kafka)
}

func (f *perekapFlags) config(pipeline *pipelineFlags, runtime engine.Config) perekap.Config {
	runtime.Group, runtime.Store, runtime.Log = f.Names.Group, f.Names.Store, runtime.Log.With("service", "perekap")
	runtime.TakeOver = pipeline.TakeOver
	return perekap.Config{
		Engine: runtime,
		Events: pipeline.events(), Summaries: pipeline.summaries(), SetAsideRetention: pipeline.SetAsideRetention.Duration,
		Window: f.Window.Duration, Grace: f.Grace.Duration, Horizon: f.Horizon.Duration,
		AmendLate: f.Late == "amend", Valid: pipeline.ValidRange, FlatSummaries: f.SummaryFormat == "flat",
		SilentAfter: f.SilentAfter.Duration,
	}
}
