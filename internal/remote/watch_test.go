package remote

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

func TestAStallIsReportedOnceAndSoIsItsEndWhateverTheClientsClock(t *testing.T) {
	var said []string
	now := time.Unix(1e9, 0)
	s := stall{say: func(format string, args ...any) { said = append(said, fmt.Sprintf(format, args...)) }, movedAt: now}
	for _, complete := range []int64{0, 5, 5, 15, 15, 15, 15, 15, 15, 45, 50} {
		now = now.Add(5 * time.Second)
		s.observe(&rekapv1.WatchSummariesResponse{Live: true, CompleteTime: &timestamppb.Timestamp{Seconds: complete}}, now)
	}
	want := []string{
		"updates are held up, and complete only up to 1970-01-01T00:00:15Z; `rekap status` says why",
		"the updates have caught up to 1970-01-01T00:00:45Z",
	}
	if !slices.Equal(said, want) {
		t.Errorf("got %q, want %q", said, want)
	}
}
