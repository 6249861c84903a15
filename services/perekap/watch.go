package perekap

import (
	"context"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const (
	// A watcher that does not read holds a few messages, so they are small. This fits one of gRPC's 16 KiB buffers.
	messageBytes   = 15 << 10
	devicesPerPage = 500
	// How long a new watch waits for the state and the topic to agree. It covers a takeover.
	settleTimeout = 20 * time.Second
)

func sizeInMessage(device string) int { return len(device) + 72 }

type watchCall = grpc.ServerStreamingServer[rekapv1.WatchSummariesResponse]

// latestPage is the latest summaries of some devices. Its next is the device after which another page may follow.
type latestPage struct {
	summaries []event.Summary
	next      string
}

// WatchSummaries takes the latest values from the state, since the topic holds a
// month of updates. It subscribes first, so that no update falls between the two.
func (s *service) WatchSummaries(request *rekapv1.WatchSummariesRequest, call watchCall) error {
	ctx := call.Context()
	devices, err := api.ReadDevices("device_ids", request.GetDeviceIds()...)
	if err != nil {
		return err
	}
	if _, err := s.started(); err != nil {
		return api.Unavailable(err)
	}
	w, err := s.hub.subscribe(ctx, devices)
	if err != nil {
		return err
	}
	defer s.hub.unsubscribe(w)
	if err := s.sendLatest(call, w); err != nil {
		return err
	}
	for updates := []*rekapv1.Summary(nil); ; {
		if err := call.Send(&rekapv1.WatchSummariesResponse{Summaries: updates, Live: true}); err != nil {
			return err
		}
		if updates, err = s.hub.next(ctx, w); err != nil {
			return err
		}
	}
}

// sendLatest may use any read that began after the state had all that was committed before the subscription.
func (s *service) sendLatest(call watchCall, w *watcher) error {
	settledAt, err := w.tail.settled.get(call.Context(), "", time.Now(), func(ctx context.Context) (time.Time, error) {
		err := s.engine.Settle(ctx)
		return time.Now(), err
	})
	for after, more := "", true; more && err == nil; more = after != "" {
		var page latestPage
		key := after + "\n" + strings.Join(w.devices, "\n")
		page, err = w.tail.pages.get(call.Context(), key, settledAt, func(ctx context.Context) (latestPage, error) { return s.readLatest(ctx, w, after) })
		if err != nil {
			break
		}
		if err := s.sendPage(call, w, page.summaries); err != nil {
			return err
		}
		after = page.next
	}
	if err != nil {
		return api.Unavailable(err)
	}
	return nil
}

func (s *service) readLatest(ctx context.Context, w *watcher, after string) (page latestPage, err error) {
	devices := w.devices
	if len(devices) == 0 {
		if devices, err = s.devices(ctx, after, devicesPerPage); err != nil {
			return page, err
		}
		if len(devices) == devicesPerPage {
			page.next = devices[len(devices)-1]
		}
	}
	if page.summaries, err = s.latest(ctx, devices); err != nil || len(page.summaries) == 0 {
		return page, err
	}
	// Once the hub has every update that these values include, those can be
	// dropped, and the watcher never sees a count go down.
	return page, w.tail.catchUp(ctx)
}

func (s *service) sendPage(call watchCall, w *watcher, summaries []event.Summary) error {
	for len(summaries) > 0 {
		count := 0
		for size := 0; count < len(summaries) && size < messageBytes; count++ {
			size += sizeInMessage(summaries[count].Device)
		}
		messages := api.SummaryMessages(summaries[:count])
		s.hub.dropCovered(w, messages)
		if err := call.Send(&rekapv1.WatchSummariesResponse{Summaries: messages}); err != nil {
			return err
		}
		summaries = summaries[count:]
	}
	return nil
}
