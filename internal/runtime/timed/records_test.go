package timed_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/timed"
	"github.com/rekap/rekap/internal/testing/tasktest"
	"github.com/rekap/rekap/internal/testing/testenv"
)

var now = time.Date(2026, 11, 7, 0, 0, 0, 0, time.UTC)

// holder is logic that only keeps a window store.
type holder struct {
	tasktest.Counter `json:"-"`
	Trees            timed.Trees
	Log              timed.LogExtent
	records          *timed.Records
}

func (h *holder) Resume(saved []byte) error {
	if saved == nil {
		return nil
	}
	return json.Unmarshal(saved, h)
}
func (h *holder) Open(tx stream.Tx)               { h.records = timed.OpenRecords(tx, &h.Trees, 1, &h.Log) }
func (h *holder) Flush(stream.Tx) ([]byte, error) { return json.Marshal(h) }

type modelled struct {
	timed.Item
	waits bool
}

// trial does the same to a store and to a sorted list.
type trial struct {
	*tasktest.Rig[*stream.Record]
	t      *testing.T
	logic  *holder
	model  []modelled
	random *rand.Rand
	seq    int64
}

func newTrial(t *testing.T, seed uint64, cacheBytes int) *trial {
	r := &trial{t: t, random: rand.New(rand.NewPCG(seed, 0))}
	r.Rig = tasktest.New(0, 1, now, func() stream.Logic[*stream.Record] { r.logic = new(holder); return r.logic })
	r.Config.CacheBytes, r.Config.CommitRecords = cacheBytes, []int{0, 7}[seed%2]
	testenv.Must(t, r.Open())
	return r
}

func (r *trial) do(change func(stream.Tx)) {
	testenv.Must(r.t, r.Task.Apply(r.t.Context(), change))
}

func (r *trial) restart() error {
	testenv.Must(r.t, r.Task.Flush(r.t.Context()))
	return r.Open()
}

func describe(it *timed.Item) string {
	return fmt.Sprintf("%s@%d#%d=%.8s/%d/%d/%d", it.Key, it.TimeMs, it.Seq, it.Value, len(it.Value), it.Number, it.Mark)
}

func (r *trial) expect(what string, got *timed.Record, index int) {
	r.t.Helper()
	texts := [2]string{"nothing", "nothing"}
	if got != nil {
		texts[0] = describe(&got.Item)
	}
	if index >= 0 {
		texts[1] = describe(&r.model[index].Item)
	}
	if texts[0] != texts[1] {
		r.t.Fatalf("%s gives %s, not %s", what, texts[0], texts[1])
	}
}

func order(a, b timed.Place) int {
	return strings.Compare(fmt.Sprintf("%020d %s %09d", a.TimeMs, a.Key, a.Seq), fmt.Sprintf("%020d %s %09d", b.TimeMs, b.Key, b.Seq))
}

func (r *trial) position(p timed.Place) int {
	i, _ := slices.BinarySearchFunc(r.model, p, func(m modelled, p timed.Place) int { return order(m.Place, p) })
	return i
}

func (r *trial) add(tx stream.Tx, p timed.Place, size int) {
	r.seq++
	p.Seq = r.seq
	m := modelled{timed.Item{Place: p, Number: r.seq, Value: fmt.Appendf(nil, "%-*d", size, r.seq)}, r.random.IntN(2) == 0}
	r.logic.records.Add(tx, m.Item, m.waits)
	r.model = slices.Insert(r.model, r.position(p), m)
}

func (r *trial) find(tx stream.Tx, p timed.Place) {
	at := r.position(p)
	below, ceiling := -1, -1
	for i, m := range r.model {
		if string(m.Key) == string(p.Key) && i < at {
			below = i
		} else if string(m.Key) == string(p.Key) && ceiling < 0 {
			ceiling = i
		}
	}
	r.expect("Below", r.logic.records.Below(tx, p), below)
	found := r.logic.records.Ceiling(tx, p)
	if r.expect("Ceiling", found, ceiling); found != nil {
		found.Mark = timed.Mark(r.random.IntN(4))
		r.model[ceiling].Mark = found.Mark
		r.logic.records.Save(tx, found)
	}
}

func (r *trial) endWaits(tx stream.Tx, beforeMs int64) {
	for {
		i := slices.IndexFunc(r.model, func(m modelled) bool { return m.waits && m.TimeMs < beforeMs })
		if timeMs, due := r.logic.records.FirstWaiting(tx, beforeMs); due != (i >= 0) || due && timeMs != r.model[i].TimeMs {
			r.t.Fatalf("FirstWaiting gives %d, %t, where the model has number %d", timeMs, due, i)
		} else if !due {
			return
		}
		keep := r.random.IntN(3) > 0
		r.logic.records.EndWait(tx, func(record *timed.Record) bool {
			r.expect("EndWait", record, i)
			record.Mark, r.model[i].Mark, r.model[i].waits = 3, 3, false
			return keep
		})
		if !keep {
			r.model = slices.Delete(r.model, i, i+1)
		}
	}
}

func (r *trial) expire(tx stream.Tx, beforeMs int64) {
	due := func(m modelled) bool { return !m.waits && m.TimeMs < beforeMs }
	r.logic.records.Expire(tx, beforeMs, func(record *timed.Record) {
		i := slices.IndexFunc(r.model, due)
		r.expect("Expire", record, i)
		r.model = slices.Delete(r.model, i, i+1)
	})
	r.expect("Expire", nil, slices.IndexFunc(r.model, due))
}

func TestAWindowStoreEqualsASortedListInMemorySpilledAndAfterRestarts(t *testing.T) {
	for seed := range uint64(18) {
		r, timeMs := newTrial(t, seed, []int{2 << 10, 40 << 10, 64 << 20}[seed%3]), now.UnixMilli()-1e6
		for range 1500 {
			timeMs += r.random.Int64N(4)
			p := timed.Place{Lane: 1, TimeMs: timeMs - r.random.Int64N(1+r.random.Int64N(400)), Key: fmt.Append(nil, "k", r.random.IntN(1+r.random.IntN(30)))}
			switch kind := r.random.IntN(100); {
			case kind == 0:
				testenv.Must(t, r.restart())
			case kind == 1: // outlives all others, and so holds up the log's head
				p.TimeMs = now.AddDate(1, 0, 0).UnixMilli()
				fallthrough
			case kind < 55:
				r.do(func(tx stream.Tx) { r.add(tx, p, []int{0, 10, 10, 3000}[r.random.IntN(4)]) })
			case kind < 85:
				r.do(func(tx stream.Tx) { r.find(tx, p) })
			default:
				r.do(func(tx stream.Tx) { r.endWaits(tx, timeMs-100); r.expire(tx, timeMs-300) })
			}
		}
		r.do(func(tx stream.Tx) { r.endWaits(tx, stream.AfterAll); r.expire(tx, stream.AfterAll) })
		if testenv.Must(t, r.restart()); len(r.Journal.State()) > 0 {
			t.Fatalf("seed %d: an empty store leaves %d keys", seed, len(r.Journal.State()))
		}
	}
}

func TestOneLongLivedRecordDoesNotKeepTheLogFromShrinking(t *testing.T) {
	r, timeMs := newTrial(t, 0, 64<<20), now.UnixMilli()-1e6
	r.do(func(tx stream.Tx) {
		r.add(tx, timed.Place{Lane: 1, TimeMs: now.UnixMilli(), Key: []byte("lasting")}, 10)
	})
	for i := range int64(3000) {
		r.do(func(tx stream.Tx) {
			r.add(tx, timed.Place{Lane: 1, TimeMs: timeMs + i, Key: []byte("brief")}, 1000)
			r.endWaits(tx, timeMs+i)
			r.expire(tx, timeMs+i)
		})
	}
	testenv.Must(t, r.restart())
	r.do(func(tx stream.Tx) { r.find(tx, timed.Place{Lane: 1, Key: []byte("lasting")}) })
	bytes := 0
	for _, value := range r.Journal.State() {
		bytes += len(value)
	}
	if bytes > 400<<10 {
		t.Errorf("two records take %d bytes of state", bytes)
	}
}

func TestALogThatLacksABlockIsRefused(t *testing.T) {
	r := newTrial(t, 0, 64<<20)
	r.do(func(tx stream.Tx) {
		r.add(tx, timed.Place{Lane: 1, Key: []byte("k")}, 10)
		r.logic.Log.Tail++
	})
	if err := r.restart(); !stream.IsFatal(err) || !strings.Contains(err.Error(), "lacks block 1") {
		t.Errorf("got %v", err)
	}
}
