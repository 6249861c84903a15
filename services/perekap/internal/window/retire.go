package window

import (
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// A window is retired at the exact instant that isRetired gives, whether or not its
// state is still there. The sweep in this file only frees that state, a little
// later. Since the horizon is constant and the task's time never goes back, a
// plain queue is in order of deadline.

const (
	entriesPerPage   = 128
	windowsPerBitmap = 1024
	// One call of Expire frees about this many keys, which is more than a batch can add.
	sweepBudget = 4096
)

// sweepSlackMs is how long past the horizon an entry waits. It lets one entry
// serve a window from its first event to its last.
func (s *Settings) sweepSlackMs() int64 { return min(s.Window+s.Grace, s.Horizon/4).Milliseconds() }

func (l *Logic) isDue(e queueEntry) bool {
	return e.queuedMs+l.Horizon.Milliseconds()+l.sweepSlackMs() <= l.ledger.TimeMs
}

// enqueue changes nothing if it misses. The caller saves the window.
func (l *Logic) enqueue(tx stream.Tx, w *window, nowMs int64) error {
	page := new(queuePage)
	if l.ledger.QueueTail%entriesPerPage != 0 {
		var err error
		if page, err = l.loadPage(tx, l.ledger.QueueTail); err != nil {
			return err
		}
	}
	w.queuedMs = nowMs
	page.entries = append(page.entries, queueEntry{device: w.device, number: w.number, queuedMs: nowMs})
	tx.Put(l.queueKey(l.ledger.QueueTail), page)
	l.ledger.QueueTail++
	return nil
}

func (l *Logic) loadPage(state stream.View, entry int64) (*queuePage, error) {
	page, err := stream.Load[*queuePage](state, l.queueKey(entry), decodeQueuePage)
	if err == nil && page == nil {
		err = stream.Fatalf("the state lacks part of its retirement queue; empty the working copy, and it is rebuilt from the changelog")
	}
	return page, err
}

// Expire implements stream.Logic.
func (l *Logic) Expire(tx stream.Tx, _ time.Duration) error {
	for l.swept < sweepBudget && l.ledger.QueueHead < l.ledger.QueueTail {
		page, err := l.loadPage(tx, l.ledger.QueueHead)
		if err != nil {
			return err
		}
		waiting := page.entries[l.ledger.QueueHead%entriesPerPage:]
		if !l.isDue(waiting[0]) {
			break
		}
		if err := l.sweep(tx, waiting[0]); err != nil {
			for _, e := range waiting[1:] {
				if l.isDue(e) {
					_, _, _, _ = l.loadForSweep(tx, e) // joins the same fetch
				}
			}
			return err
		}
		if (l.ledger.QueueHead+1)%entriesPerPage == 0 {
			tx.Delete(l.queueKey(l.ledger.QueueHead))
		}
		l.ledger.QueueHead++
		l.swept++
	}
	l.swept = 0
	return nil
}

func (l *Logic) loadForSweep(state stream.View, e queueEntry) (*device, *window, bitmap, error) {
	retired, bitmapErr := stream.Load[bitmap](state, l.retiredKey(e.device, e.number), decodeBitmap)
	d, w, err := l.load(state, e.device, e.number)
	if err == nil {
		err = bitmapErr
	}
	return d, w, retired, err
}

func (l *Logic) sweep(tx stream.Tx, e queueEntry) error {
	d, w, retired, err := l.loadForSweep(tx, e)
	if err != nil || w == nil || w.queuedMs != e.queuedMs {
		return err
	}
	if !l.isRetired(d, w, l.ledger.TimeMs) { // its device keeps it, or it is dated in the future
		if err := l.enqueue(tx, w, l.ledger.TimeMs); err != nil {
			return err
		}
		tx.Put(l.windowKey(w.device, w.number), w)
		return nil
	}
	tx.Delete(l.windowKey(w.device, w.number))
	for chunk := range w.sealedChunks() {
		tx.Delete(l.chunkKey(w, chunk))
		l.swept++
	}
	tx.Put(l.retiredKey(w.device, w.number), retired.with(w.number))
	if !d.anyRetired || w.number > d.lastRetired {
		d.anyRetired, d.lastRetired = true, w.number
		tx.Put(l.deviceKey(w.device), d)
	}
	return nil
}

// wasRetired answers for a window that has no state.
func (l *Logic) wasRetired(state stream.View, d *device, deviceID string, number int64) (bool, error) {
	if d == nil || !d.anyRetired || number > d.lastRetired {
		return false, nil
	}
	retired, err := stream.Load[bitmap](state, l.retiredKey(deviceID, number), decodeBitmap)
	return retired.has(number), err
}

// bitmap has a bit for each of windowsPerBitmap windows, without its trailing zero bytes.
type bitmap []byte

func bitOf(number int64) (index int, mask byte) {
	bit := number & (windowsPerBitmap - 1)
	return int(bit / 8), 1 << (bit % 8)
}

func (b bitmap) has(number int64) bool {
	index, mask := bitOf(number)
	return index < len(b) && b[index]&mask != 0
}

func (b bitmap) with(number int64) bitmap {
	index, mask := bitOf(number)
	next := make(bitmap, max(len(b), index+1))
	copy(next, b)
	next[index] |= mask
	return next
}

func (b bitmap) Encode(buf []byte) []byte    { return append(buf, b...) }
func (b bitmap) Size() (encoded, memory int) { return len(b), 24 + len(b) }

func decodeBitmap(_ string, data []byte) (stream.Value, error) { return bitmap(data), nil }

type queuePage struct{ entries []queueEntry }

type queueEntry struct {
	device   string
	number   int64
	queuedMs int64
}

func (p *queuePage) Encode(buf []byte) []byte {
	buf = stream.PackInts(buf, int64(len(p.entries)))
	for _, e := range p.entries {
		buf = stream.PackInts(stream.PackString(buf, e.device), e.number, e.queuedMs)
	}
	return buf
}

func (p *queuePage) Size() (encoded, memory int) { return 24 * len(p.entries), 48 * cap(p.entries) }

func decodeQueuePage(_ string, data []byte) (stream.Value, error) {
	u := stream.Unpacker{Data: data}
	p := new(queuePage)
	for range u.Count() {
		p.entries = append(p.entries, queueEntry{device: string(u.Bytes()), number: u.Int(), queuedMs: u.Int()})
	}
	return p, u.Done()
}
