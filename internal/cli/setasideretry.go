package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/rekap/rekap/internal/importer"
	"github.com/rekap/rekap/internal/remote"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/settings"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/perekap"
)

type setAsideRetryCommand struct {
	Name       string      `env:"-" placeholder:"CONNECTOR" help:"A sink connector, instead of the built-in job. Needs the admin token, if tokens are set."`
	Reason     string      `default:"late" enum:"late,conflict" env:"-" help:"late, or conflict to count each such event beside the first that had its id."`
	TrustClock bool        `env:"-" help:"Also send the late events of a clock that jumped back. They count under the dates that it gave them."`
	Devices    deviceFlag  `embed:""`
	Wait       bool        `help:"Return only when they can be queried."`
	Client     clientFlags `embed:""`
}

func (cmd *setAsideRetryCommand) Help() string {
	return `For the built-in job, it needs the addresses of perekap and perekam, and an event that is sent twice counts once.
A connector's record never replaces a newer row. Examples:

    rekap set-aside retry --device sensor-01 --wait
    rekap set-aside retry --reason conflict
    rekap set-aside retry --name orders-sink`
}

func (cmd *setAsideRetryCommand) Run(ctx context.Context, c *console) error {
	r, err := cmd.Client.dial(c)
	if err != nil {
		return err
	}
	defer r.Close()
	if cmd.Name != "" {
		return cmd.retryConnector(ctx, c, r)
	}
	var sent, refused, ofOtherDevices int
	var jumps perekap.ClockJumps
	request := &rekapv1.ListSetAsideRequest{Reason: cmd.Reason}
	listed, err := r.ListSetAside(ctx, request, func(records []*rekapv1.SetAsideRecord) error {
		// The devices are chosen here, since only a retry that leaves none out ends the warning.
		all, chosen := len(records), cmd.Devices.Device
		records = slices.DeleteFunc(records, func(r *rekapv1.SetAsideRecord) bool {
			return len(chosen) > 0 && !slices.Contains(chosen, r.GetDeviceId())
		})
		ofOtherDevices += all - len(records)
		if !cmd.TrustClock {
			records = slices.DeleteFunc(records, jumps.Add)
		}
		lines := make([]*importer.Line, len(records))
		for i, record := range records {
			lines[i] = importer.RetryLine(record)
		}
		if err := importer.Store(ctx, r, lines, true); err != nil {
			return err
		}
		for i, l := range lines {
			if l.Err == nil {
				sent++
				continue
			}
			refused++
			c.say("%s partition %d offset %d: %s", records[i].GetOriginTopic(), records[i].GetOriginPartition(), records[i].GetOriginOffset(), l.Err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	what := map[string]string{
		stream.ReasonLate:     "late events sent again as held back",
		stream.ReasonConflict: "conflicting events sent again under ids of their own",
	}
	c.say("%s: %d; any that are counted already become duplicates", what[cmd.Reason], sent)
	for _, jump := range jumps.Describe() {
		c.say("not sent: %s. If those dates are true, add --trust-clock", jump)
	}
	if sent > 0 && refused+ofOtherDevices == 0 {
		err = r.Call(ctx, func(ctx context.Context) error {
			_, err := r.SetAside.MarkRetried(ctx, &rekapv1.MarkRetriedRequest{RetryToken: listed.RetryToken})
			return err
		})
	}
	if err == nil && cmd.Wait {
		err = r.Drain(ctx, r.Timeout)
	}
	if err == nil && refused > 0 {
		err = fmt.Errorf("perekam refused %d; give it the --valid-range that perekap has", refused)
	}
	return err
}

func (cmd *setAsideRetryCommand) retryConnector(ctx context.Context, c *console, r *remote.Client) error {
	if len(cmd.Devices.Device) > 0 || cmd.TrustClock || cmd.Reason != stream.ReasonLate {
		return settings.Usagef("--device, --reason and --trust-clock are for the built-in job; a connector retries all its records")
	}
	// It takes as long as reading the topics, so no timeout fits.
	outcome, err := r.SetAside.RetrySetAside(ctx, &rekapv1.RetrySetAsideRequest{Name: cmd.Name})
	if err != nil {
		return err
	}
	c.say("written: %d; superseded by later records: %d; set aside again: %d", outcome.GetWritten(), outcome.GetSuperseded(), outcome.GetRefused())
	if outcome.GetRemaining() > 0 {
		c.say("up to %d more are waiting; run this again", outcome.GetRemaining())
	}
	if outcome.GetRefused() > 0 {
		return fmt.Errorf("%s still cannot be written; in the first, %s", countOf(outcome.GetRefused(), "record"), outcome.GetFirstCause())
	}
	return nil
}
