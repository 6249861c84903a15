package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/remote"
	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/internal/settings"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

type deviceFlag struct {
	// An id may contain a comma, so the flag is repeated instead.
	Device []string `sep:"none" placeholder:"ID" help:"Only this device; may be repeated."`
}

type summariesCommand struct {
	Devices deviceFlag  `embed:""`
	From    string      `placeholder:"TIME" help:"Windows that start at or after this date or time."`
	To      string      `placeholder:"TIME" help:"Windows that start before it."`
	Every   string      `placeholder:"day|week|month" predictor:"period" env:"REKAP_SUMMARIES_EVERY" help:"Roll the windows up into one row for each device and period."`
	TZ      zone        `name:"tz" placeholder:"ZONE" help:"Zone in which --from, --to and --every are read (default: UTC)."`
	Above   degrees     `placeholder:"°C" help:"Only rows whose maximum is above this. With --below, either will do."`
	Below   degrees     `placeholder:"°C" help:"Only rows whose minimum is below this."`
	Client  clientFlags `embed:""`
	Output  formatFlag  `embed:""`
}

func (cmd *summariesCommand) Help() string {
	return `Examples:

    rekap summaries --device sensor-01 --from 2026-11-07 --to 2026-11-08 --tz Asia/Jakarta --format csv
    rekap summaries --every day --tz Asia/Jakarta
    rekap summaries --device freezer-03 --below -25 --above -18`
}

var periods = map[string]rekapv1.Period{
	"": rekapv1.Period_PERIOD_UNSPECIFIED, "day": rekapv1.Period_PERIOD_DAY, "week": rekapv1.Period_PERIOD_WEEK, "month": rekapv1.Period_PERIOD_MONTH,
}

func (cmd *summariesCommand) Validate() error {
	_, known := periods[cmd.Every]
	above, below := cmd.Above.value, cmd.Below.value
	return errors.Join(
		settings.Require(known, "--every must be day, week or month"),
		settings.Require(above == nil || below == nil || *above >= *below, "--above is less than --below, so every row would match; swap them"),
	)
}

func (cmd *summariesCommand) Run(ctx context.Context, c *console) (err error) {
	request := &rekapv1.ListSummariesRequest{
		DeviceIds: cmd.Devices.Device, Every: periods[cmd.Every], AboveC: cmd.Above.value, BelowC: cmd.Below.value,
	}
	if cmd.Every != "" && cmd.TZ.Location != nil {
		request.TimeZone = cmd.TZ.String()
	}
	if request.StartTime, err = cmd.bound("--from", cmd.From); err != nil {
		return err
	}
	if request.EndTime, err = cmd.bound("--to", cmd.To); err != nil {
		return err
	}
	if cmd.From != "" && cmd.To != "" && request.GetEndTime().AsTime().Before(request.GetStartTime().AsTime()) {
		return settings.Usagef("--to is before --from; swap them")
	}
	r, err := cmd.Client.dial(c)
	if err != nil {
		return err
	}
	defer r.Close()
	printed, err := c.printSummaries(ctx, r, request, func(*rekapv1.Summary) bool { return true }, cmd.Output.Format)
	if err == nil && printed == 0 {
		c.say("no summaries match; `rekap status` shows what has been read")
	}
	return err
}

func (cmd *summariesCommand) bound(flag, text string) (*timestamppb.Timestamp, error) {
	if text == "" {
		return nil, nil
	}
	at, err := parseInstant(flag, text, cmd.TZ)
	return timestamppb.New(at), err
}

func (c *console) printSummaries(
	ctx context.Context, r *remote.Client, request *rekapv1.ListSummariesRequest, include func(*rekapv1.Summary) bool, format string,
) (printed int, err error) {
	out := newSummaryWriter(c.out, format)
	request.PageSize = api.MaxPageSize
	err = remote.EachPage(ctx, r, r.History.ListSummaries, request, &request.PageToken, func(page *rekapv1.ListSummariesResponse, last bool) error {
		summaries := slices.DeleteFunc(page.GetSummaries(), func(s *rekapv1.Summary) bool { return !include(s) })
		printed += len(summaries)
		if len(summaries) == 0 && !last {
			return nil // a table's header waits for the rows that decide its widths
		}
		return writeSummaries(out, summaries)
	})
	return printed, err
}

func newSummaryWriter(out io.Writer, format string) *rowWriter {
	return newRowWriter(out, format, column{name: "id_perangkat"}, column{name: "jam_window"}, column{name: "jumlah", numeric: true},
		column{name: "suhu_rata", numeric: true}, column{name: "suhu_min", numeric: true}, column{name: "suhu_max", numeric: true})
}

func writeSummaries(out *rowWriter, messages []*rekapv1.Summary) error {
	rows := make([][]string, len(messages))
	for i, message := range messages {
		s, err := api.ReadSummary(message)
		if err != nil {
			return fmt.Errorf("the server sent a temperature that %w", err)
		}
		rows[i] = []string{s.Device, s.WindowStart.Format(time.RFC3339), strconv.FormatInt(s.Count, 10), s.Mean.Fixed(), s.Min.Fixed(), s.Max.Fixed()}
	}
	return out.write(rows)
}

type watchCommand struct {
	Devices deviceFlag  `embed:""`
	Client  clientFlags `embed:""`
	Output  formatFlag  `embed:""`
}

func (cmd *watchCommand) Run(ctx context.Context, c *console) error {
	r, err := cmd.Client.dial(c)
	if err != nil {
		return err
	}
	defer r.Close()
	out := newSummaryWriter(c.out, cmd.Output.Format)
	return r.Watch(ctx, cmd.Devices.Device, func(summaries []*rekapv1.Summary) error { return writeSummaries(out, summaries) })
}
