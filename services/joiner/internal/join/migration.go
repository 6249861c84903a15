package join

import (
	"bytes"
	"cmp"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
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
func (s *Settings) migrateLedger(ledger *Ledger) {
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
// Each change that it returns may return ErrMiss or ErrMore. After a crash all are made again, and skip what is done.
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
	return &Migration{logic: l, progress: l.ledger.Migration, decoder: NewDecoder(&asStored)}
}

// Start empties the tables' queues, which name join keys where they now name rows.
func (m *Migration) Start(tx stream.Tx) error {
	l := m.logic
	for _, side := range spec.Sides {
		for l.IsKeyedTable(side) && !m.progress.Started {
			l.ledger.StoreTimeMs[side] = beforeAll
			first, err := l.kept[side].head(tx, afterAll)
			if err != nil {
				return err
			} else if first == nil {
				break
			}
			l.kept[side].pop(tx, first)
			if err := l.spend(0); err != nil {
				return err
			}
		}
	}
	m.progress.Started = true
	return nil
}

// Decode reads a record as version 1 did.
func (m *Migration) Decode(side spec.Side, r *stream.Record, now time.Time) Entry {
	return m.decoder.Decode(side, r, now)
}

// Reread applies records to their rows. They were counted and joined before.
func (m *Migration) Reread(entries []Entry) func(stream.Tx) error {
	l, prefetched := m.logic, false
	return func(tx stream.Tx) error {
		for i := 0; !prefetched && i < len(entries); i++ {
			l.Prefetch(&entries[i], tx)
			_, _ = find(tx, l.keyRoot(entries[i].Key), place{})
		}
		for prefetched = true; len(entries) > 0; entries = entries[1:] {
			e := &entries[0]
			if err := l.sweep(tx, e.Side); err != nil {
				return err
			}
			if e.Record.Offset < m.progress.Next[e.Side][e.Record.Partition] {
				continue
			}
			if err := m.reread(e, tx); err != nil {
				return err
			}
			if err := l.spend(len(e.Record.Value)); err != nil {
				return err
			}
		}
		return nil
	}
}

func (m *Migration) reread(e *Entry, tx stream.Tx) error {
	l, p := m.logic, place{side: e.Side}
	if l.isVersioned(e.Side) {
		p.timeMs = e.TimeMs
	}
	if e.Fault == nil && e.Key != nil {
		stored, err := find(tx, l.keyRoot(e.Key), p)
		if err != nil {
			return err
		}
		if stored.isAt(p) && bytes.Equal(stored.item().value, e.Record.Value) {
			stored.item().fate = matched
			stored.save(tx)
		}
	}
	if _, _, err := l.applyRow(e, tx); err != nil {
		return err
	}
	if e.Fault != nil {
		m.progress.Unreadable[e.Side]++
	}
	m.progress.Next[e.Side][e.Record.Partition] = e.Record.Offset + 1
	return nil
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
	if stateKey == "" || stateKey[0] != keyPrefix && stateKey[0] != rowsPrefix {
		return "", false
	}
	return string(keyPrefix) + stateKey[1:], true
}

// Settle corrects the results of some join keys, and removes what version 1 stored for them. The roots must come in order.
func (m *Migration) Settle(roots []string) func(stream.Tx) error {
	prefetched := false
	return func(tx stream.Tx) error {
		for i := 0; !prefetched && i < len(roots); i++ {
			_, _ = find(tx, []byte(roots[i]), place{})
			_, _ = find(tx, rowsRoot([]byte(roots[i][1:])), place{})
		}
		for prefetched = true; len(roots) > 0; roots = roots[1:] {
			root := []byte(roots[0])
			if bytes.Compare(root, m.progress.Corrected) > 0 {
				if err := m.correctResult(tx, root[1:]); err != nil {
					return err
				}
				m.progress.Corrected = root
				if err := m.logic.spend(0); err != nil {
					return err
				}
			}
			for _, side := range spec.Sides {
				if err := m.removeStored(tx, side, root[1:]); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

// rows returns the row that version 1 had for a join key, and the one that it has after the migration.
func (m *Migration) rows(state stream.View, side spec.Side, key []byte) (was, is *item, err error) {
	if was, err = newest(state, m.logic.keyRoot(key), side, afterAll); err != nil {
		return nil, nil, err
	}
	if is, err = m.logic.version(state, side, key, afterAll); is == nil && was != nil && was.fate != matched && !m.complete[side] {
		is = was // the topic cannot tell what became of it
	}
	return live(was), live(is), err
}

// correctResult writes a table-table join's result again if it rested on a row that was moved, or was deleted or kept wrongly.
func (m *Migration) correctResult(tx stream.Tx, key []byte) error {
	l := m.logic
	if l.Kind != spec.TableTable {
		return nil
	}
	var was, is Pair
	for _, side := range spec.Sides {
		before, after, err := m.rows(tx, side, key)
		if err != nil {
			return err
		}
		was[side], is[side] = cmp.Or(before, new(item)).value, cmp.Or(after, new(item)).value
	}
	hasResult := func(p Pair) bool {
		return (p[spec.Left] != nil || l.Preserves(spec.Right)) && (p[spec.Right] != nil || l.Preserves(spec.Left)) && (p[spec.Left] != nil || p[spec.Right] != nil)
	}
	left := &item{place: place{side: spec.Left}, number: tx.NowMs(), value: is[spec.Left]}
	switch {
	case bytes.Equal(was[spec.Left], is[spec.Left]) && bytes.Equal(was[spec.Right], is[spec.Right]):
	case hasResult(is):
		l.emitResult(tx, key, left, &item{place: place{side: spec.Right}, value: is[spec.Right]})
	case hasResult(was):
		l.emitTombstone(tx, key, left, nil)
	}
	return nil
}

// removeStored removes a join key's items of version 1, oldest first.
func (m *Migration) removeStored(tx stream.Tx, side spec.Side, key []byte) error {
	l := m.logic
	for l.IsKeyedTable(side) {
		at, err := ceiling(tx, l.keyRoot(key), place{side: side, timeMs: beforeAll})
		if at == nil {
			return err
		}
		stored := *at.item()
		if stored.value != nil && stored.fate != matched {
			if err := m.keepAnonymous(tx, key, stored); err != nil {
				return err
			}
		}
		l.drop(tx, at, key)
		if err := l.spend(len(stored.value)); err != nil {
			return err
		}
	}
	return nil
}

// keepAnonymous keeps a row or a version whose record the topic no longer has, for as long as it may hold.
func (m *Migration) keepAnonymous(tx stream.Tx, key []byte, stored item) error {
	l, side, id := m.logic, stored.side, anonymousRow(key)
	next, err := ceiling(tx, l.keyRoot(key), place{side: side, timeMs: stored.timeMs + 1})
	if err != nil {
		return err
	}
	_, current, err := m.rows(tx, side, key)
	if err != nil {
		return err
	}
	holds := next == nil && !m.complete[side] && current != nil && bytes.Equal(current.value, stored.value)
	if !holds && !l.isVersioned(side) {
		return nil
	}
	if !holds {
		// The end goes first, so that the version is never taken for the key's row.
		end := item{place: place{side: side, timeMs: max(stored.timeMs, m.progress.StoreTimeMs[side]) + 1}}
		if next != nil {
			end.timeMs = next.item().timeMs
		}
		taken, err := find(tx, indexRoot(side, id), end.place)
		if err == nil && !taken.isAt(end.place) {
			_, err = l.putRow(tx, id, nil, end)
		}
		if err != nil {
			return err
		}
	}
	_, err = l.putRow(tx, id, key, stored)
	return err
}

// Finish lets the task go on with its inputs.
func (m *Migration) Finish(stream.Tx) error {
	ledger := m.logic.ledger
	for _, side := range spec.Sides {
		ledger.StoreTimeMs[side] = max(ledger.StoreTimeMs[side], m.progress.StoreTimeMs[side])
	}
	ledger.Migration = nil
	return nil
}
