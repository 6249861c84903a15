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
	joins := cmd.Deployed.Pipeline.Environment.Prefix.joinFiles(slices.Concat(cmd.Joiner.Join, cmd.MoreFiles))
	if len(joins) == 0 {
		return settings.Usagef("name a join with --join FILE; examples/join has one")
	}
	return cmd.Deployed.serve(ctx, c, app.Services{State: cmd.Runtime.settings(), Joins: joins})
}

type joinerFlags struct {
	Join []string `placeholder:"FILE" help:"A join to run, as a YAML file; may be repeated."`
}
