package cli

import (
	"context"
	"slices"

	"github.com/rekap/rekap/internal/app"
	"github.com/rekap/rekap/internal/settings"
)

type joinerCommand struct {
	MoreFiles []string      `arg:"" optional:"" name:"file" help:"More joins, so that --join joins/*.yaml works."`
	Joiner    joinerFlags   `embed:""`
	Runtime   runtimeFlags  `embed:""`
	Deployed  deployedFlags `embed:""`
}

func (cmd *joinerCommand) Run(ctx context.Context, c *console) error {
	jobs, err := cmd.Deployed.Pipeline.jobs(summaryFlags{Sensors: true}, slices.Concat(cmd.Joiner.Join, cmd.MoreFiles), cmd.Deployed.Folder, "")
	if err != nil {
		return err
	}
	if len(jobs.Joins) == 0 && cmd.Deployed.Folder.Jobs == "" {
		return settings.Usagef("name a join with --join FILE; examples/join has one")
	}
	return cmd.Deployed.serve(ctx, c, app.Services{State: cmd.Runtime.settings(), Jobs: jobs})
}

type joinerFlags struct {
	Join []string `placeholder:"FILE" help:"A join to run, as a YAML file; may be repeated."`
}
