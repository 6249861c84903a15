package cli

import (
	"context"
	"errors"
	"time"

	"github.com/rekap/rekap/internal/app"
	"github.com/rekap/rekap/internal/settings"
)

type perekapCommand struct {
	Jobs     summaryFlags  `embed:""`
	Deployed deployedFlags `embed:""`
	Runtime  runtimeFlags  `embed:""`
	Perekap  perekapFlags  `embed:""`
}

func (cmd *perekapCommand) Run(ctx context.Context, c *console) error {
	jobs, err := cmd.Deployed.Pipeline.jobs(cmd.Jobs, nil, cmd.Deployed.Folder, cmd.Perekap.Names.Group)
	if err != nil {
		return err
	}
	return cmd.Deployed.serve(ctx, c, app.Services{State: cmd.Runtime.settings(), Perekap: cmd.Perekap.settings(), Jobs: jobs})
}

type groupFlags struct {
	Group string `default:"m8-perekap-streams" prefixed:"-" help:"Consumer group, and the prefix of its own topics."`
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
		settings.Require(f.Window.Duration >= time.Second && f.Window.Duration%time.Second == 0, "--window must be a whole number of seconds, at least 1s"),
		settings.Require(f.Horizon.Duration >= time.Second, "--horizon must be at least 1s"),
	)
}

func (f *perekapFlags) settings() *app.Perekap {
	return &app.Perekap{
		Group: f.Names.Group, Store: f.Names.Store,
		Window: f.Window.Duration, Grace: f.Grace.Duration, Horizon: f.Horizon.Duration, SilentAfter: f.SilentAfter.Duration,
		AmendLate: f.Late == "amend", FlatSummaries: f.SummaryFormat == "flat",
	}
}
