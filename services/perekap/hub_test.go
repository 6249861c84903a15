package perekap

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

func summaryOf(device string, window, count int64) []*rekapv1.Summary {
	return []*rekapv1.Summary{{DeviceId: device, WindowStart: &timestamppb.Timestamp{Seconds: window}, Count: count}}
}

func expectNext(t *testing.T, h *hub, w *watcher, want string) {
	t.Helper()
	updates, err := h.take(w)
	var got []string
	for _, s := range updates {
		got = append(got, fmt.Sprintf("%s@%d=%d", s.GetDeviceId(), s.GetWindowStart().GetSeconds(), s.GetCount()))
	}
	if err != nil || strings.Join(got, " ") != want {
		t.Fatalf("got %s, %v; want %s", got, err, want)
	}
}

func TestASlowWatcherGetsTheNewestOfEachWindowAndHoldsUpNobody(t *testing.T) {
	h := newHub(nil, "", "")
	quick, slow, choosy := h.add(nil), h.add(nil), h.add([]string{"b"})
	for count := int64(1); count <= 1000; count++ {
		h.publish(nil, summaryOf("a", count%2, count))
		expectNext(t, h, quick, fmt.Sprintf("a@%d=%d", count%2, count))
	}
	h.publish(nil, summaryOf("b", 0, 1))
	expectNext(t, h, slow, "a@1=999 a@0=1000 b@0=1")
	expectNext(t, h, choosy, "b@0=1")
}

func TestOnlyTheSlowestWatcherIsCutOff(t *testing.T) {
	h := newHub(nil, "", "")
	h.maxWaitingBytes = 5 * updateBytes
	quick, stuck := h.add(nil), h.add(nil)
	for window := range int64(20) {
		h.publish(nil, summaryOf("a", window, 1))
		expectNext(t, h, quick, fmt.Sprintf("a@%d=1", window))
	}
	if _, err := h.take(stuck); status.Code(err) != codes.ResourceExhausted || h.waitingBytes != 0 || len(h.updates) > 0 {
		t.Errorf("got %v, with %d bytes waiting", err, h.waitingBytes)
	}
}

func TestUpdatesThatTheLatestValuesCoverAreDropped(t *testing.T) {
	h := newHub(nil, "", "")
	w := h.add(nil)
	for _, device := range []string{"older", "same", "newer"} {
		h.publish(nil, summaryOf(device, 0, map[string]int64{"older": 4, "same": 5, "newer": 6}[device]))
		h.dropCovered(w, summaryOf(device, 0, 5))
	}
	expectNext(t, h, w, "newer@0=6")
}

func TestAWatcherInheritsNothingWithItsSlot(t *testing.T) {
	h := newHub(nil, "", "")
	stays, leaves := h.add(nil), h.add(nil)
	h.publish(nil, summaryOf("a", 0, 1))
	h.unsubscribe(leaves)
	next := h.add(nil)
	h.publish(nil, summaryOf("a", 0, 2))
	h.dropCovered(leaves, summaryOf("a", 0, 2))
	expectNext(t, h, next, "a@0=2")
	expectNext(t, h, stays, "a@0=2")
}
