package cli

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/rekap/rekap/internal/app"
	"github.com/rekap/rekap/internal/settings"
)

type perekamCommand struct {
	Deployed deployedFlags `embed:""`
	Perekam  perekamFlags  `embed:""`
}

func (cmd *perekamCommand) Run(ctx context.Context, c *console) error {
	// perekam keeps so little that the collector would run after every few requests. This
	// block makes it wait longer, and takes no memory, as it is never touched.
	defer runtime.KeepAlive(make([]byte, 32<<20))
	jobs, err := cmd.Deployed.Pipeline.jobs(summaryFlags{Sensors: true}, nil, cmd.Deployed.Folder, "")
	if err != nil {
		return err
	}
	return cmd.Deployed.serve(ctx, c, app.Services{Perekam: cmd.Perekam.settings(), Jobs: jobs})
}

type perekamFlags struct {
	QueueMB         int      `default:"64" help:"Most MiB of events that wait for Kafka's acknowledgement."`
	DeliveryTimeout duration `default:"15s" help:"How long an event waits for it."`
	Spool           string   `placeholder:"DIR" help:"Folder that keeps events while Kafka is down (default: none; for up, spool in its data folder)."`
	SpoolMB         int      `default:"1024" help:"Most MiB of events in the spool."`
	ImportDir       string   `placeholder:"DIR" help:"The only folder that file sources registered over REST may read (default: none)."`
}

func (f *perekamFlags) Validate() error {
	return errors.Join(
		settings.Require(f.QueueMB >= 1 && f.QueueMB <= 1024, "--queue-mb must be from 1 to 1024"),
		settings.Require(f.SpoolMB >= 1 && f.SpoolMB <= 1<<20, "--spool-mb must be from 1 to 1048576"),
		settings.Require(f.DeliveryTimeout.Duration >= time.Second && f.DeliveryTimeout.Duration <= time.Hour,
			"--delivery-timeout must be from 1s to 1h"),
	)
}

func (f *perekamFlags) settings() *app.Perekam {
	return &app.Perekam{
		QueueBytes: int64(f.QueueMB) << 20, DeliveryTimeout: f.DeliveryTimeout.Duration,
		SpoolDir: f.Spool, SpoolBytes: int64(f.SpoolMB) << 20, ImportDir: f.ImportDir,
	}
}
