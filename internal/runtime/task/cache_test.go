package task_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/testing/tasktest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

func TestCommitsGetSmallerOnlyWhenKeysComeBackTooSeldomForTheCache(t *testing.T) {
	const records, commitRecords = 30_000, 160
	for name, c := range map[string]struct {
		keyOf func(n int) int
		small bool
	}{
		"a large fleet in turn":      {func(n int) int { return n % 5000 }, true},
		"half of them on a few keys": {func(n int) int { return []int{n % 200, 200 + n%5000}[n%2] }, false},
	} {
		rig := tasktest.New(0, 1, time.Unix(1e9, 0), func() stream.Logic[*stream.Record] { return tasktest.Counter{Topic: "out"} })
		rig.Config.CacheBytes, rig.Config.CommitRecords, rig.BatchSize = 100<<10, commitRecords, 50
		counts, want := map[int]int{}, make([]stream.Record, records)
		for n := range records {
			key := c.keyOf(n)
			counts[key]++
			want[n].Value = fmt.Appendf(nil, "%d=%d", key, counts[key])
			rig.Append(0, stream.Record{Key: fmt.Append(nil, key), Value: []byte("x")})
		}
		outputs, err := rig.Run()
		testenv.Must(t, err)
		if tasktest.Values(outputs) != tasktest.Values(want) {
			t.Errorf("%s: the counts are wrong", name)
		}
		if late := rig.Journal.Commits[len(rig.Journal.Commits)-2]; len(late.Outputs) < commitRecords/4 != c.small {
			t.Errorf("%s: a late commit has %d outputs", name, len(late.Outputs))
		}
	}
}
