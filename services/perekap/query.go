package perekap

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/perekap/internal/window"
)

func (s *builtIn) GetSummary(ctx context.Context, request *rekapv1.GetSummaryRequest) (*rekapv1.GetSummaryResponse, error) {
	device := request.GetDeviceId()
	if _, err := api.ReadDevices("device_id", device); err != nil {
		return nil, err
	}
	within, err := api.ReadTime("window_start", request.GetWindowStart())
	if err != nil {
		return nil, err
	}
	var found []*rekapv1.Summary
	missing := fmt.Sprintf("no event of device %q has been counted", device)
	if within == nil {
		found, err = s.latest(ctx, []string{device})
	} else {
		found, err = s.window(ctx, device, *within)
		missing = fmt.Sprintf("device %q has no current summary for %s; HistoryService also has windows past the horizon",
			device, within.Format(time.RFC3339))
	}
	if err != nil {
		return nil, api.Unavailable(err)
	}
	if len(found) == 0 {
		return nil, api.Error(codes.NotFound, "NO_SUMMARY", missing, "device_id", device)
	}
	return &rekapv1.GetSummaryResponse{Summary: found[0]}, nil
}

func (s *builtIn) ListLatestSummaries(
	ctx context.Context, request *rekapv1.ListLatestSummariesRequest,
) (*rekapv1.ListLatestSummariesResponse, error) {
	devices, err := api.ReadDevices("device_ids", request.GetDeviceIds()...)
	if err != nil {
		return nil, err
	}
	page, err := api.ReadPage(request.GetPageSize(), request.GetPageToken(), 1, "latest", devices)
	if err != nil {
		return nil, err
	}
	if after := strings.Join(page.After, ""); len(devices) > 0 {
		devices = slices.DeleteFunc(devices, func(device string) bool { return device <= after })
	} else if devices, err = s.keys(ctx, after, page.Size+1); err != nil {
		return nil, api.Unavailable(err)
	}
	devices, token := api.Cut(page, devices, func(device string) []string { return []string{device} })
	summaries, err := s.latest(ctx, devices)
	if err != nil {
		return nil, api.Unavailable(err)
	}
	return &rekapv1.ListLatestSummariesResponse{Summaries: summaries, NextPageToken: token}, nil
}

// window returns one summary or none.
func (s *builtIn) window(ctx context.Context, device string, within time.Time) ([]*rekapv1.Summary, error) {
	settings, err := s.started()
	if err != nil {
		return nil, err
	}
	var found []*rekapv1.Summary
	key := settings.WindowKey(device, within)
	err = s.readWindows(ctx, settings.Owner(device), []string{key}, func(_ int, value []byte) error {
		summary, err := settings.ReadWindow(key, value)
		found = append(found, api.SummaryMessage(summary))
		return err
	})
	return found, err
}

// latest returns the latest summary of each device that has one, sorted by device.
func (s *builtIn) latest(ctx context.Context, devices []string) ([]*rekapv1.Summary, error) {
	settings, err := s.started()
	if err != nil {
		return nil, err
	}
	var summaries []*rekapv1.Summary
	for owner, keys := range deviceKeysByOwner(settings, devices) {
		err := s.readEach(ctx, owner, keys, func(i int, value []byte) error {
			heard, err := settings.ReadHeard(keys[i], value)
			if heard.Latest.Count > 0 { // a replay or a retraction can remove all that the state has of a device's windows
				summaries = append(summaries, latestMessage(&heard))
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(summaries, func(a, b *rekapv1.Summary) int { return strings.Compare(a.GetDeviceId(), b.GetDeviceId()) })
	return summaries, nil
}

func latestMessage(heard *window.Heard) *rekapv1.Summary {
	message := api.SummaryMessage(heard.Latest)
	if heard.Temperature != nil {
		message.LastC = new(heard.Temperature.Float())
	}
	return message
}

func deviceKeysByOwner(settings *window.Settings, devices []string) map[int32][]string {
	keys := map[int32][]string{}
	for _, device := range devices {
		owner := settings.Owner(device)
		keys[owner] = append(keys[owner], window.ListedKey(device))
	}
	return keys
}

// readWindows is readEach for windows, each of which is either under its key or in its device's value.
func (s *builtIn) readWindows(ctx context.Context, owner int32, keys []string, decode func(i int, value []byte) error) error {
	both := slices.Clone(keys)
	for _, key := range keys {
		both = append(both, window.ListedKeyOf(key))
	}
	return s.readEach(ctx, owner, both, func(i int, value []byte) error {
		if i < len(keys) {
			return decode(i, value)
		}
		key, embedded, err := window.EmbeddedWindow(both[i], value)
		if i -= len(keys); err != nil || key != keys[i] {
			return err
		}
		return decode(i, embedded)
	})
}

// readEach decodes the value of each key that has one.
func (s *builtIn) readEach(ctx context.Context, owner int32, keys []string, decode func(i int, value []byte) error) error {
	_, values, err := s.engine.Read(ctx, owner, keys...)
	for i, value := range values {
		if value == nil {
			continue
		}
		if err := decode(i, value); err != nil {
			return fmt.Errorf("the state under key %q is damaged: %w", keys[i], err)
		}
	}
	return err
}

// keys returns the first of a job's that sort after the given one, over all owners.
func (r *runner) keys(ctx context.Context, after string, limit int) (keys []string, _ error) {
	settings, err := r.started()
	if err != nil {
		return nil, err
	}
	for owner := range settings.Owners {
		listed, err := r.engine.List(ctx, owner, window.ListedKey(after), limit)
		if err != nil {
			return nil, err
		}
		for _, key := range listed {
			keys = append(keys, window.KeyOfListed(key))
		}
	}
	slices.Sort(keys)
	return keys[:min(len(keys), limit)], nil
}
