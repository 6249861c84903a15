package join

import (
	"errors"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/timed"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// Held is a record or a row in the state.
type Held struct {
	// Value is nil for a deletion.
	Value []byte
	// Time is zero for a row of a plain table.
	Time time.Time
	// State is "waiting", "matched", "expired" or, in a table, "row" or "replaced".
	State string
	// WaitsUntil is the stream time after which a waiting record gets its verdict.
	WaitsUntil time.Time
	// KeptUntil is the time on its own side at which a stream's record can no longer be joined, or a row was replaced.
	KeptUntil time.Time
}

// StreamTime is the task's clock, or zero before its first record.
func (l *Ledger) StreamTime() time.Time {
	if l.StreamTimeMs == beforeAll {
		return time.Time{}
	}
	return time.UnixMilli(l.StreamTimeMs)
}

// Explain returns the newest of what a task holds for a key on one side, newest first.
func (s *Settings) Explain(state stream.View, ledger *Ledger, side spec.Side, key []byte, limit int) (held []Held, err error) {
	if ledger.Migration != nil {
		return nil, errors.New("the join is reading its table again to migrate its state; try again shortly")
	}
	l := Logic{Settings: s, ledger: ledger}
	below := l.itemsOf(state, side, key)
	for it := below(placeAt(side, afterAll)); it != nil && len(held) < limit; it = below(it.Place) {
		h := Held{Value: it.Value, Time: time.UnixMilli(it.TimeMs), State: [...]string{"waiting", "waiting", "matched", "expired"}[it.Mark%4]}
		switch {
		case it.Mark == ended:
			h.State, h.KeptUntil = "replaced", time.UnixMilli(it.Number)
		case s.IsTable(side) && !l.isVersioned(side):
			h.State, h.Time = "row", time.Time{}
		case s.IsTable(side):
			h.State = "row"
		case it.Mark <= announced:
			h.WaitsUntil = time.UnixMilli(it.TimeMs + s.waitMs(side))
		case it.TimeMs <= l.goneUpTo(side):
			continue // it only awaits deletion
		}
		if s.Kind == spec.StreamStream {
			h.KeptUntil = h.Time.Add(s.Retention())
		}
		held = append(held, h)
	}
	return held, nil
}

// itemsOf returns a function that finds a key's last record or row before a place, or nil.
func (l *Logic) itemsOf(state stream.View, side spec.Side, key []byte) func(timed.Place) *timed.Item {
	if l.IsTable(side) {
		return func(p timed.Place) *timed.Item { return timed.Below(state, l.tableRoot(side, key), p).Item() }
	}
	records := l.ledger.openRecords(state, side)
	return func(p timed.Place) *timed.Item {
		if record := records.Below(state, p.WithKey(key)); record != nil {
			return &record.Item
		}
		return nil
	}
}
