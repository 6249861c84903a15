package perekap

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/status"

	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// watcher is what waits for one client. It is guarded by the hub's mutex.
type watcher struct {
	tail *tail
	slot int
	// chosen are the devices, sorted, or none to watch all.
	chosen []string
	// queue may also have updates that are no longer unsent.
	queue []*update
	// missed is from before the subscription. The hub holds it so that it counts against the same bound.
	missed []*rekapv1.Summary
	// The watcher has taken every update before delivered. Upcoming takes its place after untilUpcoming more of the queue.
	delivered, upcoming progress
	untilUpcoming       int

	wake chan struct{}
	err  error
}

func (w *watcher) watches(device string) bool {
	_, isChosen := slices.BinarySearch(w.chosen, device)
	return isChosen || len(w.chosen) == 0
}

func (w *watcher) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// next returns as many updates as make one message, with how far the watcher has then got. It returns none if none come in time.
func (h *hub) next(ctx context.Context, w *watcher, timeout time.Duration) ([]*rekapv1.Summary, progress, error) {
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	for {
		if summaries, delivered, err := h.take(w); len(summaries) > 0 || err != nil {
			return summaries, delivered, err
		}
		select {
		case <-w.wake:
		case <-timer.C:
			return h.take(w)
		case <-ctx.Done():
			return nil, progress{}, status.FromContextError(ctx.Err()).Err()
		}
	}
}

func (h *hub) take(w *watcher) (summaries []*rekapv1.Summary, delivered progress, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if w.untilUpcoming <= 0 {
		w.upcoming, w.untilUpcoming = w.tail.published, len(w.queue)
	}
	for size := 0; len(w.queue) > 0 && size < messageBytes; w.untilUpcoming-- {
		if summary := h.pop(w); summary != nil {
			summaries, size = append(summaries, summary), size+sizeInMessage(summary.GetDeviceId())
		}
	}
	if len(w.queue) == 0 {
		w.upcoming = w.tail.published
	}
	if w.untilUpcoming <= 0 {
		w.delivered = w.upcoming
	}
	return summaries, w.delivered, w.err
}

// pop returns nil if the first of the watcher's queue needs no sending.
func (h *hub) pop(w *watcher) *rekapv1.Summary {
	u := w.queue[0]
	w.queue[0], w.queue = nil, w.queue[1:]
	u.places--
	h.waitingBytes -= placeBytes
	if u.places == 0 {
		delete(h.updates, idOf(u.summary))
		h.waitingBytes -= sizeOfUpdate(u.summary)
	}
	if u.mark(w, false) {
		return u.summary
	}
	return nil
}

// dropCovered forgets the waiting updates that the watcher is being sent anyway. Any other is newer, even with a lower count.
func (h *hub) dropCovered(w *watcher, sent []*rekapv1.Summary) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range sent {
		// The slot of a watcher that was dropped may be another's by now.
		if u := h.updates[idOf(s)]; u != nil && w.err == nil && measuresOf(u.summary) == measuresOf(s) {
			u.mark(w, false)
		}
	}
}

func measuresOf(s *rekapv1.Summary) [4]float64 {
	return [4]float64{float64(s.GetCount()), s.GetMeanC(), s.GetMinC(), s.GetMaxC()}
}

// skipWaiting empties the queue of a watcher that reads all before the returned point by itself.
func (h *hub) skipWaiting(w *watcher) progress {
	h.mu.Lock()
	defer h.mu.Unlock()
	for len(w.queue) > 0 {
		h.pop(w)
	}
	w.delivered = w.tail.published
	return w.delivered
}

func (h *hub) holdMissed(w *watcher, summaries []*rekapv1.Summary) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if w.err != nil {
		return
	}
	w.missed = summaries
	for _, summary := range summaries {
		h.waitingBytes += sizeOfUpdate(summary)
	}
	h.dropSlowest()
}

// takeMissed returns as many as make one message.
func (h *hub) takeMissed(w *watcher) (summaries []*rekapv1.Summary, isLast bool, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for size := 0; len(w.missed) > 0 && size < messageBytes; {
		summary := h.popMissed(w)
		summaries, size = append(summaries, summary), size+sizeInMessage(summary.GetDeviceId())
	}
	return summaries, len(w.missed) == 0, w.err
}

func (h *hub) popMissed(w *watcher) (summary *rekapv1.Summary) {
	summary, w.missed[0], w.missed = w.missed[0], nil, w.missed[1:]
	h.waitingBytes -= sizeOfUpdate(summary)
	return summary
}
