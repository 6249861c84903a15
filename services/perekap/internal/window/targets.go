package window

import "github.com/rekap/rekap/internal/runtime/stream"

// target is a window in which an event would count. Of several, the last is its home, which remembers its id.
type target struct {
	number int64
	// window is nil if it has no state.
	window  *window
	retired bool
}

// numbers yields those of an event's windows, in order. They are not known beforehand for sessions.
func (l *Logic) numbers(v *Event, yield func(int64)) {
	if l.totals {
		if yield(totalNumber); !v.hasID() || l.keepsIDApart(v) {
			return
		}
	}
	for number := l.firstNumber(v.at.UnixMilli(), v.window); number < v.window; number++ {
		if !l.isSkipped(number) {
			yield(number)
		}
	}
	yield(v.window)
}

func (l *Logic) prefetchTargets(cache stream.Cache, k *keyState, v *Event) {
	if l.gapMs > 0 {
		l.prefetchSessions(cache, k, v.window)
		return
	}
	l.numbers(v, func(number int64) {
		if w := l.peekWindow(cache, k, number); w == nil && k.mayHaveRetired(number) {
			cache.Peek(l.retiredKey(k.key, number), decodeBitmap)
		} else if w != nil && number == v.window {
			l.prefetchIDs(cache, w, maxPrefetchedChunks)
		}
	})
}

// findTargets returns a slice that lasts until the next call. It is empty for an event that starts a session.
func (l *Logic) findTargets(state stream.View, k *keyState, v *Event, nowMs int64) []target {
	if l.targets = l.targets[:0]; l.gapMs > 0 {
		l.findSessions(state, k, v.window)
	} else {
		l.numbers(v, func(number int64) {
			w := l.loadOrReopen(state, k, number)
			l.targets = append(l.targets, target{number, w, w == nil && l.wasRetired(state, k, number)})
		})
	}
	for i := range l.targets {
		if t, w := &l.targets[i], l.targets[i].window; w != nil {
			t.retired = l.isRetired(k, w, nowMs) || w.forgotten > 0 && !v.at.After(w.forgottenUntil)
		}
	}
	return l.targets
}

// earliestEndMs is the end of the first window that would hold the event.
func (l *Logic) earliestEndMs(v *Event, targets []target) int64 {
	if l.gapMs == 0 {
		return l.endMs(targets[0].number)
	}
	endMs := l.endMs(v.window)
	for _, t := range targets {
		if t.window != nil {
			endMs = max(endMs, l.endOf(t.window))
		}
	}
	return endMs
}
