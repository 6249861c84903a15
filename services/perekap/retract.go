package perekap

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/internal/settings/summary"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// It is less than the commands' usual timeout, so that they hear how far it got.
const retractTimeout = 50 * time.Second

func (s *builtIn) Retract(ctx context.Context, request *rekapv1.RetractRequest) (*rekapv1.RetractResponse, error) {
	devices, err := api.ReadDevices("device_ids", request.GetDeviceIds()...)
	if err != nil {
		return nil, err
	}
	if len(devices) == 0 {
		return nil, api.InvalidField("device_ids", "is empty; name the devices whose events are to be removed")
	}
	done, err := s.retract(ctx, devices, request)
	return &rekapv1.RetractResponse{Retractions: done}, err
}

func (s *service) RetractRows(ctx context.Context, request *rekapv1.RetractRowsRequest) (*rekapv1.RetractRowsResponse, error) {
	r, filter, err := s.selectGroups(request)
	if err != nil {
		return nil, err
	}
	keys, job := filter.Keys(), r.config.Job
	switch {
	case len(keys) == 0:
		return nil, api.InvalidField("where", "must give a value for each field of group_by, which is %s, and make up to %d groups", job.Shape()["group_by"], summary.MaxFilterValues)
	case !job.IsTumbling() && (request.GetStartTime() != nil || request.GetEndTime() != nil):
		return nil, api.InvalidField("start_time", "and end_time are for tumbling windows, since job %s cannot take part of a row away; "+
			"retract the whole group, and send again what should count", job.Name)
	}
	done, err := r.retract(ctx, keys, request)
	return &rekapv1.RetractRowsResponse{Retractions: done}, err
}

func (r *runner) retract(ctx context.Context, keys []string, request api.SpanRequest) (messages []*rekapv1.Retraction, _ error) {
	span, err := api.ReadSpan(request.GetStartTime(), request.GetEndTime())
	if err == nil {
		err = api.CheckWholeWindows(span, r.config.settings(topics{}).WindowAt)
	}
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, retractTimeout)
	defer cancel()
	done, err := r.engine.Retract(ctx, keys, span)
	if errors.Is(err, engine.ErrUnconfirmed) {
		return nil, api.Error(codes.DeadlineExceeded, "RETRACTION_UNCONFIRMED", err.Error()+"; `rekap retractions` shows it once it has")
	} else if err != nil {
		return nil, api.Unavailable(err)
	}
	slices.SortFunc(done, func(a, b stream.Retraction) int { return strings.Compare(a.Key, b.Key) })
	for i := range done {
		messages = append(messages, r.retractionMessage(&done[i]))
	}
	return messages, nil
}

func (s *builtIn) ListRetractions(ctx context.Context, request *rekapv1.ListRetractionsRequest) (*rekapv1.ListRetractionsResponse, error) {
	devices, err := api.ReadDevices("device_ids", request.GetDeviceIds()...)
	if err != nil {
		return nil, err
	}
	response := new(rekapv1.ListRetractionsResponse)
	response.Retractions, response.NextPageToken, err = s.listRetractions(ctx, devices, request.GetPageSize(), request.GetPageToken())
	return response, err
}

func (s *service) ListRowRetractions(ctx context.Context, request *rekapv1.ListRowRetractionsRequest) (*rekapv1.ListRowRetractionsResponse, error) {
	r, err := s.find(request.GetName())
	if err != nil {
		return nil, err
	}
	response := new(rekapv1.ListRowRetractionsResponse)
	response.Retractions, response.NextPageToken, err = r.listRetractions(ctx, nil, request.GetPageSize(), request.GetPageToken())
	return response, err
}

// listRetractions takes sorted keys, or none for all.
func (r *runner) listRetractions(ctx context.Context, keys []string, size int32, token string) (messages []*rekapv1.Retraction, next string, err error) {
	page, err := api.ReadPage(size, token, 1, "retractions", r.name(), keys)
	if err != nil {
		return nil, "", err
	}
	from, _ := strconv.ParseInt(strings.Join(page.After, ""), 10, 64) // the first page has none
	bytes := 0
	err = r.whileScanning(ctx, settleTimeout, func(ctx context.Context) error {
		err := engine.ScanRetractions(ctx, &r.config.Engine, from, func(done *stream.Retraction, offset int64) bool {
			switch {
			case !isAmong(keys)(done.Key):
			case len(messages) == page.Size || bytes > api.MaxPageBytes:
				next = page.Token(strconv.FormatInt(offset, 10))
			default:
				messages = append(messages, r.retractionMessage(done))
				bytes += proto.Size(messages[len(messages)-1])
			}
			return next == ""
		})
		if err != nil {
			return api.Unavailable(err)
		}
		return nil
	})
	return messages, next, err
}

func (r *runner) retractionMessage(done *stream.Retraction) *rekapv1.Retraction {
	message := &rekapv1.Retraction{DeviceId: done.Key, RetractTime: timestamppb.New(done.Time), WindowCount: done.Windows}
	if job := r.config.Job; job != nil {
		message.DeviceId, message.Group = "", api.Struct(job.GroupOf(done.Key))
	}
	if done.From != nil {
		message.StartTime = timestamppb.New(*done.From)
	}
	if done.To != nil {
		message.EndTime = timestamppb.New(*done.To)
	}
	return message
}
