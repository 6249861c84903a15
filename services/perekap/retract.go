package perekap

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// It is less than the commands' usual timeout, so that they hear how far it got.
const retractTimeout = 50 * time.Second

func (s *service) Retract(ctx context.Context, request *rekapv1.RetractRequest) (*rekapv1.RetractResponse, error) {
	devices, err := api.ReadDevices("device_ids", request.GetDeviceIds()...)
	if err != nil {
		return nil, err
	}
	if len(devices) == 0 {
		return nil, api.InvalidField("device_ids", "is empty; name the devices whose events are to be removed")
	}
	span, err := api.ReadSpan(request.GetStartTime(), request.GetEndTime())
	if err == nil {
		err = api.CheckWholeWindows(span, s.config.Window)
	}
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, retractTimeout)
	defer cancel()
	done, err := s.engine.Retract(ctx, devices, span)
	if errors.Is(err, engine.ErrUnconfirmed) {
		return nil, api.Error(codes.DeadlineExceeded, "RETRACTION_UNCONFIRMED", err.Error()+"; `rekap retractions` shows it once it has")
	} else if err != nil {
		return nil, api.Unavailable(err)
	}
	slices.SortFunc(done, func(a, b stream.Retraction) int { return strings.Compare(a.Key, b.Key) })
	response := new(rekapv1.RetractResponse)
	for i := range done {
		response.Retractions = append(response.Retractions, retractionMessage(&done[i]))
	}
	return response, nil
}

func (s *service) ListRetractions(ctx context.Context, request *rekapv1.ListRetractionsRequest) (*rekapv1.ListRetractionsResponse, error) {
	devices, err := api.ReadDevices("device_ids", request.GetDeviceIds()...)
	if err != nil {
		return nil, err
	}
	page, err := api.ReadPage(request.GetPageSize(), request.GetPageToken(), 1, "retractions", devices)
	if err != nil {
		return nil, err
	}
	from, _ := strconv.ParseInt(strings.Join(page.After, ""), 10, 64) // the first page has none
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	if s.scanning.Acquire(ctx, 1) != nil {
		return nil, api.Unavailable(errors.New("many lists are being read at once; try again shortly"))
	}
	defer s.scanning.Release(1)
	response := new(rekapv1.ListRetractionsResponse)
	err = engine.ScanRetractions(ctx, &s.config.Engine, from, func(r *stream.Retraction, offset int64) bool {
		switch {
		case len(devices) > 0 && !slices.Contains(devices, r.Key):
		case len(response.GetRetractions()) == page.Size:
			response.NextPageToken = page.Token(strconv.FormatInt(offset, 10))
		default:
			response.Retractions = append(response.Retractions, retractionMessage(r))
		}
		return response.GetNextPageToken() == ""
	})
	if err != nil {
		return nil, api.Unavailable(err)
	}
	return response, nil
}

func retractionMessage(r *stream.Retraction) *rekapv1.Retraction {
	message := &rekapv1.Retraction{DeviceId: r.Key, RetractTime: timestamppb.New(r.Time), WindowCount: r.Windows}
	if r.From != nil {
		message.StartTime = timestamppb.New(*r.From)
	}
	if r.To != nil {
		message.EndTime = timestamppb.New(*r.To)
	}
	return message
}
