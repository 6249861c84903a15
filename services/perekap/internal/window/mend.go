package window

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/pkg/event"
)

// A Mender commits after about this many keys and records.
const mendBudget = 4096

// Mender is a task's logic that reads no input, and instead makes windows what a Recount found.
type Mender struct {
	*Logic
	recounted Reader
	// next returns further findings, of any owner, and in the end none.
	next    func() ([]Finding, error)
	waiting []Finding
	spent   int
}

// NewMender returns the logic of one task. Recounted must also hold the entries of WasAside.
func NewMender(settings *Settings, partition int32, recounted Reader, next func() ([]Finding, error)) *Mender {
	return &Mender{Logic: New(settings, partition), recounted: recounted, next: next}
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

// Expire implements stream.Logic.
func (m *Mender) Expire(tx stream.Tx, _ time.Duration) (err error) {
	for m.spent < mendBudget {
		if len(m.waiting) == 0 {
			if m.waiting, err = m.next(); err != nil || len(m.waiting) == 0 {
				return err
			}
		}
		if f := m.waiting[0]; m.Owner(f.Log.Device) == m.partition {
			if f.StateDiffers {
				if err := m.rewrite(tx, f.Log.Device, m.number(f.Log.WindowStart.UnixMilli())); err != nil {
					return err
				}
			}
			tx.Emit(m.Correction(f.Log))
			m.spent++
		}
		m.waiting = m.waiting[1:]
	}
	m.spent = 0
	return stream.ErrMore
}

// rewrite changes nothing if it misses.
func (m *Mender) rewrite(tx stream.Tx, deviceID string, number int64) error {
	d, old, err := m.load(tx, deviceID, number)
	if err != nil {
		return err
	}
	oldIDs, err := old.allIDs(func(key []byte) (idChunk, error) { return stream.Load[idChunk](tx, key, decodeChunk) })
	if err != nil {
		return err
	}
	w, err := read[*window](m.recounted, m.windowKey(deviceID, number), decodeWindow)
	if err != nil {
		return err
	}
	ids, err := w.readIDs(m.recounted)
	if err != nil {
		return err
	}
	if old == nil && w != nil {
		if err := m.enqueue(tx, w, m.ledger.TimeMs); err != nil {
			return err
		}
	}
	m.replaceWindow(tx, old, w, ids)
	forgotten := cmp.Or(old, d.reopen(deviceID, number), new(window)).forgotten
	if err := m.rewriteDevice(tx, cmp.Or(d, new(device)), deviceID, number, w); err != nil {
		return err
	}
	return m.rebook(tx, deviceID, number, oldIDs, ids, forgotten)
}

func (m *Mender) replaceWindow(tx stream.Tx, old, w *window, ids idChunk) {
	if old != nil {
		tx.Delete(m.windowKey(old.device, old.number))
		for i := range old.sealedChunks() {
			tx.Delete(m.chunkKey(old, i))
			m.spent++
		}
	}
	if w == nil {
		return
	}
	// The window keeps its entry in the retirement queue.
	if old != nil {
		w.queuedMs, w.arrivalMs = old.queuedMs, max(w.arrivalMs, old.arrivalMs)
	}
	tx.Put(m.windowKey(w.device, w.number), w)
	for i := range w.sealedChunks() {
		tx.Put(m.chunkKey(w, i), slices.Clone(ids[i*idsPerChunk:(i+1)*idsPerChunk]))
		m.spent++
	}
}

func (m *Mender) rewriteDevice(tx stream.Tx, d *device, deviceID string, number int64, w *window) error {
	recounted, err := read[*device](m.recounted, m.deviceKey(deviceID), decodeDevice)
	if err != nil {
		return err
	}
	recounted = cmp.Or(recounted, new(device))
	for _, clock := range recounted.clocks {
		if timeMs, ok := d.clock(clock.partition); !ok || timeMs < clock.value {
			d.setClock(clock.partition, clock.value)
		}
	}
	switch {
	case w == nil && d.latestNumber == number:
		d.latest, d.latestNumber, d.latestAhead, d.latestRecounted = recounted.latest, recounted.latestNumber, recounted.latestAhead, true
	case w != nil && d.latestNumber == number:
		d.latest = w.totals
	case w != nil && recounted.latestNumber == number:
		d.offer(w, recounted.latestAhead)
	}
	if w != nil {
		d.highest = max(d.highest, number)
	} else if d.highest == number {
		d.highest = recounted.highest
	}
	d.highest = max(d.highest, d.latestNumber)
	tx.Put(m.deviceKey(deviceID), d)
	return nil
}

// rebook moves one record in the books for each event that the window lost or gained, and sets the lost ones aside.
// Forgotten is how many events the window had counted beside those of oldIDs.
func (m *Mender) rebook(tx stream.Tx, deviceID string, number int64, oldIDs, ids idChunk, forgotten int64) error {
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
		reason, err := m.recounted(string(eventKey(wasAsidePrefix, deviceID, number, id)))
		if err != nil {
			return err
		}
		if reason == nil && forgotten > 0 {
			forgotten--
			continue
		}
		move(reason, +1)
	}
	// The other forgotten events came again and were set aside, so those records were repeats.
	books.Counted, books.Duplicate = books.Counted-forgotten, books.Duplicate+forgotten
	for _, id := range lacking(oldIDs, ids) {
		data, err := m.recounted(string(eventKey(asidePrefix, deviceID, number, id)))
		if err != nil {
			return err
		}
		var r stream.Record
		if data != nil {
			if err := json.Unmarshal(data, &r); err != nil {
				return fmt.Errorf("the recount's copy of an event is damaged: %w", err)
			}
			tx.Emit(r)
			m.spent++
		}
		reason, _ := r.Header(stream.HeaderReason)
		move(reason, -1)
	}
	return nil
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
