package task_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
	"github.com/rekap/rekap/internal/testing/testenv"
)

func TestReplayStopsWhereTombstonesMayBeGone(t *testing.T) {
	const day = 24 * time.Hour
	for name, c := range map[string]struct {
		from             int64
		age, pause, life time.Duration
		wantPieces       int
	}{
		"a recent store":                {from: 1, age: time.Hour, life: day, wantPieces: 2},
		"an old store":                  {from: 1, age: day / 2, life: day},
		"a suspended catch-up":          {from: 1, pause: day, life: day, wantPieces: 1},
		"a suspended rebuild":           {pause: day, life: day, wantPieces: 1},
		"an old, empty store":           {age: day, life: day, wantPieces: 1},
		"a catch-up with unknown lives": {from: 1},
		"a rebuild with unknown lives":  {pause: day, wantPieces: 3},
	} {
		now, pieces := time.Unix(1e9, 0), 0
		log := task.CompactedLog{
			Extent: stream.Extent{End: 3}, TombstoneLife: c.life, Now: func() time.Time { return now },
			ReadTo: func(extent stream.Extent, deliver func(stream.Batch) error) (err error) {
				for offset := extent.Start; offset < extent.End && err == nil; offset++ {
					err, now = deliver(stream.Batch{Records: []stream.Record{{Offset: offset}}}), now.Add(c.pause)
				}
				return err
			},
		}
		err := log.Replay(state.Stamp{Offset: c.from, TimeMs: now.Add(-c.age).UnixMilli()}, func([]state.Change, int64) error { pieces++; return nil })
		if pieces != c.wantPieces || errors.Is(err, task.ErrGap) != (c.from+int64(pieces) < 3) {
			t.Errorf("%s: %d pieces, %v", name, pieces, err)
		}
	}
}

type fencedJournal struct{ task.Journal }

func (fencedJournal) Commit(context.Context, *task.Commit) (state.Stamp, error) {
	return state.Stamp{}, errors.New("fenced")
}

func TestAZombieDoesNotOpenWhatItRestoredToQueries(t *testing.T) {
	r := newRig(1)
	testenv.Must(t, r.Open())
	r.EmptyStore()
	for _, journal := range []task.Journal{fencedJournal{r.Journal}, r.Journal} {
		r.Config.Journal = journal
		err := r.Open()
		if _, stamp, _ := r.Config.Store.Get(t.Context(), nil); stamp.Whole() != (err == nil) {
			t.Errorf("the stamp is %v after %v", stamp, err)
		}
	}
}
