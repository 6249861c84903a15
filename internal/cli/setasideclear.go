package cli

import (
	"context"

	"github.com/rekap/rekap/internal/remote"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

type setAsideClearCommand struct {
	Job     jobFlag     `embed:""`
	Through string      `env:"-" placeholder:"TOKEN" help:"Delete only the records of an earlier list, which printed this token."`
	Client  clientFlags `embed:""`
	Output  formatFlag  `embed:""`
}

func (cmd *setAsideClearCommand) Help() string {
	return `It lists the records by reason and device, and deletes just those; any that arrive meanwhile stay.
They may be the only copy, so retry or save them first. The books go on counting them. Examples:

    rekap set-aside --records --format json > saved.jsonl
    rekap set-aside clear --through 3f2a9c1d-17
    rekap set-aside clear --name orders`
}

func (cmd *setAsideClearCommand) Run(ctx context.Context, c *console) error {
	r, err := cmd.Client.dial(c)
	if err != nil {
		return err
	}
	defer r.Close()
	if cmd.Through != "" {
		if err := cmd.clear(ctx, r, cmd.Through); err != nil {
			return err
		}
		c.say("cleared the records of that list")
		return nil
	}
	listed, err := c.printSetAsideGroups(ctx, r, &rekapv1.ListSetAsideRequest{Name: cmd.Job.Name}, cmd.Output.Format)
	if err != nil {
		return cmd.Job.explain(err)
	}
	if listed.Records > 0 {
		if err := cmd.clear(ctx, r, listed.ClearToken); err != nil {
			return err
		}
	}
	c.say("set-aside records cleared: %d", listed.Records)
	return nil
}

func (cmd *setAsideClearCommand) clear(ctx context.Context, r *remote.Client, token string) error {
	return cmd.Job.explain(r.Call(ctx, func(ctx context.Context) error {
		_, err := r.SetAside.ClearSetAside(ctx, &rekapv1.ClearSetAsideRequest{Name: cmd.Job.Name, ClearToken: token})
		return err
	}))
}
