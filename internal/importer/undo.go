package importer

import (
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// An import that does not wait for its events spends at most this long on finding out what else lies among them.
const undoTimeout = 2 * time.Second

// Undo is the retraction that would remove all that an import sent.
type Undo struct {
	// Devices is nil if there are more than one retraction takes.
	Devices  []string
	From, To time.Time
	// Others is how many other events it would remove too, at least. Unsure means that there may be some all the same.
	Others int64
	Unsure bool
}

// Undo returns nil if nothing was sent.
func (im *Importer) Undo(ctx context.Context) *Undo {
	c := &im.covered
	if c.events == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, undoTimeout)
	defer cancel()
	window, isKnown := im.remote.Window(ctx), true
	if window == 0 {
		window, isKnown = time.Hour, false // a retraction says so if that cuts a window
	}
	undo := &Undo{From: api.WindowStart(c.all.first, window), To: api.WindowStart(c.all.last, window).Add(window), Unsure: true}
	if len(c.byDevice) > api.MaxDevicesPerRequest {
		return undo
	}
	undo.Devices = slices.Sorted(maps.Keys(c.byDevice))
	if !isKnown || im.remote.Drain(ctx, undoTimeout) != nil {
		return undo
	}
	request := &rekapv1.RankDevicesRequest{
		DeviceIds: undo.Devices, StartTime: timestamppb.New(undo.From), EndTime: timestamppb.New(undo.To), PageSize: api.MaxDevicesPerRequest,
	}
	if response, err := im.remote.History.RankDevices(ctx, request); err == nil {
		var counted int64
		for _, device := range response.GetDevices() {
			counted += device.GetSummary().GetCount()
		}
		// Rows that were repeats, or were set aside, could hide as many events of others.
		undo.Others, undo.Unsure = max(0, counted-c.events), counted < c.events
	}
	return undo
}
