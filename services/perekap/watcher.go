package perekap

import (
	"context"
	"time"

	"google.golang.org/grpc/status"
)

// watcher is what waits for one client. It is guarded by the hub's mutex.
type watcher struct {
	tail    *tail
	slot    int
	watches func(key string) bool
	// queue may also have updates that are no longer unsent.
	queue []*update
	// missed is from before the subscription. The hub holds it so that it counts against the same bound.
	missed []*change
	// The watcher has taken every update before delivered. Upcoming takes its place after untilUpcoming more of the queue.
	delivered, upcoming progress
	untilUpcoming       int

	wake chan struct{}
	err  error
}

func (w *watcher) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// next returns as many updates as make one message, with how far the watcher has then got. It returns none if none come in time.
func (h *hub) next(ctx context.Context, w *watcher, timeout time.Duration) ([]*change, progress, error) {
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	for {
		if changes, delivered, err := h.take(w); len(changes) > 0 || err != nil {
			return changes, delivered, err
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

func (h *hub) take(w *watcher) (changes []*change, delivered progress, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if w.untilUpcoming <= 0 {
		w.upcoming, w.untilUpcoming = w.tail.published, len(w.queue)
	}
	for size := 0; len(w.queue) > 0 && size < messageBytes; w.untilUpcoming-- {
		if newest := h.pop(w); newest != nil {
			changes, size = append(changes, newest), size+newest.messageBytes
		}
	}
	if len(w.queue) == 0 {
		w.upcoming = w.tail.published
	}
	if w.untilUpcoming <= 0 {
		w.delivered = w.upcoming
	}
	return changes, w.delivered, w.err
}

// pop returns nil if the first of the watcher's queue needs no sending.
func (h *hub) pop(w *watcher) *change {
	u := w.queue[0]
	w.queue[0], w.queue = nil, w.queue[1:]
	u.places--
	h.waitingBytes -= placeBytes
	if u.places == 0 {
		delete(h.updates, u.newest.id)
		h.waitingBytes -= u.newest.memoryBytes
	}
	if u.mark(w, false) {
		return u.newest
	}
	return nil
}

// dropCovered forgets the waiting updates that the watcher is being sent anyway. Any other is newer, even with a lower count.
func (h *hub) dropCovered(w *watcher, sent []*change) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range sent {
		// The slot of a watcher that was dropped may be another's by now.
		if u := h.updates[s.id]; u != nil && w.err == nil && u.newest.figures == s.figures {
			u.mark(w, false)
		}
	}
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

func (h *hub) holdMissed(w *watcher, changes []*change) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if w.err != nil {
		return
	}
	w.missed = changes
	for _, newest := range changes {
		h.waitingBytes += newest.memoryBytes
	}
	h.dropSlowest()
}

// takeMissed returns as many as make one message.
func (h *hub) takeMissed(w *watcher) (changes []*change, isLast bool, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for size := 0; len(w.missed) > 0 && size < messageBytes; {
		newest := h.popMissed(w)
		changes, size = append(changes, newest), size+newest.messageBytes
	}
	return changes, len(w.missed) == 0, w.err
}

func (h *hub) popMissed(w *watcher) (newest *change) {
	newest, w.missed[0], w.missed = w.missed[0], nil, w.missed[1:]
	h.waitingBytes -= newest.memoryBytes
	return newest
}
