package perekap

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

func summaryChange(s *rekapv1.Summary) *change {
	const bytesBesideDevice = 72
	device := s.GetDeviceId()
	return &change{
		id: summary.RowID{Key: device, StartMs: s.GetWindowStart().GetSeconds() * 1000}, message: s,
		messageBytes: len(device) + bytesBesideDevice, memoryBytes: len(device) + updateBytes,
		figures: [4]float64{float64(s.GetCount()), s.GetMeanC(), s.GetMinC(), s.GetMaxC()},
	}
}

func readSummary(r *stream.Record) *change {
	s, err := event.ParseSummary(r.Text())
	if err != nil {
		return nil
	}
	return summaryChange(api.SummaryMessage(s))
}

// isAmong takes sorted devices, or none for all.
func isAmong(devices []string) func(string) bool {
	return func(device string) bool {
		_, isChosen := slices.BinarySearch(devices, device)
		return isChosen || len(devices) == 0
	}
}

func (s *builtIn) WatchSummaries(request *rekapv1.WatchSummariesRequest, call grpc.ServerStreamingServer[rekapv1.WatchSummariesResponse]) error {
	devices, err := api.ReadDevices("device_ids", request.GetDeviceIds()...)
	if err != nil {
		return err
	}
	w := &watch{
		runner: s.runner, chosen: devices, passes: isAmong(devices), selection: strings.Join(devices, "\n"),
		latest: func(ctx context.Context, devices []string) (changes []*change, err error) {
			summaries, err := s.latest(ctx, devices)
			for _, latest := range summaries {
				latest.LastC = nil // no update has it
				changes = append(changes, summaryChange(latest))
			}
			return changes, err
		},
		deliver: func(d delivery) error {
			return call.Send(&rekapv1.WatchSummariesResponse{
				Summaries: messagesOf[*rekapv1.Summary](d.changes), Live: d.live, ResumeToken: d.token, CompleteTime: d.completeTime,
			})
		},
	}
	return w.run(call.Context(), request.GetResumeToken())
}
