package perekap

import (
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/perekap/internal/window"
)

const (
	devicesPerRead  = 2000
	maxReadsPerPage = 10
)

// silence is a span without events that ends now. One of no length holds every device.
type silence struct {
	length time.Duration
	now    time.Time
}

func (q silence) holds(h *window.Heard) bool { return q.length == 0 || q.now.Sub(h.At) > q.length }

func (s *builtIn) ListSilentDevices(ctx context.Context, request *rekapv1.ListSilentDevicesRequest) (*rekapv1.ListSilentDevicesResponse, error) {
	quiet, page, err := s.readSilence(request)
	if err != nil {
		return nil, err
	}
	response := &rekapv1.ListSilentDevicesResponse{SilentFor: durationpb.New(quiet.length)}
	// The token carries the first page's time, so that all pages answer one question.
	sortKey := func(device string) []string { return []string{device, quiet.now.Format(time.RFC3339Nano)} }
	after := ""
	if page.After != nil {
		after = page.After[0]
	}
	for range maxReadsPerPage {
		devices, err := s.keys(ctx, after, devicesPerRead)
		if err != nil {
			return nil, api.Unavailable(err)
		}
		silent, err := s.silentAmong(ctx, devices, quiet)
		if err != nil {
			return nil, api.Unavailable(err)
		}
		for _, h := range silent {
			response.Devices = append(response.Devices, &rekapv1.SilentDevice{
				DeviceId: h.Latest.Device, LastHeardTime: timestamppb.New(h.At), Latest: latestMessage(&h),
			})
		}
		if len(response.Devices) > page.Size || len(devices) < devicesPerRead {
			response.Devices, response.NextPageToken = api.Cut(page, response.Devices,
				func(d *rekapv1.SilentDevice) []string { return sortKey(d.GetDeviceId()) })
			return response, nil
		}
		after = devices[len(devices)-1]
	}
	response.NextPageToken = page.Token(sortKey(after)...)
	return response, nil
}

func (s *builtIn) readSilence(request *rekapv1.ListSilentDevicesRequest) (quiet silence, page api.Page, err error) {
	quiet = silence{length: s.config.SilentAfter, now: time.Now().UTC()}
	if given := request.GetSilentFor(); given != nil {
		quiet.length = given.AsDuration()
		if !given.IsValid() || quiet.length < 0 {
			return quiet, page, api.InvalidField("silent_for", "must be a duration from zero up, such as 1800s")
		}
	}
	if page, err = api.ReadPage(request.GetPageSize(), request.GetPageToken(), 2, "silent", quiet.length); page.After == nil {
		return quiet, page, err
	}
	if quiet.now, err = time.Parse(time.RFC3339Nano, page.After[1]); err != nil {
		return quiet, page, api.ForeignToken()
	}
	return quiet, page, nil
}

// silentAmong returns them sorted by device.
func (s *builtIn) silentAmong(ctx context.Context, devices []string, quiet silence) ([]window.Heard, error) {
	settings, err := s.started()
	if err != nil {
		return nil, err
	}
	var silent []window.Heard
	for owner, keys := range deviceKeysByOwner(settings, devices) {
		heard, err := s.lastHeard(ctx, settings, owner, keys, quiet.now)
		if err != nil {
			return nil, err
		}
		silent = append(silent, slices.DeleteFunc(heard, func(h window.Heard) bool { return !quiet.holds(&h) })...)
	}
	slices.SortFunc(silent, func(a, b window.Heard) int { return strings.Compare(a.Latest.Device, b.Latest.Device) })
	return silent, nil
}

// lastHeard does not take a date in the future at its word, or a device with a wrong clock could die unnoticed.
func (s *builtIn) lastHeard(ctx context.Context, settings *window.Settings, owner int32, keys []string, now time.Time) ([]window.Heard, error) {
	var heard []window.Heard
	var doubted []int
	var windowKeys []string
	err := s.readEach(ctx, owner, keys, func(i int, value []byte) error {
		h, err := settings.ReadHeard(keys[i], value)
		if err != nil || h.Latest.Count == 0 {
			return err
		}
		if h.Ahead || h.At.After(now) {
			doubted, windowKeys = append(doubted, len(heard)), append(windowKeys, settings.WindowKey(h.Latest.Device, h.Latest.WindowStart))
		}
		heard = append(heard, h)
		return nil
	})
	if err != nil || len(doubted) == 0 {
		return heard, err
	}
	return heard, s.readWindows(ctx, owner, windowKeys, func(i int, value []byte) error {
		arrival, err := window.ReadArrival(windowKeys[i], value)
		if h := &heard[doubted[i]]; err == nil && arrival.Before(h.At) {
			h.At = arrival
		}
		return err
	})
}

// countSilent counts in this instance's partitions only, so that the instances' counts add up.
func (s *builtIn) countSilent(ctx context.Context) (count int64, err error) {
	settings, err := s.started()
	if err != nil {
		return 0, err
	}
	quiet := silence{length: s.config.SilentAfter, now: time.Now()}
	for _, owner := range s.engine.Owned() {
		for after := window.ListedKey(""); owner < settings.Owners; {
			keys, err := s.engine.List(ctx, owner, after, devicesPerRead)
			if err != nil {
				return 0, err
			}
			heard, err := s.lastHeard(ctx, settings, owner, keys, quiet.now)
			if err != nil {
				return 0, err
			}
			for i := range heard {
				if quiet.holds(&heard[i]) {
					count++
				}
			}
			if len(keys) < devicesPerRead {
				break
			}
			after = keys[len(keys)-1]
		}
	}
	return count, nil
}
