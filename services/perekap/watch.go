package perekap

import (
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const (
	// A watcher that does not read holds a few messages, so they are small. This fits one of gRPC's 16 KiB buffers.
	messageBytes   = 15 << 10
	devicesPerPage = 500
	// How long a new watch waits for the state and the topic to agree. It covers a takeover.
	settleTimeout     = 20 * time.Second
	heartbeatInterval = 5 * time.Second
)

func sizeInMessage(device string) int { return len(device) + 72 }

type watchCall = grpc.ServerStreamingServer[rekapv1.WatchSummariesResponse]

// latestPage is the latest summaries of some devices. Its next is the device after which another page may follow.
type latestPage struct {
	summaries []*rekapv1.Summary
	next      string
}

// watch is one call of WatchSummaries.
type watch struct {
	*service
	*watcher
	call watchCall
	// point is where the client stands once it has the response that is being sent.
	point resumePoint
}

// WatchSummaries takes the latest values from the state, since the topic holds a
// month of updates. It subscribes first, so that no update falls between the two.
func (s *service) WatchSummaries(request *rekapv1.WatchSummariesRequest, call watchCall) error {
	ctx := call.Context()
	devices, err := api.ReadDevices("device_ids", request.GetDeviceIds()...)
	if err != nil {
		return err
	}
	w := &watch{service: s, call: call}
	if w.point, err = readResumeToken(request.GetResumeToken(), devices); err != nil {
		return err
	}
	if _, err := s.started(); err != nil {
		return api.Unavailable(err)
	}
	if w.watcher, err = s.hub.subscribe(ctx, devices); err != nil {
		return err
	}
	defer s.hub.unsubscribe(w.watcher)

	if w.point.offsets == nil {
		w.point.topic, w.point.offsets = hashOfTopic(w.tail.topic), w.delivered.offsets
	} else if err := w.sendMissed(ctx); err != nil {
		return err
	}
	if !w.point.hasLatest {
		if err := w.sendLatest(ctx); err != nil {
			return err
		}
	}
	w.point.hasLatest, w.point.latestAfter = true, ""
	return w.sendUpdates(ctx)
}

func (w *watch) send(response *rekapv1.WatchSummariesResponse) error {
	response.ResumeToken = w.point.token()
	return w.call.Send(response)
}

func (w *watch) sendUpdates(ctx context.Context) (err error) {
	var updates []*rekapv1.Summary
	for delivered := w.delivered; err == nil; updates, delivered, err = w.hub.next(ctx, w.watcher, heartbeatInterval) {
		response := &rekapv1.WatchSummariesResponse{Summaries: updates, Live: true}
		if !delivered.completeAt.IsZero() {
			response.CompleteTime = timestamppb.New(delivered.completeAt)
		}
		w.point.offsets = delivered.offsets
		if err := w.send(response); err != nil {
			return err
		}
	}
	return err
}

// sendLatest may use any read that began after the state had all that was committed before the subscription, or before the missed updates ended.
func (w *watch) sendLatest(ctx context.Context) error {
	settledAt, err := w.tail.settled.get(ctx, "", time.Now(), func(ctx context.Context) (time.Time, error) {
		err := w.engine.Settle(ctx)
		return time.Now(), err
	})
	for more := true; more && err == nil; {
		var page latestPage
		after := w.point.latestAfter
		key := after + "\n" + strings.Join(w.chosen, "\n")
		page, err = w.tail.pages.get(ctx, key, settledAt, func(ctx context.Context) (latestPage, error) { return w.readLatest(ctx, after) })
		if err != nil {
			break
		}
		if err := w.sendPage(page.summaries); err != nil {
			return err
		}
		w.point.latestAfter, more = page.next, page.next != ""
	}
	if err != nil {
		return api.Unavailable(err)
	}
	return nil
}

func (w *watch) readLatest(ctx context.Context, after string) (page latestPage, err error) {
	devices := slices.DeleteFunc(slices.Clone(w.chosen), func(device string) bool { return device <= after })
	if len(w.chosen) == 0 {
		if devices, err = w.devices(ctx, after, devicesPerPage); err != nil {
			return page, err
		}
		if len(devices) == devicesPerPage {
			page.next = devices[len(devices)-1]
		}
	}
	if page.summaries, err = w.latest(ctx, devices); err != nil || len(page.summaries) == 0 {
		return page, err
	}
	for _, summary := range page.summaries {
		summary.LastC = nil // no update has it
	}
	// Once the hub has every update that these values include, those can be
	// dropped, and the watcher never sees a count go down.
	_, err = w.tail.catchUp(ctx)
	return page, err
}

func (w *watch) sendPage(summaries []*rekapv1.Summary) error {
	for len(summaries) > 0 {
		count := 0
		for size := 0; count < len(summaries) && size < messageBytes; count++ {
			size += sizeInMessage(summaries[count].GetDeviceId())
		}
		messages := summaries[:count]
		w.hub.dropCovered(w.watcher, messages)
		w.point.latestAfter = summaries[count-1].GetDeviceId()
		if err := w.send(&rekapv1.WatchSummariesResponse{Summaries: messages}); err != nil {
			return err
		}
		summaries = summaries[count:]
	}
	return nil
}
