package perekap

import (
	"context"
	"fmt"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rekap/rekap/internal/api"
	"github.com/rekap/rekap/internal/kafka"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const (
	maxWatchers = 1000
	// Beyond this many waiting updates over all watchers, the slowest is cut off.
	maxWaitingUpdates = 1_000_000
)

// hub hands the summary topic's updates to watchers. It never waits for one of
// them, and reads the topic only while there are any.
type hub struct {
	kafka        *kafka.Cluster
	group, topic string
	maxWaiting   int

	mu       sync.Mutex
	tail     *tail
	watchers map[*watcher]struct{}
	waiting  int
}

// watcher holds the newest unsent summary of each window. The hub's mutex guards it.
type watcher struct {
	tail *tail
	// devices is empty to watch all.
	devices map[string]bool
	newest  map[windowID]*rekapv1.Summary
	// order may also name windows that newest no longer has.
	order []windowID
	wake  chan struct{}
	err   error
}

type windowID struct {
	device string
	start  int64
}

func idOf(s *rekapv1.Summary) windowID {
	return windowID{s.GetDeviceId(), s.GetWindowStart().GetSeconds()}
}

func newHub(cluster *kafka.Cluster, group, topic string) *hub {
	return &hub{kafka: cluster, group: group, topic: topic, maxWaiting: maxWaitingUpdates, watchers: map[*watcher]struct{}{}}
}

// subscribe returns a watcher that gets every update which is committed from now on.
func (h *hub) subscribe(ctx context.Context, devices []string) (*watcher, error) {
	// This may go unused, but asking under the lock would hold up the other watchers.
	fresh, err := newTail(ctx, h.kafka, h.group, h.topic)
	if err != nil {
		return nil, api.Unavailable(err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.watchers) >= maxWatchers {
		return nil, api.Error(codes.ResourceExhausted, "TOO_MANY_WATCHERS",
			fmt.Sprintf("this instance has its limit of %d watchers; use another, or read the summary topic", maxWatchers))
	}
	if h.tail == nil {
		h.tail = fresh
		fresh.start(h.publish, h.dropAll)
	}
	return h.add(devices), nil
}

func (h *hub) add(devices []string) *watcher {
	w := &watcher{tail: h.tail, devices: map[string]bool{}, newest: map[windowID]*rekapv1.Summary{}, wake: make(chan struct{}, 1)}
	for _, device := range devices {
		w.devices[device] = true
	}
	h.watchers[w] = struct{}{}
	return w
}

func (h *hub) unsubscribe(w *watcher) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.drop(w, context.Canceled)
}

func (h *hub) drop(w *watcher, cause error) {
	if w.err != nil {
		return
	}
	h.waiting -= len(w.order)
	w.newest, w.order, w.err = nil, nil, cause
	w.signal()
	if delete(h.watchers, w); len(h.watchers) == 0 && h.tail != nil {
		h.tail.stop()
		h.tail = nil
	}
}

func (h *hub) dropAll(from *tail, cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if from != h.tail {
		return
	}
	for w := range h.watchers {
		h.drop(w, api.Unavailable(cause))
	}
}

func (h *hub) publish(from *tail, updates []*rekapv1.Summary) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if from != h.tail { // it was stopped, and its last batch is older than its successor's
		return
	}
	for w := range h.watchers {
		for _, update := range updates {
			if len(w.devices) > 0 && !w.devices[update.GetDeviceId()] {
				continue
			}
			id := idOf(update)
			if w.newest[id] == nil {
				w.order = append(w.order, id)
				h.waiting++
			}
			w.newest[id] = update
		}
		if len(w.order) > 0 {
			w.signal()
		}
	}
	for h.waiting > h.maxWaiting {
		h.drop(h.slowest(), api.Error(codes.ResourceExhausted, "WATCHER_TOO_SLOW",
			"too many windows are waiting for this watcher; watch again, with fewer devices or a quicker reader"))
	}
}

func (h *hub) slowest() (slowest *watcher) {
	for w := range h.watchers {
		if slowest == nil || len(w.order) > len(slowest.order) {
			slowest = w
		}
	}
	return slowest
}

func (w *watcher) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// dropCovered forgets the waiting updates that are no newer than what the watcher is being sent.
func (h *hub) dropCovered(w *watcher, sent []*rekapv1.Summary) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range sent {
		if w.newest[idOf(s)].GetCount() <= s.GetCount() {
			delete(w.newest, idOf(s))
		}
	}
}

// next waits for at least one update.
func (h *hub) next(ctx context.Context, w *watcher, limit int) ([]*rekapv1.Summary, error) {
	for {
		if updates, err := h.take(w, limit); len(updates) > 0 || err != nil {
			return updates, err
		}
		select {
		case <-w.wake:
		case <-ctx.Done():
			return nil, status.FromContextError(ctx.Err()).Err()
		}
	}
}

func (h *hub) take(w *watcher, limit int) (updates []*rekapv1.Summary, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for ; len(w.order) > 0 && len(updates) < limit; w.order = w.order[1:] {
		h.waiting--
		if update := w.newest[w.order[0]]; update != nil {
			updates = append(updates, update)
			delete(w.newest, w.order[0])
		}
	}
	return updates, w.err
}
