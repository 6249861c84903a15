package window

import (
	"cmp"
	"slices"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// A page covers so many gaps, and so lists at most as many sessions.
const gapsPerPage = 256

// sessionPage lists, by their starts, the sessions of one key that reach into a stretch of time.
// It is what tells a repeat from a backfill once they are retired.
type sessionPage []session

type session struct {
	startMs int64
	// lastMs is set once the session is retired. Until then its window knows it.
	lastMs  int64
	retired bool
}

func (p sessionPage) Size() (encoded, memory int) { return 1 + 10*len(p), 24 + 24*cap(p) }

func (p sessionPage) Encode(buf []byte) []byte {
	var beforeMs int64
	for _, s := range p {
		lengthMs := int64(-1)
		if s.retired {
			lengthMs = s.lastMs - s.startMs
		}
		buf, beforeMs = stream.PackInts(buf, s.startMs-beforeMs, lengthMs), s.startMs
	}
	return buf
}

func decodeSessionPage(_ string, data []byte) (stream.Value, error) {
	var p sessionPage
	u := stream.Unpacker{Data: data}
	for startMs := int64(0); len(u.Data) > 0; {
		startMs += u.Int()
		lengthMs := u.Int()
		p = append(p, session{startMs, startMs + lengthMs, lengthMs >= 0})
	}
	return p, u.Done()
}

func (s *Settings) pageOf(timeMs int64) int64 { return floorDiv(timeMs, gapsPerPage*s.gapMs) }

func (l *Logic) pageKey(key string, page int64) []byte { return l.buildKey(sessionsPrefix, key, page) }

func (l *Logic) prefetchSessions(cache stream.Cache, k *keyState, timeMs int64) {
	if w := l.peekWindow(cache, k, k.highest); w != nil && w.number <= timeMs && timeMs < l.endOf(w) {
		return
	}
	for page := l.pageOf(timeMs - l.gapMs); page <= l.pageOf(timeMs+l.gapMs); page++ {
		sessions := stream.Peek[sessionPage](cache, l.pageKey(k.key, page), decodeSessionPage)
		end, _ := sessions.search(timeMs + l.gapMs + 1)
		for _, s := range sessions[max(0, end-2):end] {
			l.peekWindow(cache, k, s.startMs)
		}
	}
}

func (p sessionPage) search(startMs int64) (place int, found bool) {
	return slices.BinarySearchFunc(p, startMs, func(s session, startMs int64) int { return cmp.Compare(s.startMs, startMs) })
}

// findSessions sets the targets to the sessions within the gap of an instant. There are at most two.
func (l *Logic) findSessions(state stream.View, k *keyState, timeMs int64) {
	if k.unsaved {
		return
	}
	if k.latest.count > 0 && timeMs >= k.highest {
		if w := l.loadWindow(state, k, k.highest); w != nil {
			if timeMs < l.endOf(w) {
				l.targets = append(l.targets, target{number: w.number, window: w})
			}
			return
		}
	}
	beforeMs := timeMs + l.gapMs + 1
	for page := l.pageOf(timeMs + l.gapMs); page >= l.pageOf(timeMs-l.gapMs); page-- {
		sessions := stream.Load[sessionPage](state, l.pageKey(k.key, page), decodeSessionPage)
		end, _ := sessions.search(beforeMs)
		for _, s := range slices.Backward(sessions[:end]) {
			t := target{number: s.startMs, retired: s.retired}
			if !s.retired {
				if t.window = l.loadWindow(state, k, s.startMs); t.window == nil {
					stream.Abort(stream.Damaged("lacks a session of key %q", k.key))
				}
				s.lastMs = t.window.lastMs()
			}
			if s.lastMs+l.gapMs < timeMs {
				return
			}
			l.targets, beforeMs = slices.Insert(l.targets, 0, t), s.startMs
		}
	}
}

// joinSessions makes one target of the sessions that an event touches, and lists it as far as the event takes it.
func (l *Logic) joinSessions(tx stream.Tx, k *keyState, v *Event, targets []target, at moment) []target {
	timeMs := v.window
	if len(targets) == 0 {
		l.listSession(tx, k.key, session{startMs: timeMs}, timeMs, timeMs)
		return append(targets, target{number: timeMs})
	}
	w := targets[0].window
	listedMs, startMs := w.lastMs(), min(timeMs, w.number)
	for _, t := range targets[1:] {
		l.dropSession(tx, k, t.window, startMs)
		w.merge(t.window)
	}
	if startMs < w.number {
		l.dropSession(tx, k, w, startMs)
		w.number, w.isNew, listedMs = startMs, true, stream.BeforeAll
		if l.setTimer(tx, w, at.nowMs); l.final {
			l.await(tx, w)
		}
	}
	if lastMs := max(timeMs, w.lastMs()); l.pageOf(lastMs) != l.pageOf(listedMs) {
		l.listSession(tx, k.key, session{startMs: startMs}, max(startMs, listedMs), lastMs)
	}
	return append(targets[:0], target{number: startMs, window: w})
}

// dropSession removes one whose events go to the session with another start.
func (l *Logic) dropSession(tx stream.Tx, k *keyState, w *window, toStartMs int64) {
	l.deleteWindow(tx, k, w)
	l.unlistSession(tx, w)
	if w.changed = false; !w.isNew && !l.final {
		tx.Emit(l.record(w.key, w.number, nil))
	}
	if k.latestNumber == w.number {
		k.latestNumber = toStartMs
	}
	if k.highest == w.number {
		k.highest = toStartMs
	}
	l.saveKey(tx, k)
}

// merge takes the events of a later session.
func (w *window) merge(later *window) {
	w.figures.(*measures).Merge(later.figures.(*measures).Figures)
	w.count, w.lastEventAt = w.count+later.count, later.lastEventAt
	w.arrivalMs, w.backfillMs = max(w.arrivalMs, later.arrivalMs), max(w.backfillMs, later.backfillMs)
}

func (l *Logic) listSession(tx stream.Tx, key string, s session, fromMs, toMs int64) {
	l.changePages(tx, key, s.startMs, fromMs, toMs, s)
}

func (l *Logic) unlistSession(tx stream.Tx, w *window) {
	l.changePages(tx, w.key, w.number, w.number, w.lastMs())
}

// changePages puts one entry or none in the place of a session's, in each page of a stretch.
func (l *Logic) changePages(tx stream.Tx, key string, startMs, fromMs, toMs int64, entries ...session) {
	for page := l.pageOf(fromMs); page <= l.pageOf(toMs); page++ {
		pageKey := l.pageKey(key, page)
		sessions := stream.Load[sessionPage](tx, pageKey, decodeSessionPage)
		place, found := sessions.search(startMs)
		if found {
			sessions = slices.Delete(sessions, place, place+1)
		}
		if sessions = slices.Insert(sessions, place, entries...); len(sessions) > 0 {
			tx.Put(pageKey, sessions)
		} else {
			tx.Delete(pageKey)
		}
	}
}
