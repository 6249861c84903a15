package perekap

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/internal/settings/summary"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

func summaryOf(device string, window, count int64) []*change {
	return []*change{summaryChange(&rekapv1.Summary{DeviceId: device, WindowStart: &timestamppb.Timestamp{Seconds: window}, Count: count})}
}

func countOf(c *change) int64 { return c.message.(*rekapv1.Summary).GetCount() }

func newTestHub() *hub {
	h := newHub(nil, "", "", nil, nil)
	h.tail = &tail{mu: &h.mu, stop: func() {}, published: progress{offsets: make([]int64, 2)}}
	return h
}

func publish(h *hub, partition int32, summaries []*change) {
	h.publish(h.tail, partition, summaries, h.tail.published.offsets[partition]+int64(len(summaries)))
}

func expectNext(t *testing.T, h *hub, w *watcher, want string) {
	t.Helper()
	updates, _, err := h.take(w)
	var got []string
	for _, s := range messagesOf[*rekapv1.Summary](updates) {
		got = append(got, fmt.Sprintf("%s@%d=%d", s.GetDeviceId(), s.GetWindowStart().GetSeconds(), s.GetCount()))
	}
	if err != nil || strings.Join(got, " ") != want {
		t.Fatalf("got %s, %v; want %s", got, err, want)
	}
}

func TestASlowWatcherGetsTheNewestOfEachWindowAndHoldsUpNobody(t *testing.T) {
	h := newTestHub()
	quick, slow, choosy := h.add(isAmong(nil)), h.add(isAmong(nil)), h.add(isAmong([]string{"b"}))
	for count := int64(1); count <= 1000; count++ {
		publish(h, 0, summaryOf("a", count%2, count))
		expectNext(t, h, quick, fmt.Sprintf("a@%d=%d", count%2, count))
	}
	publish(h, 0, summaryOf("b", 0, 1))
	expectNext(t, h, slow, "a@1=999 a@0=1000 b@0=1")
	expectNext(t, h, choosy, "b@0=1")
}

func TestOnlyTheSlowestWatcherIsCutOff(t *testing.T) {
	h := newTestHub()
	h.maxWaitingBytes = 5 * updateBytes
	quick, stuck := h.add(isAmong(nil)), h.add(isAmong(nil))
	for window := range int64(20) {
		publish(h, 0, summaryOf("a", window, 1))
		expectNext(t, h, quick, fmt.Sprintf("a@%d=1", window))
	}
	if _, _, err := h.take(stuck); status.Code(err) != codes.ResourceExhausted || h.waitingBytes != 0 || len(h.updates) > 0 {
		t.Errorf("got %v, with %d bytes waiting", err, h.waitingBytes)
	}
}

func TestUpdatesThatTheLatestValuesCoverAreDropped(t *testing.T) {
	h := newTestHub()
	w := h.add(isAmong(nil))
	for _, device := range []string{"retracted", "same", "newer"} {
		publish(h, 0, summaryOf(device, 0, map[string]int64{"retracted": 0, "same": 5, "newer": 6}[device]))
		h.dropCovered(w, summaryOf(device, 0, 5))
	}
	expectNext(t, h, w, "retracted@0=0 newer@0=6")
}

func TestAWatcherInheritsNothingWithItsSlot(t *testing.T) {
	h := newTestHub()
	stays, leaves := h.add(isAmong(nil)), h.add(isAmong(nil))
	publish(h, 0, summaryOf("a", 0, 1))
	h.unsubscribe(leaves)
	next := h.add(isAmong(nil))
	publish(h, 0, summaryOf("a", 0, 2))
	h.dropCovered(leaves, summaryOf("a", 0, 2))
	expectNext(t, h, next, "a@0=2")
	expectNext(t, h, stays, "a@0=2")
}

// Long names make a message hold few updates, so that the watcher falls behind and catches up again.
func TestAWatcherHasEveryUpdateBeforeTheOffsetsThatItIsGiven(t *testing.T) {
	for seed := range uint64(50) {
		random, h := rand.New(rand.NewPCG(seed, 0)), newTestHub()
		w, counts := h.add(isAmong(nil)), map[summary.RowID]int64{}
		var log [2][]*change
		take := func() (taken int, offsets []int64) {
			summaries, delivered, _ := h.take(w)
			for _, s := range summaries {
				counts[s.id] = countOf(s)
			}
			for partition, offset := range delivered.offsets {
				if i := slices.IndexFunc(log[partition][:offset], func(s *change) bool { return counts[s.id] < countOf(s) }); i >= 0 {
					t.Fatalf("seed %d: the watcher is at %v, and lacks offset %d of partition %d", seed, delivered.offsets, i, partition)
				}
			}
			return len(summaries), delivered.offsets
		}
		var offsets []int64
		for step := range int64(100) {
			for range random.IntN(8) {
				partition := random.Int32N(2)
				summaries := summaryOf(strings.Repeat("d", 4000+int(partition)), random.Int64N(20), step+1)
				log[partition] = append(log[partition], summaries...)
				publish(h, partition, summaries)
			}
			_, offsets = take()
		}
		if offsets[0] < int64(len(log[0]))/2 {
			t.Fatalf("seed %d: a watcher that keeps reading is still at %v of %v", seed, offsets, h.tail.published.offsets)
		}
		for taken := 1; taken > 0; {
			taken, offsets = take()
		}
		if !slices.Equal(offsets, h.tail.published.offsets) {
			t.Fatalf("seed %d: a watcher that has everything is at %v of %v", seed, offsets, h.tail.published.offsets)
		}
	}
}

func TestMissedUpdatesCountAgainstTheBound(t *testing.T) {
	h := newTestHub()
	h.maxWaitingBytes = 5 * updateBytes
	live, stuck := h.add(isAmong(nil)), h.add(isAmong(nil))
	h.holdMissed(stuck, slices.Repeat(summaryOf("a", 0, 1), 4))
	publish(h, 0, summaryOf("b", 0, 1))
	expectNext(t, h, live, "b@0=1")
	if _, _, err := h.takeMissed(stuck); status.Code(err) != codes.ResourceExhausted || h.waitingBytes != 0 {
		t.Errorf("got %v, with %d bytes waiting", err, h.waitingBytes)
	}
}
