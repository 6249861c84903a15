package perekap

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const (
	maxWatchers = 1000
	// Beyond this much in updates that wait for watchers, the slowest is cut off.
	maxWaitingBytes = 48 << 20
	// An update costs its device's name and updateBytes once, and placeBytes for each watcher that it waits for.
	updateBytes, placeBytes = 600, 16
)

var errTooManyWatchers = api.Error(codes.ResourceExhausted, "TOO_MANY_WATCHERS",
	fmt.Sprintf("this instance has its limit of %d watchers; use another, or read the summary topic", maxWatchers))

// hub hands the summary topic's updates to watchers. It never waits for one of
// them, and reads the topic only while there are any.
type hub struct {
	kafka           *kafka.Cluster
	group, topic    string
	maxWaitingBytes int
	// subscribing admits one new watcher at a time, so that only the first starts a tail.
	subscribing chan struct{}

	mu   sync.Mutex
	tail *tail
	// watchers has nil in a free slot.
	watchers     []*watcher
	updates      map[windowID]*update
	waitingBytes int
}

// update is a window's newest summary, shared by the watchers that have yet to get it.
type update struct {
	summary *rekapv1.Summary
	// unsent has a bit for each watcher's slot, and places counts the queues' entries that point here.
	unsent [maxWatchers/64 + 1]uint64
	places int
}

// watcher is guarded by the hub's mutex.
type watcher struct {
	tail *tail
	slot int
	// devices is sorted, and empty to watch all.
	devices []string
	// queue may also have updates that are no longer unsent.
	queue []*update
	wake  chan struct{}
	err   error
}

// mark sets whether the watcher has yet to get the update, and returns how that was before.
func (u *update) mark(w *watcher, unsent bool) (was bool) {
	word, bit := &u.unsent[w.slot/64], uint64(1)<<(w.slot%64)
	was = *word&bit != 0
	*word &^= bit
	if unsent {
		*word |= bit
	}
	return was
}

func (u *update) size() int { return updateBytes + len(u.summary.GetDeviceId()) }

type windowID struct {
	device string
	start  int64
}

func idOf(s *rekapv1.Summary) windowID {
	return windowID{s.GetDeviceId(), s.GetWindowStart().GetSeconds()}
}

func newHub(cluster *kafka.Cluster, group, topic string) *hub {
	return &hub{
		kafka: cluster, group: group, topic: topic, maxWaitingBytes: maxWaitingBytes,
		subscribing: make(chan struct{}, 1), updates: map[windowID]*update{},
	}
}

// subscribe returns a watcher that gets every update which is committed from now on.
func (h *hub) subscribe(ctx context.Context, devices []string) (*watcher, error) {
	select {
	case h.subscribing <- struct{}{}:
		defer func() { <-h.subscribing }()
	case <-ctx.Done():
		return nil, api.Unavailable(ctx.Err())
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.tail == nil {
		h.mu.Unlock() // watchers that were dropped still need it, and nobody else can set a tail
		fresh, err := newTail(ctx, h.kafka, h.group, h.topic)
		h.mu.Lock()
		if err != nil {
			return nil, api.Unavailable(err)
		}
		h.tail = fresh
		fresh.start(h.publish, h.dropAll)
	}
	if len(h.watchers) == maxWatchers && !slices.Contains(h.watchers, nil) {
		return nil, errTooManyWatchers
	}
	return h.add(devices), nil
}

func (h *hub) add(devices []string) *watcher {
	slot := slices.Index(h.watchers, nil)
	if slot < 0 {
		slot, h.watchers = len(h.watchers), append(h.watchers, nil)
	}
	h.watchers[slot] = &watcher{tail: h.tail, slot: slot, devices: devices, wake: make(chan struct{}, 1)}
	return h.watchers[slot]
}

func (h *hub) eachWatcher(yield func(*watcher) bool) {
	for _, w := range h.watchers {
		if w != nil && !yield(w) {
			return
		}
	}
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
	for len(w.queue) > 0 {
		h.pop(w)
	}
	w.queue, w.err, h.watchers[w.slot] = nil, cause, nil
	w.signal()
	if h.slowest() == nil && h.tail != nil {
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
	for w := range h.eachWatcher {
		h.drop(w, api.Unavailable(cause))
	}
}

func (h *hub) publish(from *tail, summaries []*rekapv1.Summary) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if from != h.tail { // it was stopped, and its last batch is older than its successor's
		return
	}
	for _, summary := range summaries {
		h.offer(summary)
	}
	for h.waitingBytes > h.maxWaitingBytes {
		h.drop(h.slowest(), api.Error(codes.ResourceExhausted, "WATCHER_TOO_SLOW",
			"too many windows are waiting for this watcher; watch again, with fewer devices or a quicker reader"))
	}
	for w := range h.eachWatcher {
		if len(w.queue) > 0 {
			w.signal()
		}
	}
}

func (h *hub) offer(summary *rekapv1.Summary) {
	u, isKnown := h.updates[idOf(summary)]
	if !isKnown {
		u = new(update)
	}
	u.summary = summary
	for w := range h.eachWatcher {
		if _, isChosen := slices.BinarySearch(w.devices, summary.GetDeviceId()); (isChosen || len(w.devices) == 0) && !u.mark(w, true) {
			w.queue = append(w.queue, u)
			u.places++
			h.waitingBytes += placeBytes
		}
	}
	if !isKnown && u.places > 0 {
		h.updates[idOf(summary)] = u
		h.waitingBytes += u.size()
	}
}

// pop returns nil if the first of the watcher's queue needs no sending.
func (h *hub) pop(w *watcher) *rekapv1.Summary {
	u := w.queue[0]
	w.queue[0], w.queue = nil, w.queue[1:]
	u.places--
	h.waitingBytes -= placeBytes
	if u.places == 0 {
		delete(h.updates, idOf(u.summary))
		h.waitingBytes -= u.size()
	}
	if u.mark(w, false) {
		return u.summary
	}
	return nil
}

func (h *hub) slowest() (slowest *watcher) {
	for w := range h.eachWatcher {
		if slowest == nil || len(w.queue) > len(slowest.queue) {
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
		// The slot of a watcher that was dropped may be another's by now.
		if u := h.updates[idOf(s)]; u != nil && w.err == nil && u.summary.GetCount() <= s.GetCount() {
			u.mark(w, false)
		}
	}
}

// next waits for at least one update, and returns as many as make one message.
func (h *hub) next(ctx context.Context, w *watcher) ([]*rekapv1.Summary, error) {
	for {
		if summaries, err := h.take(w); len(summaries) > 0 || err != nil {
			return summaries, err
		}
		select {
		case <-w.wake:
		case <-ctx.Done():
			return nil, status.FromContextError(ctx.Err()).Err()
		}
	}
}

func (h *hub) take(w *watcher) (summaries []*rekapv1.Summary, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for size := 0; len(w.queue) > 0 && size < messageBytes; {
		if summary := h.pop(w); summary != nil {
			summaries, size = append(summaries, summary), size+sizeInMessage(summary.GetDeviceId())
		}
	}
	return summaries, w.err
}
