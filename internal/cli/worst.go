package cli

import (
	"context"
	"errors"
	"strconv"

	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/internal/settings"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

type worstCommand struct {
	By      string      `default:"max" enum:"max,min,mean,hours-out" help:"What makes a device worse: a higher max or mean, a lower min, or more hours-out of the range."`
	Top     int32       `default:"10" help:"How many devices to print."`
	Devices deviceFlag  `embed:""`
	From    string      `placeholder:"TIME" help:"Windows that start at or after this date or time."`
	To      string      `placeholder:"TIME" help:"Windows that start before it."`
	TZ      zone        `name:"tz" placeholder:"ZONE" help:"Zone in which --from and --to are read (default: UTC)."`
	Above   degrees     `placeholder:"°C" help:"A window is out of range if its maximum is above this."`
	Below   degrees     `placeholder:"°C" help:"Or if its minimum is below this."`
	Client  clientFlags `embed:""`
	Output  formatFlag  `embed:""`
}

func (cmd *worstCommand) Help() string {
	return `Examples:

    rekap worst --from 2026-11-01 --to 2026-12-01 --tz Asia/Jakarta
    rekap worst --by hours-out --below 2 --above 8 --top 3`
}

var rankings = map[string]rekapv1.Ranking{
	"max": rekapv1.Ranking_RANKING_MAX, "min": rekapv1.Ranking_RANKING_MIN, "mean": rekapv1.Ranking_RANKING_MEAN,
	"hours-out": rekapv1.Ranking_RANKING_TIME_OUT_OF_RANGE,
}

func (cmd *worstCommand) Validate() error {
	above, below := cmd.Above.value, cmd.Below.value
	return errors.Join(
		settings.Require(cmd.Top >= 1 && cmd.Top <= api.MaxPageSize, "--top must be from 1 to 5000"),
		settings.Require(cmd.By != "hours-out" || above != nil || below != nil, "--by hours-out needs --above or --below"),
		settings.Require(above == nil || below == nil || *above >= *below, "--above is less than --below, so every window would be out of range; swap them"),
	)
}

func (cmd *worstCommand) Run(ctx context.Context, c *console) (err error) {
	request := &rekapv1.RankDevicesRequest{
		By: rankings[cmd.By], PageSize: cmd.Top, DeviceIds: cmd.Devices.Device, AboveC: cmd.Above.value, BelowC: cmd.Below.value,
	}
	if request.StartTime, request.EndTime, err = readSpan(cmd.From, cmd.To, cmd.TZ); err != nil {
		return err
	}
	r, err := cmd.Client.dial(c)
	if err != nil {
		return err
	}
	defer r.Close()
	var response *rekapv1.RankDevicesResponse
	err = r.Call(ctx, func(ctx context.Context) (err error) {
		response, err = r.History.RankDevices(ctx, request)
		return err
	})
	if err != nil {
		return err
	}
	var rows [][]string
	for _, device := range response.GetDevices() {
		row, err := summaryRows([]*rekapv1.Summary{device.GetSummary()})
		if err != nil {
			return err
		}
		hours := ""
		if cmd.Above.value != nil || cmd.Below.value != nil {
			hours = strconv.FormatFloat(float64(device.GetTimeOutOfRange().GetSeconds()*1000/3600)/1000, 'f', -1, 64)
		}
		rows = append(rows, append(row[0], hours))
	}
	return newSummaryWriter(c.out, cmd.Output.Format, column{name: "hours_out", numeric: true}).write(rows)
}
