package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/serde/calendar"
	"github.com/rekap/rekap/internal/serde/timespan"
	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/sink/internal/history"
	"github.com/rekap/rekap/services/sink/internal/results"
	"github.com/rekap/rekap/services/sink/internal/table"
)

func (s *service) ListSummaries(ctx context.Context, request *rekapv1.ListSummariesRequest) (*rekapv1.ListSummariesResponse, error) {
	query, page, err := readQuery(request)
	if err != nil {
		return nil, err
	}
	periods, err := readCalendar(request, s.window())
	if err != nil {
		return nil, err
	}
	t, err := s.readyTable(ctx)
	if err != nil {
		return nil, api.Unavailable(err)
	}
	var found history.Page
	switch {
	case periods == nil && query.Outside.IsSet():
		found, err = history.Search(ctx, t, query, s.window())
	case periods == nil:
		found, err = history.Summaries(ctx, t, query)
	case request.GetCombineDevices():
		found, err = history.Series(ctx, t, query, *periods, s.window())
	default:
		found, err = history.RollUp(ctx, t, query, *periods, s.window())
	}
	if cut, ok := errors.AsType[*history.CutError](err); ok {
		return nil, api.Error(codes.InvalidArgument, "ZONE_CUTS_WINDOWS", cut.Error(),
			"field", "time_zone", "time_zone", periods.Zone.String(), "boundary", cut.Boundary.Format(time.RFC3339))
	} else if err != nil {
		return nil, readFailed(t, err)
	}
	response := &rekapv1.ListSummariesResponse{Summaries: api.SummaryMessages(found.Summaries)}
	if next := found.Next; next != nil {
		response.NextPageToken = page.Token(next.Window.Format(time.RFC3339), next.Device)
	}
	return response, nil
}

func (s *service) window() time.Duration { return cmp.Or(s.Window, time.Hour) }

// selectingRequest is one that selects windows.
type selectingRequest interface {
	GetDeviceIds() []string
	GetStartTime() *timestamppb.Timestamp
	GetEndTime() *timestamppb.Timestamp
}

func readSelection(request selectingRequest, above, below *float64) (q history.Query, err error) {
	if q.Devices, err = api.ReadDevices("device_ids", request.GetDeviceIds()...); err != nil {
		return q, err
	}
	span, err := api.ReadSpan(request.GetStartTime(), request.GetEndTime())
	if err != nil {
		return q, err
	}
	q.From, q.To = span.From, span.To
	q.Outside, err = readRange(above, below)
	return q, err
}

func readQuery(request *rekapv1.ListSummariesRequest) (q history.Query, page api.Page, err error) {
	if q, err = readSelection(request, request.AboveC, request.BelowC); err != nil {
		return q, page, err
	}
	fixed := []any{q.Devices, fmt.Sprint(q.From, q.To, q.Outside.Above, q.Outside.Below),
		fmt.Sprint(request.GetEvery(), request.GetPeriod().AsDuration(), request.GetCombineDevices()), request.GetTimeZone()}
	page, err = api.ReadPage(request.GetPageSize(), request.GetPageToken(), 2, fixed...)
	q.Limit = page.Size
	if page.After == nil {
		return q, page, err
	}
	q.After = &history.Key{Device: page.After[1]}
	if q.After.Window, err = time.Parse(time.RFC3339, page.After[0]); err != nil {
		return q, page, api.ForeignToken()
	}
	return q, page, nil
}

func readRange(above, below *float64) (r history.Range, err error) {
	if r.Above, err = api.ReadTemperature("above_c", above); err != nil {
		return r, err
	}
	if r.Below, err = api.ReadTemperature("below_c", below); err != nil {
		return r, err
	}
	if r.Above != nil && r.Below != nil && *r.Above < *r.Below {
		return r, api.InvalidField("above_c", "is less than below_c, so every summary would match; swap them")
	}
	return r, nil
}

const longestPeriod = 366 * timespan.Day

var units = map[rekapv1.Period]calendar.Unit{
	rekapv1.Period_PERIOD_DAY: calendar.Day, rekapv1.Period_PERIOD_WEEK: calendar.Week, rekapv1.Period_PERIOD_MONTH: calendar.Month,
}

// readCalendar returns nil if no roll-up is asked for.
func readCalendar(request *rekapv1.ListSummariesRequest, window time.Duration) (*calendar.Calendar, error) {
	zone, err := calendar.ParseZone(cmp.Or(request.GetTimeZone(), "UTC"))
	unit, known := units[request.GetEvery()]
	length := request.GetPeriod().AsDuration()
	switch {
	case err != nil:
		return nil, api.InvalidField("time_zone", "%v", err)
	case zone == time.Local:
		return nil, api.InvalidField("time_zone", `"Local" would be the server's zone; write a name such as Asia/Jakarta`)
	case request.GetPeriod() != nil && request.GetEvery() != rekapv1.Period_PERIOD_UNSPECIFIED:
		return nil, api.InvalidField("period", "contradicts every; give one of them")
	case request.GetPeriod() != nil && (length <= 0 || length%window != 0 || length > longestPeriod):
		return nil, api.InvalidField("period", "must be a multiple of the window, which is %s, and at most 366 days", timespan.Format(window))
	case request.GetPeriod() != nil:
		return &calendar.Calendar{Length: length, Zone: zone}, nil
	case request.GetEvery() == rekapv1.Period_PERIOD_UNSPECIFIED && request.GetCombineDevices():
		return &calendar.Calendar{Length: window, Zone: time.UTC}, nil
	case request.GetEvery() == rekapv1.Period_PERIOD_UNSPECIFIED:
		return nil, nil
	case !known:
		return nil, api.InvalidField("every", "is not a period; use PERIOD_DAY, PERIOD_WEEK or PERIOD_MONTH")
	}
	return &calendar.Calendar{Unit: unit, Zone: zone}, nil
}

func (s *service) ListDevices(ctx context.Context, request *rekapv1.ListDevicesRequest) (*rekapv1.ListDevicesResponse, error) {
	page, err := api.ReadPage(request.GetPageSize(), request.GetPageToken(), 1, "devices")
	if err != nil {
		return nil, err
	}
	t, err := s.readyTable(ctx)
	if err != nil {
		return nil, api.Unavailable(err)
	}
	devices, err := history.Devices(ctx, t, strings.Join(page.After, ""), page.Size+1)
	if err != nil {
		return nil, readFailed(t, err)
	}
	response := new(rekapv1.ListDevicesResponse)
	devices, response.NextPageToken = api.Cut(page, devices, func(d history.Device) []string { return []string{d.ID} })
	for _, d := range devices {
		response.Devices = append(response.Devices, &rekapv1.Device{
			DeviceId: d.ID, FirstWindowStart: timestamppb.New(d.FirstWindow), LastWindowStart: timestamppb.New(d.LastWindow),
		})
	}
	return response, nil
}

func readFailed(t *table.Table, err error) error {
	if errors.As(err, new(history.TooManyRowsError)) || errors.Is(err, results.ErrTooManyRows) {
		return api.Error(codes.OutOfRange, "TOO_MANY_ROWS", err.Error())
	}
	return api.Unavailable(t.DB().Wrap("reading from", err))
}
