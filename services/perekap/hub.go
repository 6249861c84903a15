package perekap

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server/api"
	"github.com/rekap/rekap/internal/settings/summary"
)

const (
	maxWatchers = 1000
	// Beyond this much in updates that wait for watchers, the slowest is cut off.
	maxWaitingBytes = 48 << 20
	// An update costs its values and updateBytes once, and placeBytes for each watcher that it waits for.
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
	// readChange returns nil for a record that is no result.
	readChange func(*stream.Record) *change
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
	updates      map[summary.RowID]*update
	waitingBytes int
}

// change is a window's result, as a message that nobody alters.
type change struct {
	id      summary.RowID
	message proto.Message
	// figures are equal for two results that say the same.
	figures                   any
	messageBytes, memoryBytes int
}

// update is a window's newest result, shared by the watchers that have yet to get it.
type update struct {
	newest *change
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

func newHub(cluster *kafka.Cluster, group, topic string, readChange func(*stream.Record) *change, catchUpJob func(context.Context) error) *hub {
	return &hub{
		kafka: cluster, group: group, topic: topic, readChange: readChange, catchUpJob: catchUpJob, maxWaitingBytes: maxWaitingBytes,
		subscribing: make(chan struct{}, 1), resuming: semaphore.NewWeighted(maxReadsAtOnce), updates: map[summary.RowID]*update{},
	}
}

// readChanges skips what is not a result. The sink sets that aside and reports it.
func (h *hub) readChanges(records []stream.Record) []*change {
	changes := make([]*change, 0, len(records))
	for i := range records {
		if c := h.readChange(&records[i]); c != nil {
			changes = append(changes, c)
		}
	}
	return changes
}

// subscribe returns a watcher that gets every update which is committed from now on.
func (h *hub) subscribe(ctx context.Context, watches func(key string) bool) (*watcher, error) {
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
	return h.add(watches), nil
}

func (h *hub) add(watches func(key string) bool) *watcher {
	slot := slices.Index(h.watchers, nil)
	if slot < 0 {
		slot, h.watchers = len(h.watchers), append(h.watchers, nil)
	}
	h.watchers[slot] = &watcher{tail: h.tail, slot: slot, watches: watches, delivered: h.tail.published, wake: make(chan struct{}, 1)}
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
func (h *hub) publish(from *tail, partition int32, changes []*change, next int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if from != h.tail { // it was stopped, and its last batch is older than its successor's
		return
	}
	for _, newest := range changes {
		h.offer(newest)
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
			"too many windows are waiting for this watcher; resume, with a quicker reader, or watch fewer devices or groups"))
	}
}

func (h *hub) offer(newest *change) {
	u, isKnown := h.updates[newest.id]
	if !isKnown {
		u = new(update)
	} else {
		h.waitingBytes += newest.memoryBytes - u.newest.memoryBytes
	}
	u.newest = newest
	for w := range h.eachWatcher {
		if w.watches(newest.id.Key) && !u.mark(w, true) {
			w.queue = append(w.queue, u)
			u.places++
			h.waitingBytes += placeBytes
		}
	}
	if !isKnown && u.places > 0 {
		h.updates[newest.id] = u
		h.waitingBytes += newest.memoryBytes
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
