package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rekap/rekap/internal/remote"
	"github.com/rekap/rekap/internal/serde/timespan"
	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/internal/settings"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

type deviceFlag struct {
	// An id may contain a comma, so the flag is repeated instead.
	Device []string `sep:"none" placeholder:"ID" help:"Only this device; may be repeated."`
}

type summariesCommand struct {
	Job     groupSelection `embed:""`
	Devices deviceFlag     `embed:""`
	From    string         `placeholder:"TIME" help:"Windows that start at or after this date or time."`
	To      string         `placeholder:"TIME" help:"Windows that start before it."`
	Every   string         `placeholder:"PERIOD" predictor:"period" env:"REKAP_SUMMARIES_EVERY" help:"Roll the windows up into one row for each device and period: day, week, month, or a multiple of the window such as 6h."`
	Combine bool           `env:"REKAP_SUMMARIES_COMBINE" help:"One series for all the selected devices together."`
	TZ      zone           `name:"tz" placeholder:"ZONE" help:"Zone in which --from, --to and --every are read (default: UTC)."`
	Above   degrees        `placeholder:"°C" help:"Only rows whose maximum is above this. With --below, either will do."`
	Below   degrees        `placeholder:"°C" help:"Only rows whose minimum is below this."`
	Client  clientFlags    `embed:""`
	Output  formatFlag     `embed:""`
}

func (cmd *summariesCommand) Help() string {
	return `Examples:

    rekap summaries --device sensor-01 --from 2026-11-07 --to 2026-11-08 --tz Asia/Jakarta --format csv
    rekap summaries --name sales-hourly --where shop=bandung --from 2026-11-07
    rekap summaries --every day --tz Asia/Jakarta
    rekap summaries --device freezer-03 --device freezer-04 --combine --every 6h
    rekap summaries --device freezer-03 --below -25 --above -18`
}

var periods = map[string]rekapv1.Period{
	"": rekapv1.Period_PERIOD_UNSPECIFIED, "day": rekapv1.Period_PERIOD_DAY, "week": rekapv1.Period_PERIOD_WEEK, "month": rekapv1.Period_PERIOD_MONTH,
}

func (cmd *summariesCommand) Validate() error {
	_, known := periods[cmd.Every]
	length, _ := timespan.Parse(cmd.Every)
	above, below := cmd.Above.value, cmd.Below.value
	return errors.Join(
		cmd.Job.check(len(cmd.Devices.Device) > 0 || cmd.Every != "" || cmd.Combine || above != nil || below != nil, "--device, --every, --combine, --above or --below"),
		settings.Require(known || length > 0, "--every must be day, week or month, or a length such as 6h"),
		settings.Require(above == nil || below == nil || *above >= *below, "--above is less than --below, so every row would match; swap them"),
	)
}

func (cmd *summariesCommand) Run(ctx context.Context, c *console) (err error) {
	request := &rekapv1.ListSummariesRequest{
		DeviceIds: cmd.Devices.Device, Every: periods[cmd.Every], AboveC: cmd.Above.value, BelowC: cmd.Below.value, CombineDevices: cmd.Combine,
	}
	if cmd.Every != "" && cmd.TZ.Location != nil {
		request.TimeZone = cmd.TZ.String()
	}
	if _, isNamed := periods[cmd.Every]; !isNamed {
		length, _ := timespan.Parse(cmd.Every) // Validate has checked it
		request.Period = durationpb.New(length)
	}
	if request.StartTime, request.EndTime, err = readSpan(cmd.From, cmd.To, cmd.TZ); err != nil {
		return err
	}
	r, err := cmd.Client.dial(c)
	if err != nil {
		return err
	}
	defer r.Close()
	var printed int64
	if job := cmd.Job; job.Name != "" {
		printed, _, err = c.printRows(ctx, r, &rekapv1.ListRowsRequest{
			Name: job.Name, Where: job.Where, NullFields: job.Null, StartTime: request.GetStartTime(), EndTime: request.GetEndTime(),
		}, cmd.Output.Format)
	} else {
		printed, err = c.printSummaries(ctx, r, request, func(*rekapv1.Summary) bool { return true }, cmd.Output.Format)
	}
	if err == nil && printed == 0 {
		c.say("no summaries match; `rekap status` shows what has been read")
	}
	return explainNoSensors(ctx, r, err)
}

func (c *console) printSummaries(
	ctx context.Context, r *remote.Client, request *rekapv1.ListSummariesRequest, include func(*rekapv1.Summary) bool, format string,
) (printed int64, err error) {
	out := newSummaryWriter(c.out, format)
	request.PageSize = api.MaxPageSize
	err = remote.EachPage(ctx, r, r.History.ListSummaries, request, &request.PageToken, func(page *rekapv1.ListSummariesResponse, last bool) error {
		summaries := slices.DeleteFunc(page.GetSummaries(), func(s *rekapv1.Summary) bool { return !include(s) })
		printed += int64(len(summaries))
		if len(summaries) == 0 && !last {
			return nil // a table's header waits for the rows that decide its widths
		}
		return writeSummaries(out, summaries)
	})
	return printed, err
}

func newSummaryWriter(out io.Writer, format string, more ...column) *rowWriter {
	key := []column{{name: "id_perangkat"}, {name: "jam_window"}}
	return newRowWriter(out, format, slices.Concat(key, numericColumns("jumlah", "suhu_rata", "suhu_min", "suhu_max"), more)...)
}

func writeSummaries(out *rowWriter, messages []*rekapv1.Summary) error {
	rows, err := summaryRows(messages)
	if err != nil {
		return err
	}
	return out.write(rows)
}

func summaryRows(messages []*rekapv1.Summary) ([][]string, error) {
	rows := make([][]string, len(messages))
	for i, message := range messages {
		s, err := api.ReadSummary(message)
		if err != nil {
			return nil, fmt.Errorf("the server sent a temperature that %w", err)
		}
		rows[i] = []string{s.Device, s.WindowStart.Format(time.RFC3339), strconv.FormatInt(s.Count, 10), s.Mean.Fixed(), s.Min.Fixed(), s.Max.Fixed()}
	}
	return rows, nil
}

type watchCommand struct {
	Job     groupSelection `embed:""`
	Devices deviceFlag     `embed:""`
	Client  clientFlags    `embed:""`
	Output  formatFlag     `embed:""`
}

func (cmd *watchCommand) Validate() error {
	return cmd.Job.check(len(cmd.Devices.Device) > 0, "--device")
}

func (cmd *watchCommand) Run(ctx context.Context, c *console) error {
	r, err := cmd.Client.dial(c)
	if err != nil {
		return err
	}
	defer r.Close()
	if cmd.Job.Name != "" {
		return c.watchRows(ctx, r, &cmd.Job, cmd.Output.Format)
	}
	out, watch := newSummaryWriter(c.out, cmd.Output.Format), r.Watch(ctx, &rekapv1.WatchSummariesRequest{DeviceIds: cmd.Devices.Device})
	err = remote.Watch(ctx, r, watch, func(response *rekapv1.WatchSummariesResponse) error {
		return writeSummaries(out, response.GetSummaries())
	})
	return explainNoSensors(ctx, r, err)
}
