package shuffle

import (
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
)

func TestAnIdlePartitionNeedsNoMarksAndAnUnreadOneHoldsTheFrontier(t *testing.T) {
	config := Config{Topic: "shuffle", Heartbeat: time.Second, Senders: 2, Owners: 2}
	sender, owner := OpenFrontiers(config, 0, "state", nil), OpenFrontiers(config, 1, "state", nil)
	step := func(nowMs, end, position int64, deliver bool, wantMarks int, wantMs int64) []stream.Record {
		t.Helper()
		ends, now := map[int32]int64{0: end, 1: 0}, stream.Frontier{ArrivalMs: nowMs, CompleteMs: stream.AfterAll}
		sender.Await(ends, now)
		sender.Reach(position)
		marks := sender.Marks(position)
		for i := 0; i < len(marks) && deliver; i++ {
			owner.Receive(&marks[i])
		}
		owner.Await(ends, now)
		if owner.Reach(0); len(marks) != wantMarks || owner.Lowest().ArrivalMs != wantMs {
			t.Errorf("at %d: %d marks and the frontier %d, want %d and %d", nowMs, len(marks), owner.Lowest().ArrivalMs, wantMarks, wantMs)
		}
		return marks
	}
	step(1000, 0, 0, true, 0, 1000)
	step(2000, 5, 0, true, 0, 1000) // the sender has yet to read
	onItsWay := step(3000, 5, 5, false, 1, 1000)
	step(4000, 5, 5, true, 0, 1000)
	owner.Receive(&onItsWay[0])
	step(5000, 5, 5, true, 0, 5000)

	sender, owner = OpenFrontiers(config, 0, "state", sender.Saved()), OpenFrontiers(config, 1, "state", owner.Saved())
	step(6000, 5, 5, true, 0, 6000)
	step(7000, 2, 0, false, 1, 6000) // the topic was created again
	step(8000, 2, 2, true, 1, 8000)
}
