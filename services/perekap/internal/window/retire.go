package window

import (
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/timed"
)

// A window is retired at the exact instant that isRetired gives, whether or not its
// state is still there. The sweep in this file only frees that state, a little later.

const (
	windowsPerBitmap = 1024
	// One call of Expire frees about this many keys, which is more than a batch can add, and delays the next batch little.
	sweepBudget = 4096
)

// sweepSlackMs is how long past the horizon a timer waits. It lets one timer
// serve a window from its first event to its last.
func (s *Settings) sweepSlackMs() int64 { return min(s.Window+s.Grace, s.Horizon/4).Milliseconds() }

// setTimer has the window swept a horizon after the given time. The caller saves the window.
func (l *Logic) setTimer(tx stream.Tx, w *window, nowMs int64) {
	w.timerMs = nowMs
	l.timers.Set(tx, timed.Place{TimeMs: nowMs, Key: []byte(w.device), Seq: w.number})
}

// Expire implements stream.Logic.
func (l *Logic) Expire(tx stream.Tx, _ time.Duration) {
	var keys int64
	for timer := range l.timers.Due(tx, l.ledger.TimeMs-l.Horizon.Milliseconds()-l.sweepSlackMs()+1) {
		d := l.loadDevice(tx, string(timer.Key))
		if w := l.loadWindow(tx, d, timer.Seq); w != nil && w.timerMs == timer.TimeMs {
			l.sweep(tx, d, w)
			keys += w.sealedChunks()
		}
		if keys++; keys >= sweepBudget {
			return
		}
	}
}

func (l *Logic) prefetchSweep(cache stream.Cache, timer timed.Place) {
	deviceID := string(timer.Key)
	cache.Peek(l.deviceKey(deviceID), decodeDevice)
	cache.Peek(l.windowKey(deviceID, timer.Seq), decodeWindow)
	cache.Peek(l.retiredKey(deviceID, timer.Seq), decodeBitmap)
}

func (l *Logic) sweep(tx stream.Tx, d *device, w *window) {
	if !l.isRetired(d, w, l.ledger.TimeMs) { // its device keeps it, or it is dated in the future
		l.setTimer(tx, w, l.ledger.TimeMs)
		l.saveWindow(tx, d, w)
		return
	}
	l.deleteWindow(tx, d, w)
	key := l.retiredKey(d.id, w.number)
	tx.Put(key, stream.Load[bitmap](tx, key, decodeBitmap).with(w.number))
	if !d.mayHaveRetired(w.number) {
		d.anyRetired, d.lastRetired = true, w.number
		l.saveDevice(tx, d)
	}
}

// wasRetired answers for a window that has no state.
func (l *Logic) wasRetired(state stream.View, d *device, number int64) bool {
	return d.mayHaveRetired(number) && stream.Load[bitmap](state, l.retiredKey(d.id, number), decodeBitmap).has(number)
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
