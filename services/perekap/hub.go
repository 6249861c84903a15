package perekap

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"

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
	// catchUpJob waits until the topic has the results of every event that is on Kafka now.
	catchUpJob func(context.Context) error
	// subscribing admits one new watcher at a time, so that only the first starts a tail.
	subscribing chan struct{}
	// resuming bounds the readers of missed updates.
	resuming *semaphore.Weighted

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

func sizeOfUpdate(s *rekapv1.Summary) int { return updateBytes + len(s.GetDeviceId()) }

type windowID struct {
	device string
	start  int64
}

func idOf(s *rekapv1.Summary) windowID {
	return windowID{s.GetDeviceId(), s.GetWindowStart().GetSeconds()}
}

func newHub(cluster *kafka.Cluster, group, topic string, catchUpJob func(context.Context) error) *hub {
	return &hub{
		kafka: cluster, group: group, topic: topic, catchUpJob: catchUpJob, maxWaitingBytes: maxWaitingBytes,
		subscribing: make(chan struct{}, 1), resuming: semaphore.NewWeighted(maxReadsAtOnce), updates: map[windowID]*update{},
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
		fresh, err := newTail(ctx, h.kafka, h.group, h.topic, &h.mu)
		h.mu.Lock()
		if err != nil {
			return nil, api.Unavailable(err)
		}
		h.tail = fresh
		fresh.start(h)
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
	h.watchers[slot] = &watcher{tail: h.tail, slot: slot, chosen: devices, delivered: h.tail.published, wake: make(chan struct{}, 1)}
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
	for len(w.missed) > 0 {
		h.popMissed(w)
	}
	w.queue, w.missed, w.err, h.watchers[w.slot] = nil, nil, cause, nil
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

// publish takes a batch of a partition, and the offset after it.
func (h *hub) publish(from *tail, partition int32, summaries []*rekapv1.Summary, next int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if from != h.tail { // it was stopped, and its last batch is older than its successor's
		return
	}
	for _, summary := range summaries {
		h.offer(summary)
	}
	from.published.offsets = slices.Clone(from.published.offsets)
	from.published.offsets[partition] = next
	h.dropSlowest()
	for w := range h.eachWatcher {
		if len(w.queue) > 0 {
			w.signal()
		}
	}
}

// dropSlowest cuts off watchers until what waits is within its bound.
func (h *hub) dropSlowest() {
	for h.waitingBytes > h.maxWaitingBytes {
		h.drop(h.slowest(), api.Error(codes.ResourceExhausted, "WATCHER_TOO_SLOW",
			"too many windows are waiting for this watcher; resume, with a quicker reader, or watch fewer devices"))
	}
}

func (h *hub) offer(summary *rekapv1.Summary) {
	u, isKnown := h.updates[idOf(summary)]
	if !isKnown {
		u = new(update)
	}
	u.summary = summary
	for w := range h.eachWatcher {
		if w.watches(summary.GetDeviceId()) && !u.mark(w, true) {
			w.queue = append(w.queue, u)
			u.places++
			h.waitingBytes += placeBytes
		}
	}
	if !isKnown && u.places > 0 {
		h.updates[idOf(summary)] = u
		h.waitingBytes += sizeOfUpdate(summary)
	}
}

func (h *hub) slowest() (slowest *watcher) {
	for w := range h.eachWatcher {
		if slowest == nil || len(w.queue)+len(w.missed) > len(slowest.queue)+len(slowest.missed) {
			slowest = w
		}
	}
	return slowest
}
