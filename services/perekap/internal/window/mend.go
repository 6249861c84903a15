package window

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// mender makes a task's windows what a Recount found.
type mender struct {
	*Logic
	recounted Reader
}

// Mend repairs a window in one commit with its result, if the window is this task's. Recounted must also hold the entries of WasAside.
func (l *Logic) Mend(tx stream.Tx, f Finding, recounted Reader) {
	if l.Owner(f.Log.Key) != l.partition {
		return
	}
	if f.StateDiffers {
		mender{l, recounted}.rewrite(tx, l.loadKey(tx, f.Log.Key), f.Number)
	}
	if !f.HasNoRow {
		tx.Emit(f.Correction)
	}
	tx.MayCommit()
}

// NoteAmended follows a repair that has counted the events that came after their final results.
func (l *Logic) NoteAmended() { l.ledger.Amended = slices.Clone(l.ledger.Stepped) }

// MendLoneID takes an id's value in a recount of the whole log and in the live state, of which one may be nil.
func (l *Logic) MendLoneID(tx stream.Tx, stateKey string, recounted, live []byte) {
	switch {
	case l.Owner(groupKeyIn(stateKey)) != l.partition:
	case recounted == nil:
		tx.Delete([]byte(stateKey))
	case live == nil: // the sweep frees it again if it is past the horizon
		l.putLoneID(tx, stateKey, orAbort(decodeAs[loneID](stateKey, recounted, decodeLoneID)))
	}
	tx.MayCommit()
}

func orAbort[T any](value T, err error) T {
	stream.Abort(err)
	return value
}

func (m mender) rewrite(tx stream.Tx, k *keyState, number int64) {
	old := m.loadWindow(tx, k, number)
	var oldIDs idChunk
	if old != nil {
		for chunk := range m.sealedIDs(tx, old) {
			oldIDs = append(oldIDs, chunk...)
		}
		oldIDs = append(oldIDs, old.newest...)
		if m.deleteWindow(tx, k, old); m.gapMs > 0 {
			m.unlistSession(tx, old)
		}
	}
	w := orAbort(read[*window](m.recounted, m.windowKey(k.key, number), decodeWindow))
	ids := orAbort(w.readIDs(m.recounted))
	if w != nil {
		m.storeWindow(tx, k, old, w, ids)
	}
	forgotten := cmp.Or(old, k.reopen(number), new(window)).forgotten
	m.rewriteKey(tx, k, number, w)
	m.correctBooks(tx, k.key, number, oldIDs, ids, forgotten)
	gained := w.eventsWithoutIDs() - old.eventsWithoutIDs()
	m.ledger.Books.Counted, m.ledger.Books.Read = m.ledger.Books.Counted+gained, m.ledger.Books.Read+gained
}

// eventsWithoutIDs are those at home in the window, which may be nil, that correctBooks cannot tell apart.
func (w *window) eventsWithoutIDs() int64 {
	if w == nil {
		return 0
	}
	return w.count - w.guests - w.ids - w.forgotten
}

func (m mender) storeWindow(tx stream.Tx, k *keyState, old, w *window, ids idChunk) {
	if old != nil {
		w.timerMs, w.arrivalMs, w.written, w.backfillMs = old.timerMs, max(w.arrivalMs, old.arrivalMs), old.written, old.backfillMs
	} else if !m.isTotal(w.number) {
		m.setTimer(tx, w, m.ledger.TimeMs)
	}
	m.saveWindow(tx, k, w)
	if m.gapMs > 0 {
		m.listSession(tx, k.key, session{startMs: w.number}, w.number, w.lastMs())
	}
	if m.final && !w.written {
		m.await(tx, w)
	}
	for i := range w.sealedChunks() {
		tx.Put(m.chunkKey(w, i), slices.Clone(ids[i*idsPerChunk:(i+1)*idsPerChunk]))
	}
}

func (m mender) rewriteKey(tx stream.Tx, k *keyState, number int64, w *window) {
	recounted := cmp.Or(orAbort(read[*keyState](m.recounted, m.keyStateKey(k.key), decodeKeyState)), new(keyState))
	for _, clock := range recounted.clocks {
		if timeMs, ok := k.clock(clock.partition); !ok || timeMs < clock.value {
			k.setClock(clock.partition, clock.value)
		}
	}
	switch {
	case m.isTotal(number):
	case w == nil && k.latestNumber == number:
		k.latest, k.latestNumber, k.latestAhead, k.latestRecounted = recounted.latest, recounted.latestNumber, recounted.latestAhead, true
	case w != nil && k.latestNumber == number:
		k.setLatest(w)
	case w != nil && recounted.latestNumber == number:
		k.offer(w, recounted.latestAhead)
	}
	if w != nil {
		k.highest = max(k.highest, number)
	} else if k.highest == number {
		k.highest = recounted.highest
	}
	k.highest = max(k.highest, k.latestNumber)
	m.saveKey(tx, k)
}

// correctBooks moves one record in the books for each event that the window lost or gained, and sets the lost ones aside.
// Forgotten is how many events the window had counted beside those of oldIDs.
func (m mender) correctBooks(tx stream.Tx, groupKey string, number int64, oldIDs, ids idChunk, forgotten int64) {
	books := &m.ledger.Books
	// move takes an empty reason for an event whose set-aside record is gone, or that a fault left out or counted.
	move := func(reason []byte, toCounted int64) {
		books.Counted += toCounted
		if _, known := books.SetAside[string(reason)]; known {
			books.SetAside[string(reason)] -= toCounted
		} else {
			books.Read += toCounted
		}
	}
	for _, id := range lacking(ids, oldIDs) {
		reason := orAbort(m.recounted(string(eventKey(wasAsidePrefix, groupKey, number, id))))
		if reason == nil && forgotten > 0 {
			forgotten--
			continue
		}
		move(reason, +1)
	}
	// The other forgotten events came again and were set aside, so those records were repeats.
	books.Counted, books.Duplicate = books.Counted-forgotten, books.Duplicate+forgotten
	for _, id := range lacking(oldIDs, ids) {
		data := orAbort(m.recounted(string(eventKey(asidePrefix, groupKey, number, id))))
		var r stream.Record
		if data != nil {
			if err := json.Unmarshal(data, &r); err != nil {
				stream.Abort(fmt.Errorf("the recount's copy of an event is damaged: %w", err))
			}
			tx.Emit(r)
		}
		reason, _ := r.Header(stream.HeaderReason)
		move(reason, -1)
	}
}

// lacking returns the events that others does not have.
func lacking(ids, others idChunk) idChunk {
	var set idSet
	for chunk := range slices.Chunk(others, idsPerChunk) {
		set.addAll(chunk)
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id eventID) bool {
		other, found := set.find(id.digest)
		return found && other.sameContent(id)
	})
}
