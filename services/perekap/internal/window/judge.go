package window

import (
	"fmt"
	"slices"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// judge decides what becomes of a valid event of one of this task's keys. It counts in all of its windows or in none.
func (l *Logic) judge(tx stream.Tx, v *Event, arrivedMs int64, believed bool) {
	k, judgedMs := l.loadKey(tx, v.key), l.timeMs(tx)
	nowMs := max(arrivedMs, judgedMs)
	if believed {
		judgedMs = nowMs
	}
	targets := l.findTargets(tx, k, v, judgedMs)
	first, repeated := l.findID(tx, v, targets, judgedMs)
	retired := slices.IndexFunc(targets, func(t target) bool { return t.retired })
	written := slices.IndexFunc(targets, func(t target) bool { return t.window != nil && t.window.written })
	ahead := l.isAhead(v, arrivedMs)
	clockMs, hasClock := k.clock(v.record.Partition)
	late := !v.heldBack && !v.isExtract && hasClock && l.earliestEndMs(v, targets)+l.Grace.Milliseconds() <= clockMs

	keyChanged := false
	switch {
	case repeated && (first.sameContent(v.id) || l.declared == nil && targets[0].window.hasDistinct(v)):
		l.ledger.Books.Duplicate++
	case repeated:
		l.setAside(tx, v, stream.ReasonConflict, l.conflictDetail(v))
	case retired >= 0:
		l.setAside(tx, v, stream.ReasonRetired, fmt.Sprintf("window %s is past the horizon of %s, and its ids are forgotten",
			formatMs(l.startMs(targets[retired].number)), l.Horizon))
	case written >= 0:
		l.setAside(tx, v, stream.ReasonLate, fmt.Sprintf("window %s had been written, and its result is final", formatMs(l.startMs(targets[written].number))))
		l.ledger.Evidence.noteLate(max(arrivedMs, tx.Frontier().ArrivalMs) - l.endOf(targets[written].window))
	case late && !l.AmendLate:
		l.setAside(tx, v, stream.ReasonLate, l.lateDetail(v, targets, clockMs))
		l.ledger.Evidence.noteLate(clockMs - l.earliestEndMs(v, targets))
	default:
		keyChanged = l.count(tx, k, v, targets, moment{arrivedMs, nowMs, ahead})
		l.noteClock(v, arrivedMs, late && hasJumpedBack(v.at.UnixMilli(), clockMs), clockMs)
	}
	// A repeat moves the clock too. Otherwise the clock would depend on which partition's copy came first.
	if l.moveClock(k, v, ahead) || keyChanged {
		l.saveKey(tx, k)
	}
}

// findID returns the counted copy of an event's id. An id that goes with a time is known only as long as its window is.
func (l *Logic) findID(state stream.View, v *Event, targets []target, nowMs int64) (first eventID, found bool) {
	var home target
	if len(targets) > 0 {
		home = targets[len(targets)-1]
	}
	switch {
	case !v.hasID(), home.retired && l.isTimed():
		return first, false
	case l.keepsIDApart(v):
		return l.findLoneID(state, v, nowMs)
	case home.window == nil:
		return first, false
	}
	l.indexIDs(state, home.window)
	return home.window.find(v.id.digest)
}

func (l *Logic) conflictDetail(v *Event) string {
	switch {
	case l.declared == nil:
		return fmt.Sprintf("window %s has counted the id %q with another time or temperature", formatMs(l.startMs(v.window)), v.name)
	case v.isRow:
		return "an equal row of another file has counted, and this one may be a repeat or an event of its own; " +
			"give the job in.id or in.time, or put the rows in one file"
	case l.isTimed():
		return fmt.Sprintf("the id %.100q has counted for %s with another time or other values", v.name, l.declared.DescribeKey(v.key))
	default:
		return fmt.Sprintf("the id %.100q has counted for %s with other values", v.name, l.declared.DescribeKey(v.key))
	}
}

// moment is when an event counts.
type moment struct {
	// nowMs is the task's time, or the event's arrival if that is later.
	arrivedMs, nowMs int64
	// ahead means that the event is dated after its arrival.
	ahead bool
}

// count adds an event to its windows. The caller saves the key if that has changed.
func (l *Logic) count(tx stream.Tx, k *keyState, v *Event, targets []target, at moment) (keyChanged bool) {
	if l.gapMs > 0 {
		targets = l.joinSessions(tx, k, v, targets, at)
	}
	home := targets[len(targets)-1].number
	if !l.isTotal(home) {
		l.renewSuperseded(tx, k, home, at)
	}
	for _, t := range targets {
		w := t.window
		if w == nil {
			w = l.newWindow(k, t.number)
		}
		l.addTo(tx, w, v, t.number == home, at)
		if t.number == home && !l.isTotal(home) {
			keyChanged = k.offer(w, at.ahead) || keyChanged
		}
		if l.isTotal(w.number) || !l.totals && w.number == k.latestNumber && k.latest.count > 0 {
			l.embed(tx, k, w, t.window == nil)
			keyChanged = true
		} else {
			l.saveWindow(tx, k, w)
		}
	}
	if l.keepsIDApart(v) {
		l.rememberLoneID(tx, v, at.nowMs)
	}
	l.ledger.Books.Counted++
	return keyChanged
}

func (l *Logic) newWindow(k *keyState, number int64) *window {
	w := &window{key: k.key, number: number, isNew: true}
	if l.hasRow(number) {
		w.figures = l.definition().newFigures()
	}
	return w
}

// addTo leaves it to the caller to save the window.
func (l *Logic) addTo(tx stream.Tx, w *window, v *Event, isHome bool, at moment) {
	if (w.count == 0 || at.nowMs > w.timerMs+l.sweepSlackMs()) && !l.isTotal(w.number) {
		l.setTimer(tx, w, at.nowMs)
	}
	w.arrivalMs = max(w.arrivalMs, at.nowMs)
	w.add(v)
	w.noteOrigin(v.record)
	if !isHome {
		w.guests++
	} else if v.hasID() && !l.keepsIDApart(v) {
		if full := w.remember(v.id); full != nil {
			tx.Put(l.chunkKey(w, w.sealedChunks()-1), full)
		}
	}
	if l.final {
		l.noteArrival(tx, w, at.arrivedMs)
	} else if l.hasRow(w.number) {
		l.publish(w)
	}
}
