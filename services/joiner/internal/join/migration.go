package join

import (
	"bytes"
	"cmp"
	"encoding/json"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/timed"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// migrationProgress is in the ledger from the first commit on state of version 1 until its tables with `key` are rebuilt.
type migrationProgress struct {
	Started bool `json:"started"`
	// StoreTimeMs is the ledger's from before. The tables' clocks start anew, so that they skip the same versions again.
	StoreTimeMs [2]int64 `json:"store_time_ms"`
	// Next is where reading goes on, by side and partition.
	Next       [2]map[int32]int64 `json:"next"`
	Unreadable [2]int64           `json:"unreadable"`
	// Corrected is the root of the last join key whose result was corrected.
	Corrected []byte `json:"corrected"`
}

// migrateLedger brings a ledger of version 1 up to date.
func (s *Settings) migrateLedger(ledger *Ledger, saved []byte) {
	// Version 1 numbered the phases of a record. An event was past phase 0 once it waited for the table.
	var old struct{ Progress struct{ Phase int } }
	_ = json.Unmarshal(saved, &old) // it was read as a Ledger already
	ledger.Progress.Stored = s.Kind != spec.StreamStream && old.Progress.Phase > 0

	ledger.TimeRules = make([]timeRules, len(spec.Sides))
	for _, side := range spec.Sides {
		figures := ledger.Sides[side]
		if s.Inputs[side].TimeField != "" && figures.Read > figures.SetAside {
			ledger.TimeRules[side].Zone = time.UTC.String() // as version 1 read every time without an offset
		}
		if s.IsKeyedTable(side) && figures.Read > 0 {
			ledger.Migration = &migrationProgress{StoreTimeMs: ledger.StoreTimeMs, Next: [2]map[int32]int64{{}, {}}}
		}
	}
}

// Migration rebuilds the tables with `key` that version 1 stored by join key alone, from their topics.
// Call Start, then Reread for what the task has read of those topics, then Settle for every key in the state, then Finish.
// Each of them may commit. After a crash all are called again, and skip what is done.
type Migration struct {
	logic    *Logic
	progress *migrationProgress
	decoder  *Decoder
	// complete is set for a side whose topic accounts for every row, so that a row that it lacks was replaced or deleted.
	complete [2]bool
}

// Migration returns nil if the state needs none.
func (l *Logic) Migration() *Migration {
	if l.ledger.Migration == nil {
		return nil
	}
	asStored := *l.Join
	for _, side := range spec.Sides {
		asStored.Inputs[side].TimeZone = cmp.Or(l.Inputs[side].TimeZone, time.UTC)
	}
	return &Migration{logic: l, progress: l.ledger.Migration, decoder: NewDecoder(&asStored, nil)}
}

// Start deletes the tables' timers, which name join keys where they now name rows.
func (m *Migration) Start(tx stream.Tx) {
	l := m.logic
	for _, side := range spec.Sides {
		if l.IsKeyedTable(side) && !m.progress.Started {
			l.ledger.StoreTimeMs[side] = beforeAll
			for range l.versions[side].Due(tx, afterAll) { // taking them deletes them
			}
		}
	}
	m.progress.Started = true
}

// Decode reads a record as version 1 did.
func (m *Migration) Decode(side spec.Side, r *stream.Record, now time.Time) Entry {
	return m.decoder.Decode(side, r, now)
}

// Reread applies records to their rows. They were counted and joined before.
func (m *Migration) Reread(tx stream.Tx, entries []Entry) {
	l := m.logic
	for i := range entries {
		l.Prefetch(&entries[i], tx)
		timed.Peek(tx, l.keyRoot(entries[i].Key), timed.Place{})
	}
	for i := range entries {
		e := &entries[i]
		if l.sweep(tx, e.Side); e.Record.Offset >= m.progress.Next[e.Side][e.Record.Partition] {
			m.reread(e, tx)
			tx.MayCommit()
		}
	}
}

func (m *Migration) reread(e *Entry, tx stream.Tx) {
	l, p := m.logic, placeAt(e.Side, 0)
	if l.isVersioned(e.Side) {
		p.TimeMs = e.TimeMs
	}
	if e.Fault == nil && e.Key != nil {
		if stored := timed.At(tx, l.keyRoot(e.Key), p); stored != nil && bytes.Equal(stored.Item().Value, e.Record.Value) {
			stored.Item().Mark = matched
			stored.Save(tx)
		}
	}
	l.applyRow(e, tx)
	if e.Fault != nil {
		m.progress.Unreadable[e.Side]++
	}
	m.progress.Next[e.Side][e.Record.Partition] = e.Record.Offset + 1
}

// ReadAll tells what was read of a side's partitions. It reports whether that accounts for every stored row.
func (m *Migration) ReadAll(side spec.Side, extents []stream.Extent) bool {
	var offsets int64
	trimmed := false
	for _, extent := range extents {
		offsets, trimmed = offsets+extent.End, trimmed || extent.Start > 0
	}
	// A topic with fewer offsets than records were read from it was created again.
	figures := m.logic.ledger.Sides[side]
	m.complete[side] = !trimmed && offsets >= figures.Read && m.progress.Unreadable[side] <= figures.SetAside
	return m.complete[side]
}

// RootToSettle returns the argument for Settle that a key of the state calls for, if any.
func RootToSettle(stateKey string) (root string, ok bool) {
	if stateKey == "" || stateKey[0] != timed.KeyPrefix && stateKey[0] != rowsPrefix {
		return "", false
	}
	return string(timed.KeyPrefix) + stateKey[1:], true
}

// Settle corrects the results of some join keys, and removes what version 1 stored for them. The roots must come in order.
func (m *Migration) Settle(tx stream.Tx, roots []string) {
	for _, root := range roots {
		timed.Peek(tx, []byte(root), timed.Place{})
		timed.Peek(tx, rowsRoot([]byte(root[1:])), timed.Place{})
	}
	for _, root := range roots {
		key := []byte(root[1:])
		if root > string(m.progress.Corrected) {
			m.correctResult(tx, key)
			m.progress.Corrected = []byte(root)
			tx.MayCommit()
		}
		for _, side := range spec.Sides {
			if m.logic.IsKeyedTable(side) {
				m.removeStored(tx, side, key)
			}
		}
	}
}

// rows returns the row that version 1 had for a join key, and the one that it has after the migration.
func (m *Migration) rows(state stream.View, side spec.Side, key []byte) (was, is *timed.Item) {
	was, is = newest(state, m.logic.keyRoot(key), side, afterAll), m.logic.version(state, side, key, afterAll)
	if is == nil && was != nil && was.Mark != matched && !m.complete[side] {
		is = was // the topic cannot tell what became of it
	}
	return live(was), live(is)
}

// correctResult writes a table-table join's result again if it rested on a row that was moved, or was deleted or kept wrongly.
func (m *Migration) correctResult(tx stream.Tx, key []byte) {
	l := m.logic
	if l.Kind != spec.TableTable {
		return
	}
	var was, is Pair
	for _, side := range spec.Sides {
		before, after := m.rows(tx, side, key)
		was[side], is[side] = cmp.Or(before, new(timed.Item)).Value, cmp.Or(after, new(timed.Item)).Value
	}
	hasResult := func(p Pair) bool {
		return (p[spec.Left] != nil || l.Preserves(spec.Right)) && (p[spec.Right] != nil || l.Preserves(spec.Left)) && (p[spec.Left] != nil || p[spec.Right] != nil)
	}
	left := &timed.Item{Place: placeAt(spec.Left, 0), Number: tx.NowMs(), Value: is[spec.Left]}
	switch {
	case bytes.Equal(was[spec.Left], is[spec.Left]) && bytes.Equal(was[spec.Right], is[spec.Right]):
	case hasResult(is):
		l.emitResult(tx, key, left, &timed.Item{Place: placeAt(spec.Right, 0), Value: is[spec.Right]})
	case hasResult(was):
		l.emitTombstone(tx, key, left, nil)
	}
}

// removeStored removes a join key's items of version 1, oldest first.
func (m *Migration) removeStored(tx stream.Tx, side spec.Side, key []byte) {
	for l := m.logic; ; tx.MayCommit() {
		at := timed.Ceiling(tx, l.keyRoot(key), placeAt(side, beforeAll))
		if at == nil {
			return
		}
		if stored := *at.Item(); stored.Value != nil && stored.Mark != matched {
			m.keepAnonymous(tx, key, stored)
		}
		l.drop(tx, at, key)
	}
}

// keepAnonymous keeps a row or a version whose record the topic no longer has, for as long as it may hold.
func (m *Migration) keepAnonymous(tx stream.Tx, key []byte, stored timed.Item) {
	l, side, id := m.logic, sideOf(&stored), anonymousRow(key)
	next := timed.Ceiling(tx, l.keyRoot(key), placeAt(side, stored.TimeMs+1))
	_, current := m.rows(tx, side, key)
	holds := next == nil && !m.complete[side] && current != nil && bytes.Equal(current.Value, stored.Value)
	if !holds && !l.isVersioned(side) {
		return
	}
	if !holds {
		// The end goes first, so that the version is never taken for the key's row.
		end := timed.Item{Place: placeAt(side, max(stored.TimeMs, m.progress.StoreTimeMs[side])+1)}
		if next != nil {
			end.TimeMs = next.Item().TimeMs
		}
		if timed.At(tx, indexRoot(side, id), end.Place) == nil {
			l.putRow(tx, id, nil, end)
		}
	}
	l.putRow(tx, id, key, stored)
}

// Finish lets the task go on with its inputs.
func (m *Migration) Finish(stream.Tx) {
	ledger := m.logic.ledger
	for _, side := range spec.Sides {
		ledger.StoreTimeMs[side] = max(ledger.StoreTimeMs[side], m.progress.StoreTimeMs[side])
	}
	ledger.Migration = nil
}
