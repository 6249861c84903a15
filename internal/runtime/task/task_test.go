package task_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
	"github.com/rekap/rekap/internal/testing/tasktest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

type rig = tasktest.Rig[*stream.Record]

func newRig(inputs int) *rig {
	return tasktest.New(0, inputs, time.Unix(1000, 0), func() stream.Logic[*stream.Record] { return tasktest.Counter{} })
}

func record(key string, timeMs int64) stream.Record {
	return stream.Record{Key: []byte(key), Value: []byte("v"), TimeMs: timeMs}
}

func TestInputsAreMergedByTimeWhateverTheBatches(t *testing.T) {
	for batchSize := 1; batchSize <= 4; batchSize++ {
		r := newRig(2)
		r.BatchSize = batchSize
		for input, times := range [][]int64{{1, 2, 3, 9, 4}, {3, 5, 10}} {
			for _, at := range times {
				r.Append(input, record(fmt.Sprintf("%c%d", "LR"[input], at), at))
			}
		}
		outputs, err := r.Run()
		if got := strings.ReplaceAll(tasktest.Values(outputs), "=1", ""); err != nil || got != "L1 L2 L3 R3 R5 L9 L4 R10" {
			t.Errorf("batches of %d: %s, %v", batchSize, got, err)
		}
	}
}

func TestTaskWaitsForAnInputWithUnreadRecords(t *testing.T) {
	r := newRig(2)
	r.Append(0, record("a", 5))
	r.Append(1, record("marker", 0))
	testenv.Must(t, r.Open())
	r.Task.Offer(0, stream.Batch{Records: r.Logs[0], Next: 1, CaughtUp: true})
	if r.Task.Runnable() {
		t.Fatal("the task would go on without input 1")
	}
	r.Task.Offer(1, stream.Batch{Next: 1, CaughtUp: true})
	testenv.Must(t, r.Task.Advance(t.Context()))
	if p := r.Task.Places(); p[0].Offset != 1 || p[1].Offset != 1 {
		t.Errorf("positions %v", p)
	}
}

func TestCommitsAreRarerWhileBehind(t *testing.T) {
	for caughtUp, want := range map[bool]time.Duration{true: 100 * time.Millisecond, false: time.Second} {
		r := newRig(1)
		testenv.Must(t, r.Open())
		r.Task.Offer(0, stream.Batch{Records: []stream.Record{record("a", 1)}, Next: 1, CaughtUp: caughtUp})
		opened := r.Now
		for ; len(r.Journal.Commits) == 1; r.Now = r.Now.Add(time.Millisecond) {
			testenv.Must(t, r.Task.Advance(t.Context()))
		}
		if got := time.UnixMilli(r.Journal.Commits[1].TimeMs).Sub(opened); got != want {
			t.Errorf("caught up %t: committed after %s", caughtUp, got)
		}
	}
}

func TestCommitsAreBounded(t *testing.T) {
	r := newRig(1)
	for i := range 60_000 {
		r.Append(0, record(fmt.Sprint(i), 1))
	}
	_, err := r.Run()
	testenv.Must(t, err)
	for _, c := range r.Journal.Commits {
		if n := len(c.Changes) + len(c.Outputs); n > 50_002 {
			t.Errorf("a commit of %d records", n)
		}
	}
}

type countingStore struct {
	state.Store
	reads, keys int
}

func (s *countingStore) Get(ctx context.Context, keys []string) ([][]byte, state.Stamp, error) {
	s.reads, s.keys = s.reads+1, s.keys+len(keys)
	return s.Store.Get(ctx, keys)
}

func TestStateLargerThanTheCacheIsFetchedOnceABatch(t *testing.T) {
	const keys, batches = 5000, 30
	r := newRig(1)
	store := &countingStore{Store: r.Config.Store}
	r.Config.Store, r.Config.CacheBytes, r.BatchSize = store, 200_000, 500
	testenv.Must(t, r.Open())
	store.reads, store.keys = 0, 0
	for i := range batches * r.BatchSize {
		r.Append(0, record(fmt.Sprint(i%keys), 1))
	}
	outputs, err := r.Run()
	if err != nil || tasktest.Values(outputs[len(outputs)-2:]) != "4998=3 4999=3" {
		t.Fatal(tasktest.Values(outputs[len(outputs)-2:]), err)
	}
	if store.reads > batches || store.keys <= keys {
		t.Errorf("%d reads of %d keys; want one for each batch, and evicted keys read again", store.reads, store.keys)
	}
}

func TestTheCacheLetsGoOfStateUntilThatIsWantedAgain(t *testing.T) {
	const keys = 60_000
	r := newRig(1)
	store := &countingStore{Store: r.Config.Store}
	r.Config.Store, r.Config.CommitInterval, r.BatchSize = store, 0, 500
	fetchedInPass := func() int {
		for i := range keys {
			r.Append(0, record(fmt.Sprint(i), 1))
		}
		store.keys = 0
		_, err := r.Run()
		testenv.Must(t, err)
		return store.keys
	}
	fetchedInPass()
	second := fetchedInPass()
	fetchedInPass()
	if fourth := fetchedInPass(); second < keys/2 || fourth > 0 {
		t.Errorf("of %d keys, the second pass fetched %d and the fourth %d; want most, and then none", keys, second, fourth)
	}
}

func TestLostInputIsNotedInTheState(t *testing.T) {
	r := newRig(1)
	testenv.Must(t, r.Open())
	r.Config.Sources = func(context.Context) ([]task.Source, error) {
		return []task.Source{{Extent: stream.Extent{Topic: "input-0", TopicID: "id", Start: 7, End: 9}}}, nil
	}
	testenv.Must(t, r.Open())
	testenv.Must(t, r.Open())
	c, err := r.Checkpoint()
	if err != nil || c.Places[0].Offset != 7 || len(c.Notices) != 1 || !strings.Contains(c.Notices[0].Text, "offsets 0 to 6") {
		t.Errorf("%+v, %v", c, err)
	}
}

func TestUnfitStateIsRefusedUntouched(t *testing.T) {
	for checkpoint, want := range map[string]string{
		`{"version":2,"places":"of a new shape"}`:                       "run the newer rekap",
		`{"version":1,"journal":"deleted"}`:                             "only part of the state",
		`{"version":1,"journal":"memory","places":[{"topic":"other"}]}`: "built from topic other",
	} {
		r := newRig(1)
		r.Journal.Commits = []*task.Commit{{Changes: []state.Change{{Key: task.CheckpointKey, Value: []byte(checkpoint)}}}}
		if err := r.Open(); !stream.IsFatal(err) || !strings.Contains(err.Error(), want) || len(r.Journal.Commits) != 1 {
			t.Errorf("%s: %v", checkpoint, err)
		}
	}
}
