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
func (s *Settings) sweepSlackMs() int64 {
	return min((s.Window+s.Grace).Milliseconds()+s.gapMs, s.Horizon.Milliseconds()/4)
}

// setTimer has the window swept a horizon after the given time. The caller saves the window.
func (l *Logic) setTimer(tx stream.Tx, w *window, nowMs int64) {
	w.timerMs = nowMs
	l.timers.Set(tx, placeOf(w, nowMs))
}

// Expire implements stream.Logic.
func (l *Logic) Expire(tx stream.Tx, _ time.Duration) {
	if l.final {
		l.writeDue(tx)
	}
	l.sweepWindows(tx, l.timeMs(tx))
	if l.gapMs > 0 || !l.isTimed() {
		l.sweepLoneIDs(tx, l.timeMs(tx))
	}
}

func (l *Logic) sweepWindows(tx stream.Tx, nowMs int64) {
	var keys int64
	for timer := range l.timers.Due(tx, nowMs-l.Horizon.Milliseconds()-l.sweepSlackMs()+1) {
		k := l.loadKey(tx, string(timer.Key))
		if w := l.loadWindow(tx, k, timer.Seq); w != nil && w.timerMs == timer.TimeMs {
			l.sweep(tx, k, w, nowMs)
			keys += w.sealedChunks()
		}
		if keys++; keys >= sweepBudget*(1+l.overlap()) {
			return
		}
	}
}

func (l *Logic) prefetchWindow(cache stream.Cache, timer timed.Place) {
	cache.Peek(l.keyStateKey(string(timer.Key)), decodeKeyState)
	cache.Peek(l.windowKey(string(timer.Key), timer.Seq), decodeWindow)
}

func (l *Logic) prefetchSweep(cache stream.Cache, timer timed.Place) {
	if l.prefetchWindow(cache, timer); l.gapMs > 0 {
		cache.Peek(l.pageKey(string(timer.Key), l.pageOf(timer.Seq)), decodeSessionPage)
	} else {
		cache.Peek(l.retiredKey(string(timer.Key), timer.Seq), decodeBitmap)
	}
}

func (l *Logic) sweep(tx stream.Tx, k *keyState, w *window, nowMs int64) {
	if !l.isRetired(k, w, nowMs) { // its key keeps it, it is dated in the future, or it is yet to be written
		l.setTimer(tx, w, nowMs)
		l.saveWindow(tx, k, w)
		return
	}
	l.deleteWindow(tx, k, w)
	if l.gapMs > 0 {
		l.listSession(tx, k.key, session{w.number, w.lastMs(), true}, w.number, w.lastMs())
		return
	}
	key := l.retiredKey(k.key, w.number)
	tx.Put(key, stream.Load[bitmap](tx, key, decodeBitmap).with(w.number))
	if !k.mayHaveRetired(w.number) {
		k.anyRetired, k.lastRetired = true, w.number
		l.saveKey(tx, k)
	}
}

// wasRetired answers for a window that has no state.
func (l *Logic) wasRetired(state stream.View, k *keyState, number int64) bool {
	return k.mayHaveRetired(number) && stream.Load[bitmap](state, l.retiredKey(k.key, number), decodeBitmap).has(number)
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
