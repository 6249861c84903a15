package cli

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/remote"
	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/internal/settings"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// What is removed takes no variable, which may have been set for another command.
type retractCommand struct {
	Device []string    `env:"-" required:"" sep:"none" placeholder:"ID" help:"The device; may be repeated."`
	From   string      `env:"-" placeholder:"TIME" help:"The start of the first window to remove (default: the device's first)."`
	To     string      `env:"-" placeholder:"TIME" help:"The end of the last (default: the device's last)."`
	TZ     zone        `name:"tz" placeholder:"ZONE" help:"Zone in which --from and --to are read (default: UTC)."`
	Apply  bool        `env:"-" help:"Remove them. It needs the admin token."`
	Client clientFlags `embed:""`
	Output formatFlag  `embed:""`
}

func (cmd *retractCommand) Help() string {
	return `It prints the summaries that would go, and changes nothing without --apply. Their events count again if they are sent again. Examples:

    rekap retract --device freezer-03 --from 2026-11-07T08:00 --to 2026-11-07T12:00
    rekap retract --device old-sensor --apply`
}

func (cmd *retractCommand) Run(ctx context.Context, c *console) error {
	start, end, err := readSpan(cmd.From, cmd.To, cmd.TZ)
	if err != nil {
		return err
	}
	r, err := cmd.Client.dial(c)
	if err != nil {
		return err
	}
	defer r.Close()
	if window := r.Window(ctx); window > 0 {
		span, _ := api.ReadSpan(start, end) // readSpan has checked them
		if err := api.CheckWholeWindows(span, window); err != nil {
			return settings.Usagef("%s", strings.NewReplacer("start_time", "--from", "end_time", "--to").Replace(remote.Message(err)))
		}
	}
	var events int64
	windows, err := c.printSummaries(ctx, r, &rekapv1.ListSummariesRequest{DeviceIds: cmd.Device, StartTime: start, EndTime: end},
		func(s *rekapv1.Summary) bool { events += s.GetCount(); return true }, cmd.Output.Format)
	switch {
	case err != nil:
		return err
	case !cmd.Apply && windows == 0:
		c.say("the history has nothing there")
		return nil
	case !cmd.Apply:
		c.say("%s with %s would go; to remove them, run this again with --apply", countOf(int64(windows), "window"), countOf(events, "event"))
		return nil
	}
	err = r.Call(ctx, func(ctx context.Context) error {
		_, err := r.Summaries.Retract(ctx, &rekapv1.RetractRequest{DeviceIds: cmd.Device, StartTime: start, EndTime: end})
		return err
	})
	if err != nil {
		return err
	}
	if err := r.Drain(ctx, r.Timeout); err != nil {
		return fmt.Errorf("they are retracted, but the history does not show that yet: %w", err)
	}
	c.say("retracted %s with %s", countOf(int64(windows), "window"), countOf(events, "event"))
	return nil
}

func countOf(count int64, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

type retractionsCommand struct {
	Devices deviceFlag  `embed:""`
	Client  clientFlags `embed:""`
	Output  formatFlag  `embed:""`
}

func (cmd *retractionsCommand) Help() string {
	return `Example:

    rekap retractions --device freezer-03`
}

func (cmd *retractionsCommand) Run(ctx context.Context, c *console) error {
	r, err := cmd.Client.dial(c)
	if err != nil {
		return err
	}
	defer r.Close()
	out := newRetractionWriter(c.out, cmd.Output.Format)
	request := &rekapv1.ListRetractionsRequest{DeviceIds: cmd.Devices.Device, PageSize: api.MaxPageSize}
	return remote.EachPage(ctx, r, r.Summaries.ListRetractions, request, &request.PageToken, func(page *rekapv1.ListRetractionsResponse, _ bool) error {
		var rows [][]string
		for _, done := range page.GetRetractions() {
			rows = append(rows, []string{
				formatTime(done.GetRetractTime()), done.GetDeviceId(), formatTime(done.GetStartTime()), formatTime(done.GetEndTime()),
				strconv.FormatInt(done.GetWindowCount(), 10),
			})
		}
		return out.write(rows)
	})
}

func newRetractionWriter(out io.Writer, format string) *rowWriter {
	return newRowWriter(out, format, column{name: "retracted_at"}, column{name: "id_perangkat"}, column{name: "from"}, column{name: "to"},
		column{name: "windows", numeric: true})
}

// formatTime leaves the cell empty for nil.
func formatTime(at *timestamppb.Timestamp) string {
	if at == nil {
		return ""
	}
	return at.AsTime().Format(time.RFC3339)
}
