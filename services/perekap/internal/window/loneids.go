package window

import (
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/timed"
)

// An id is kept apart from any window if a repeat could fall in another: without in.time, and in sessions, which merge and move.

func (s *Settings) isTimed() bool { return s.declared == nil || s.declared.In.Time != nil }

func (s *Settings) keepsIDApart(v *Event) bool { return (s.gapMs > 0 || !s.isTimed()) && v.hasID() }

type loneID struct {
	fingerprint uint32
	// timeMs is the event's. The horizon runs from arrivalMs, which is stream.AfterAll for an id that is kept for good.
	timeMs, arrivalMs int64
}

func (id loneID) Encode(buf []byte) []byte {
	return stream.PackInts(buf, int64(id.fingerprint), id.timeMs, id.arrivalMs-id.timeMs)
}

func (loneID) Size() (encoded, memory int) { return 16, 24 }

func decodeLoneID(_ string, data []byte) (stream.Value, error) {
	u := stream.Unpacker{Data: data}
	id := loneID{fingerprint: uint32(u.Int()), timeMs: u.Int()}
	id.arrivalMs = id.timeMs + u.Int()
	return id, u.Done()
}

// loneIDKey has 128 bits of the id's hash, as one key may have any number of them.
func (l *Logic) loneIDKey(v *Event) []byte {
	return l.buildKey(loneIDPrefix, v.key, int64(v.id.digest.number()), int64(v.widerID))
}

func (l *Logic) findLoneID(state stream.View, v *Event, nowMs int64) (first eventID, found bool) {
	id, found := state.Get(l.loneIDKey(v), decodeLoneID).(loneID)
	return eventID{v.id.digest, id.fingerprint}, found && (l.isTimed() || nowMs < id.arrivalMs+l.Horizon.Milliseconds())
}

func (l *Logic) rememberLoneID(tx stream.Tx, v *Event, nowMs int64) {
	if v.isImported && !l.isTimed() {
		nowMs = stream.AfterAll
	}
	l.putLoneID(tx, string(l.loneIDKey(v)), loneID{v.id.fingerprint, v.at.UnixMilli(), nowMs})
}

func (l *Logic) putLoneID(tx stream.Tx, stateKey string, id loneID) {
	key := []byte(stateKey)
	if tx.Put(key, id); id.arrivalMs != stream.AfterAll {
		l.idTimers.Set(tx, timed.Place{TimeMs: id.arrivalMs, Key: key})
	}
}

func prefetchLoneID(cache stream.Cache, timer timed.Place) { cache.Peek(timer.Key, decodeLoneID) }

// sweepLoneIDs keeps an id that goes with a time for as long as its session.
func (l *Logic) sweepLoneIDs(tx stream.Tx, nowMs int64) {
	swept := 0
	for timer := range l.idTimers.Due(tx, nowMs-l.Horizon.Milliseconds()+1) {
		switch id, found := tx.Get(timer.Key, decodeLoneID).(loneID); {
		case !found || id.arrivalMs != timer.TimeMs:
		case l.isTimed() && l.hasSessionAt(tx, groupKeyIn(string(timer.Key)), id.timeMs):
			id.arrivalMs = nowMs
			l.putLoneID(tx, string(timer.Key), id)
		default:
			tx.Delete(timer.Key)
		}
		if swept++; swept >= sweepBudget {
			return
		}
	}
}

func (l *Logic) hasSessionAt(state stream.View, key string, timeMs int64) bool {
	l.targets = l.targets[:0]
	l.findSessions(state, l.loadKey(state, key), timeMs)
	return len(l.targets) > 0 && l.targets[0].window != nil
}
