package window

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
)

var errCrashed = errors.New("crashed")

// briefJournal takes one commit for each claim.
type briefJournal struct {
	task.Journal
	used bool
}

func (j *briefJournal) Commit(ctx context.Context, c *task.Commit) (state.Stamp, error) {
	if j.used {
		return state.Stamp{}, errCrashed
	}
	j.used = true
	return j.Journal.Commit(ctx, c)
}

func TestTheQueueOfVersion1BecomesTimersThoughEachStartCrashes(t *testing.T) {
	const head, tail = 130, 700
	f := newFleet(t, 1, 1)
	rig, logic := f.rigs[0], (*Logic)(nil)
	rig.NewLogic = func() stream.Logic[Event] { logic = New(f.settings, 0); return logic }
	must(t, rig.Open())
	var want []string
	must(t, rig.Task.Apply(t.Context(), func(tx stream.Tx) {
		for first := int64(entriesPerPage); first < tail; first += entriesPerPage {
			page := stream.PackInts(nil, min(entriesPerPage, tail-first))
			for i := first; i < min(first+entriesPerPage, tail); i++ {
				if page = stream.PackInts(stream.PackString(page, fmt.Sprint("d", i)), i%7, 1000+i); i >= head {
					want = append(want, fmt.Sprint("d", i, " ", i%7, 1000+i))
				}
			}
			tx.Put(logic.buildKey(queuePrefix, "", first/entriesPerPage), rawValue(page))
		}
		must(t, json.Unmarshal(fmt.Appendf(nil, `{"queue_head":%d,"queue_tail":%d}`, head, tail), &logic.ledger))
	}))
	must(t, rig.Task.Flush(t.Context()))

	crashes := 0
	for rig.Config.CommitRecords = 1; ; crashes++ {
		rig.Config.Journal = &briefJournal{Journal: rig.Journal}
		if err := rig.Open(); !errors.Is(err, errCrashed) {
			must(t, err)
			break
		}
	}
	rig.Config.Journal = rig.Journal
	must(t, rig.Open())
	var got []string
	must(t, rig.Task.Apply(t.Context(), func(tx stream.Tx) {
		for timer := range logic.timers.Due(tx, stream.AfterAll) {
			got = append(got, fmt.Sprint(string(timer.Key), " ", timer.Seq, timer.TimeMs))
		}
	}))
	must(t, rig.Task.Flush(t.Context()))
	if left := len(rig.Journal.State()); crashes < 4 || left > 0 || !slices.Equal(got, want) {
		t.Errorf("after %d crashes, %d keys are left, and there are %d timers, not %d", crashes, left, len(got), len(want))
	}
}
