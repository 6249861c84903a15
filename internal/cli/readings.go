package cli

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/remote"
	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

type readingsCommand struct {
	Device string      `required:"" placeholder:"ID" help:"The device."`
	From   string      `required:"" placeholder:"TIME" help:"Readings that occurred at or after this date or time."`
	To     string      `placeholder:"TIME" help:"And before this one (default: the end of the window of --from)."`
	TZ     zone        `name:"tz" placeholder:"ZONE" help:"Zone in which --from and --to are read (default: UTC)."`
	Client clientFlags `embed:""`
	Output formatFlag  `embed:""`
}

func (cmd *readingsCommand) Help() string {
	return `They come in the order of the events topic, as far as that still holds them. Example:

    rekap readings --device sensor-01 --from 2026-11-07T08:00`
}

func (cmd *readingsCommand) Run(ctx context.Context, c *console) (err error) {
	request := &rekapv1.ListReadingsRequest{DeviceId: cmd.Device, PageSize: api.MaxPageSize}
	if request.StartTime, request.EndTime, err = readSpan(cmd.From, cmd.To, cmd.TZ); err != nil {
		return err
	}
	r, err := cmd.Client.dial(c)
	if err != nil {
		return err
	}
	defer r.Close()
	out := newRowWriter(c.out, cmd.Output.Format,
		column{name: "event_id"}, column{name: "occurred_at"}, column{name: "suhu_c", numeric: true}, column{name: "outcome"}, column{name: "arrived_at"})
	return remote.EachPage(ctx, r, r.Summaries.ListReadings, request, &request.PageToken, func(page *rekapv1.ListReadingsResponse, last bool) error {
		var rows [][]string
		for _, reading := range page.GetReadings() {
			rows = append(rows, []string{
				reading.GetEventId(), reading.GetOccurTime().AsTime().Format(time.RFC3339Nano), formatDegrees(reading.TemperatureC),
				outcomeName(reading), reading.GetArriveTime().AsTime().Format(time.RFC3339),
			})
		}
		if len(rows) == 0 && !last {
			return nil
		}
		err := out.write(rows)
		if page.GetMissingCount() > 0 {
			c.say("counted events that are no longer on the events topic: %d", page.GetMissingCount())
		}
		return err
	})
}

func outcomeName(reading *rekapv1.Reading) string {
	if reading.GetOutcome() == rekapv1.ReadingOutcome_READING_OUTCOME_UNSPECIFIED {
		return "unknown"
	}
	return cmp.Or(reading.GetReason(), strings.ToLower(strings.TrimPrefix(reading.GetOutcome().String(), "READING_OUTCOME_")))
}
