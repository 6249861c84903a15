package window

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/pkg/event"
)

// mender makes a task's windows what a Recount found.
type mender struct {
	*Logic
	recounted Reader
}

// Correction is a summary that replaces a row even with a lower count. A count of zero removes the row.
func (s *Settings) Correction(summary event.Summary) stream.Record {
	if summary.Count == 0 {
		summary.LastEventAt = summary.WindowStart
	}
	r := s.summaryRecord(summary)
	r.Headers = []stream.Header{{Key: stream.HeaderReplay, Value: []byte("true")}}
	return r
}

// Mend repairs a window in one commit with its summary, if the window is this task's. Recounted must also hold the entries of WasAside.
func (l *Logic) Mend(tx stream.Tx, f Finding, recounted Reader) {
	if l.Owner(f.Log.Device) != l.partition {
		return
	}
	if f.StateDiffers {
		mender{l, recounted}.rewrite(tx, l.loadDevice(tx, f.Log.Device), l.number(f.Log.WindowStart.UnixMilli()))
	}
	tx.Emit(l.Correction(f.Log))
	tx.MayCommit()
}

func orAbort[T any](value T, err error) T {
	stream.Abort(err)
	return value
}

func (m mender) rewrite(tx stream.Tx, d *device, number int64) {
	old := m.loadWindow(tx, d, number)
	var oldIDs idChunk
	if old != nil {
		for chunk := range m.sealedIDs(tx, old) {
			oldIDs = append(oldIDs, chunk...)
		}
		oldIDs = append(oldIDs, old.newest...)
		m.deleteWindow(tx, d, old)
	}
	w := orAbort(read[*window](m.recounted, m.windowKey(d.id, number), decodeWindow))
	ids := orAbort(w.readIDs(m.recounted))
	if w != nil {
		m.storeWindow(tx, d, old, w, ids)
	}
	forgotten := cmp.Or(old, d.reopen(number), new(window)).forgotten
	m.rewriteDevice(tx, d, number, w)
	m.correctBooks(tx, d.id, number, oldIDs, ids, forgotten)
}

func (m mender) storeWindow(tx stream.Tx, d *device, old, w *window, ids idChunk) {
	if old == nil {
		m.setTimer(tx, w, m.ledger.TimeMs)
	} else {
		w.timerMs, w.arrivalMs = old.timerMs, max(w.arrivalMs, old.arrivalMs)
	}
	m.saveWindow(tx, d, w)
	for i := range w.sealedChunks() {
		tx.Put(m.chunkKey(w, i), slices.Clone(ids[i*idsPerChunk:(i+1)*idsPerChunk]))
	}
}

func (m mender) rewriteDevice(tx stream.Tx, d *device, number int64, w *window) {
	recounted := cmp.Or(orAbort(read[*device](m.recounted, m.deviceKey(d.id), decodeDevice)), new(device))
	for _, clock := range recounted.clocks {
		if timeMs, ok := d.clock(clock.partition); !ok || timeMs < clock.value {
			d.setClock(clock.partition, clock.value)
		}
	}
	switch {
	case w == nil && d.latestNumber == number:
		d.latest, d.latestNumber, d.latestAhead, d.latestRecounted = recounted.latest, recounted.latestNumber, recounted.latestAhead, true
		d.lastReading = recounted.lastReading
	case w != nil && d.latestNumber == number:
		d.latest, d.lastReading = w.totals, w.lastReading
	case w != nil && recounted.latestNumber == number:
		d.offer(w, recounted.latestAhead)
	}
	if w != nil {
		d.highest = max(d.highest, number)
	} else if d.highest == number {
		d.highest = recounted.highest
	}
	d.highest = max(d.highest, d.latestNumber)
	m.saveDevice(tx, d)
}

// correctBooks moves one record in the books for each event that the window lost or gained, and sets the lost ones aside.
// Forgotten is how many events the window had counted beside those of oldIDs.
func (m mender) correctBooks(tx stream.Tx, deviceID string, number int64, oldIDs, ids idChunk, forgotten int64) {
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
		reason := orAbort(m.recounted(string(eventKey(wasAsidePrefix, deviceID, number, id))))
		if reason == nil && forgotten > 0 {
			forgotten--
			continue
		}
		move(reason, +1)
	}
	// The other forgotten events came again and were set aside, so those records were repeats.
	books.Counted, books.Duplicate = books.Counted-forgotten, books.Duplicate+forgotten
	for _, id := range lacking(oldIDs, ids) {
		data := orAbort(m.recounted(string(eventKey(asidePrefix, deviceID, number, id))))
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
