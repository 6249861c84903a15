package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/remote"
	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/internal/settings"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// What is removed takes no variable, which may have been set for another command.
type retractCommand struct {
	Job    groupSelection `embed:""`
	Device []string       `env:"-" sep:"none" placeholder:"ID" help:"The device; may be repeated."`
	From   string         `env:"-" placeholder:"TIME" help:"The start of the first window to remove (default: the device's first)."`
	To     string         `env:"-" placeholder:"TIME" help:"The end of the last (default: the device's last)."`
	TZ     zone           `name:"tz" placeholder:"ZONE" help:"Zone in which --from and --to are read (default: UTC)."`
	Apply  bool           `env:"-" help:"Remove them. It needs the admin token."`
	Client clientFlags    `embed:""`
	Output formatFlag     `embed:""`
}

func (cmd *retractCommand) Help() string {
	return `It prints the summaries that would go, and changes nothing without --apply. Their events count again if they are sent again. Examples:

    rekap retract --device freezer-03 --from 2026-11-07T08:00 --to 2026-11-07T12:00
    rekap retract --device old-sensor --apply
    rekap retract --name sales-hourly --where shop=test --apply`
}

func (cmd *retractCommand) Validate() error {
	return errors.Join(cmd.Job.check(len(cmd.Device) > 0, "--device"),
		settings.Require(len(cmd.Device) > 0 || cmd.Job.Name != "", "name what to remove with --device, or with --name and --where"))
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
	var target retraction = deviceRetraction{&rekapv1.RetractRequest{DeviceIds: cmd.Device, StartTime: start, EndTime: end}}
	if job := cmd.Job; job.Name != "" {
		target = groupRetraction{&rekapv1.RetractRowsRequest{Name: job.Name, Where: job.Where, NullFields: job.Null, StartTime: start, EndTime: end}}
	}
	windows, events, err := target.print(ctx, c, r, cmd.Output.Format)
	switch {
	case err != nil:
		return err
	case !cmd.Apply && windows == 0:
		c.say("the history has nothing there")
		return nil
	case !cmd.Apply:
		c.say("%s with %s would go; to remove them, run this again with --apply", countOf(windows, "window"), countOf(events, "event"))
		return nil
	}
	if err := r.Call(ctx, func(ctx context.Context) error { return target.apply(ctx, r) }); err != nil {
		return inFlags(err)
	}
	for _, service := range []string{"perekap", "sink"} {
		if err := r.DrainJob(ctx, service, cmd.Job.Name, r.Timeout); err != nil {
			return fmt.Errorf("they are retracted, but the history does not show that yet: %w", err)
		}
	}
	c.say("retracted %s with %s", countOf(windows, "window"), countOf(events, "event"))
	return nil
}

type retraction interface {
	// print shows what would go.
	print(ctx context.Context, c *console, r *remote.Client, format string) (windows, events int64, err error)
	apply(context.Context, *remote.Client) error
}

type deviceRetraction struct{ *rekapv1.RetractRequest }

func (d deviceRetraction) print(ctx context.Context, c *console, r *remote.Client, format string) (windows, events int64, err error) {
	if window := r.Window(ctx); window > 0 {
		span, _ := api.ReadSpan(d.StartTime, d.EndTime) // readSpan has checked them
		if err := api.CheckWholeWindows(span, api.Tumbling(window)); err != nil {
			return 0, 0, inFlags(err)
		}
	}
	windows, err = c.printSummaries(ctx, r, &rekapv1.ListSummariesRequest{DeviceIds: d.DeviceIds, StartTime: d.StartTime, EndTime: d.EndTime},
		func(s *rekapv1.Summary) bool { events += s.GetCount(); return true }, format)
	return windows, events, explainNoSensors(ctx, r, err)
}

func (d deviceRetraction) apply(ctx context.Context, r *remote.Client) error {
	_, err := r.Summaries.Retract(ctx, d.RetractRequest)
	return err
}

type groupRetraction struct{ *rekapv1.RetractRowsRequest }

func (g groupRetraction) print(ctx context.Context, c *console, r *remote.Client, format string) (windows, events int64, err error) {
	return c.printRows(ctx, r, &rekapv1.ListRowsRequest{Name: g.Name, Where: g.Where, NullFields: g.NullFields, StartTime: g.StartTime, EndTime: g.EndTime}, format)
}

func (g groupRetraction) apply(ctx context.Context, r *remote.Client) error {
	_, err := r.Jobs.RetractRows(ctx, g.RetractRowsRequest)
	return err
}

func countOf(count int64, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

type retractionsCommand struct {
	Name    string      `env:"-" placeholder:"JOB" help:"A declared summary, instead of the built-in one."`
	Devices deviceFlag  `embed:""`
	Client  clientFlags `embed:""`
	Output  formatFlag  `embed:""`
}

func (cmd *retractionsCommand) Help() string {
	return `Example:

    rekap retractions --device freezer-03`
}

func (cmd *retractionsCommand) Validate() error {
	return settings.Require(cmd.Name == "" || len(cmd.Devices.Device) == 0, "--name cannot go with --device")
}

func (cmd *retractionsCommand) Run(ctx context.Context, c *console) error {
	r, err := cmd.Client.dial(c)
	if err != nil {
		return err
	}
	defer r.Close()
	if cmd.Name != "" {
		write, request := cmd.newWriter(c.out, "group"), &rekapv1.ListRowRetractionsRequest{Name: cmd.Name, PageSize: api.MaxPageSize}
		return remote.EachPage(ctx, r, r.Jobs.ListRowRetractions, request, &request.PageToken,
			func(page *rekapv1.ListRowRetractionsResponse, _ bool) error { return write(page.GetRetractions()) })
	}
	write, request := cmd.newWriter(c.out, "id_perangkat"), &rekapv1.ListRetractionsRequest{DeviceIds: cmd.Devices.Device, PageSize: api.MaxPageSize}
	return explainNoSensors(ctx, r, remote.EachPage(ctx, r, r.Summaries.ListRetractions, request, &request.PageToken,
		func(page *rekapv1.ListRetractionsResponse, _ bool) error { return write(page.GetRetractions()) }))
}

func (cmd *retractionsCommand) newWriter(out io.Writer, keyName string) func([]*rekapv1.Retraction) error {
	w := newRowWriter(out, cmd.Output.Format, column{name: "retracted_at"}, column{name: keyName}, column{name: "from"}, column{name: "to"},
		column{name: "windows", numeric: true})
	return func(retractions []*rekapv1.Retraction) error {
		var rows [][]string
		for _, done := range retractions {
			key := done.GetDeviceId()
			if done.GetGroup() != nil {
				group, _ := json.Marshal(done.GetGroup().AsMap()) // strings and nulls always marshal
				key = string(group)
			}
			rows = append(rows, []string{
				formatTime(done.GetRetractTime()), key, formatTime(done.GetStartTime()), formatTime(done.GetEndTime()), strconv.FormatInt(done.GetWindowCount(), 10),
			})
		}
		return w.write(rows)
	}
}

// formatTime leaves the cell empty for nil.
func formatTime(at *timestamppb.Timestamp) string {
	if at == nil {
		return ""
	}
	return at.AsTime().Format(time.RFC3339)
}
