package window

import (
	"math"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/timed"
)

// With emit: final, a window is written once. Its timers only say when to look at it, so one too many does no harm.

func placeOf(w *window, timeMs int64) timed.Place {
	return timed.Place{TimeMs: timeMs, Key: []byte(w.key), Seq: w.number}
}

// noteArrival follows each event that a window counts.
func (l *Logic) noteArrival(tx stream.Tx, w *window, arrivedMs int64) {
	// An old timestamp says nothing of when a record came. The frontier does, but it lags a little behind the clock.
	if frontierMs := tx.Frontier().ArrivalMs; frontierMs > arrivedMs {
		if arrivedMs = frontierMs; tx.NowMs()-frontierMs < l.Grace.Milliseconds() {
			arrivedMs = tx.NowMs()
		}
	}
	if w.backfillMs > 0 || w.count == 1 && arrivedMs >= l.endOf(w)+l.Grace.Milliseconds() {
		w.backfillMs = max(w.backfillMs, min(arrivedMs, tx.NowMs()), 1)
	}
	if w.count == 1 {
		l.await(tx, w)
	}
}

// await enters a window among those that are yet to be written.
func (l *Logic) await(tx stream.Tx, w *window) {
	place := placeOf(w, l.startMs(w.number))
	l.ledger.Put(tx, timed.Seek(tx, []byte(unwrittenRoot), place), timed.Item{Place: place, Number: place.TimeMs})
	l.ending.Set(tx, placeOf(w, l.endOf(w)))
}

func (l *Logic) stopAwaiting(tx stream.Tx, w *window) {
	timed.At(tx, []byte(unwrittenRoot), placeOf(w, l.startMs(w.number))).Remove(tx)
}

// passedMs is the latest end of a window for which every origin has been read far enough.
func (l *Logic) passedMs(tx stream.Tx) int64 {
	frontier := tx.Frontier()
	return min(frontier.ArrivalMs-l.Grace.Milliseconds(), frontier.CompleteMs)
}

// writeDue writes the windows that the frontier has passed.
func (l *Logic) writeDue(tx stream.Tx) {
	l.writeUpTo(tx, l.passedMs(tx), tx.Frontier().ArrivalMs-l.Grace.Milliseconds())
}

// writeEnded waits for no grace.
func (l *Logic) writeEnded(tx stream.Tx, nowMs int64) { l.writeUpTo(tx, nowMs, stream.AfterAll) }

// writeUpTo writes the windows that end by endMs, unless their backfill has had an event since pausedMs.
func (l *Logic) writeUpTo(tx stream.Tx, endMs, pausedMs int64) {
	consider := func(timer timed.Place) {
		k := l.loadKey(tx, string(timer.Key))
		switch w := l.loadWindow(tx, k, timer.Seq); {
		case w == nil || w.written:
		case w.backfillMs > 0 && w.backfillMs >= pausedMs:
			l.pausing.Set(tx, placeOf(w, w.backfillMs))
		case l.endOf(w) > endMs:
			l.ending.Set(tx, placeOf(w, l.endOf(w)))
		default:
			l.write(tx, k, w)
		}
	}
	if l.pausing.AnyBefore(pausedMs) {
		for timer := range l.pausing.Due(tx, pausedMs) {
			consider(timer)
		}
	}
	if l.ending.AnyBefore(endMs + 1) {
		for timer := range l.ending.Due(tx, endMs+1) {
			consider(timer)
		}
	}
}

func (l *Logic) write(tx stream.Tx, k *keyState, w *window) {
	l.stopAwaiting(tx, w)
	w.written, w.backfillMs = true, 0
	l.saveWindow(tx, k, w)
	l.publish(w)
	if !k.anyWritten || w.number > k.lastWritten {
		k.anyWritten, k.lastWritten = true, w.number
		l.saveKey(tx, k)
	}
}

// Hold implements stream.Holder. A window that has no event yet may still get one.
func (l *Logic) Hold(tx stream.Tx) stream.Hold {
	if !l.final || l.partition >= l.Owners {
		return stream.Hold{FromMs: stream.AfterAll}
	}
	fromMs := l.passedMs(tx)
	if fromMs > earliestTime.UnixMilli() {
		fromMs = l.startMs(l.firstNumber(fromMs, l.number(fromMs))) - l.gapMs
	}
	if first := timed.Ceiling(tx, []byte(unwrittenRoot), timed.Place{TimeMs: math.MinInt64}); first != nil {
		fromMs = min(fromMs, first.Item().TimeMs)
	}
	return stream.Hold{FromMs: fromMs}
}
