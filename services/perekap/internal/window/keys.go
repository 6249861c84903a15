package window

import (
	"encoding/binary"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// The keys of the state. KEY is a group's, or a device. It comes last, after big-endian numbers, so none is ambiguous.
//
//	# KEY               a key's own state, mostly with its latest window
//	w window KEY        a window's totals and its newest ids
//	i window chunk KEY  a sealed chunk of a window's ids
//	r page KEY          a bit for each retired window
//	s page KEY          a list of sessions
//	e hash hash KEY     an id that is kept apart from any window
//	t, d                the roots of the timers that free windows, and those ids
//	f, p, o             those of the windows yet to be written: by their ends, by their backfills' last events, by their starts
//	n id                any other node of those trees
//
// A recount, whose state is temporary, has these too:
//
//	a window digest fingerprint KEY  an event that it set aside
//	b window digest fingerprint KEY  the reason for which the live job set an event aside
//	x window KEY                     a window for which it set an event aside as retired
//	u window KEY                     a window with an event from an unset clock
//
// The Logic's methods build them in one buffer, so one lasts until the next is built.
const (
	keyStatePrefix = stream.ListedPrefix
	windowPrefix   = 'w'
	chunkPrefix    = 'i'
	retiredPrefix  = 'r'
	sessionsPrefix = 's'
	loneIDPrefix   = 'e'

	timersRoot, idTimersRoot               = "t", "d"
	endingRoot, pausingRoot, unwrittenRoot = "f", "p", "o"

	asidePrefix      = 'a'
	wasAsidePrefix   = 'b'
	turnedAwayPrefix = 'x'
	unsetClockPrefix = 'u'
)

// groupKeyStart is where KEY begins, for each kind of state that belongs to one.
var groupKeyStart = map[byte]int{keyStatePrefix: 1, windowPrefix: 9, retiredPrefix: 9, sessionsPrefix: 9, chunkPrefix: 17, loneIDPrefix: 17}

// groupKeyIn returns "" for state that belongs to no key.
func groupKeyIn(stateKey string) string {
	if stateKey == "" || groupKeyStart[stateKey[0]] == 0 {
		return ""
	}
	return stateKey[min(groupKeyStart[stateKey[0]], len(stateKey)):]
}

func appendKey(buf []byte, prefix byte, key string, numbers ...int64) []byte {
	buf = append(buf, prefix)
	for _, n := range numbers {
		buf = binary.BigEndian.AppendUint64(buf, uint64(n))
	}
	return append(buf, key...)
}

func eventKey(prefix byte, key string, number int64, id eventID) []byte {
	return appendKey(nil, prefix, key, number, int64(id.digest.number()), int64(id.fingerprint))
}

// splitWindowKey also serves for pages.
func splitWindowKey(stateKey string) (key string, number int64) {
	return stateKey[9:], int64(binary.BigEndian.Uint64([]byte(stateKey[1:9])))
}

func (l *Logic) buildKey(prefix byte, key string, numbers ...int64) []byte {
	l.stateKey = appendKey(l.stateKey[:0], prefix, key, numbers...)
	return l.stateKey
}

func (l *Logic) keyStateKey(key string) []byte { return l.buildKey(keyStatePrefix, key) }

func (l *Logic) windowKey(key string, number int64) []byte {
	return l.buildKey(windowPrefix, key, number)
}

func (l *Logic) chunkKey(w *window, chunk int64) []byte {
	return l.buildKey(chunkPrefix, w.key, w.number, chunk)
}

func (l *Logic) retiredKey(key string, number int64) []byte {
	return l.buildKey(retiredPrefix, key, floorDiv(number, windowsPerBitmap))
}
