package cli

import (
	"context"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rekap/rekap/internal/remote"
	"github.com/rekap/rekap/internal/serde/timespan"
	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

type devicesCommand struct {
	Silent duration    `placeholder:"DURATION" help:"Only devices that have not been heard for longer than this."`
	Client clientFlags `embed:""`
	Output formatFlag  `embed:""`
}

func (cmd *devicesCommand) Help() string {
	return `Examples:

    rekap devices
    rekap devices --silent 30m --format csv`
}

func (cmd *devicesCommand) Run(ctx context.Context, c *console) error {
	r, err := cmd.Client.dial(c)
	if err != nil {
		return err
	}
	defer r.Close()
	out := newRowWriter(c.out, cmd.Output.Format, column{name: "id_perangkat"}, column{name: "last_heard"}, column{name: "silent_seconds", numeric: true})
	request := &rekapv1.ListSilentDevicesRequest{SilentFor: durationpb.New(cmd.Silent.Duration), PageSize: api.MaxPageSize}
	printed, now := 0, time.Now()
	err = remote.EachPage(ctx, r, r.Summaries.ListSilentDevices, request, &request.PageToken, func(page *rekapv1.ListSilentDevicesResponse, last bool) error {
		var rows [][]string
		for _, device := range page.GetDevices() {
			heard := device.GetLastHeardTime().AsTime()
			rows = append(rows, []string{device.GetDeviceId(), heard.Format(time.RFC3339), strconv.FormatInt(max(0, now.Unix()-heard.Unix()), 10)})
		}
		printed += len(rows)
		if len(rows) == 0 && !last {
			return nil
		}
		return out.write(rows)
	})
	switch {
	case err != nil || printed > 0:
	case cmd.Silent.Duration > 0:
		c.say("no device has been silent for over %s", timespan.Format(cmd.Silent.Duration))
	default:
		c.say("no device has been heard yet; `rekap simulate` makes some up")
	}
	return err
}
