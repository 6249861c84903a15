package window

import (
	"encoding/binary"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// The keys of the state. Numbers are big-endian, and the device comes last, so no key is ambiguous.
//
//	# device               a device, mostly with its latest window
//	w window device        a window's totals and its newest ids
//	i window chunk device  a sealed chunk of a window's ids
//	r page device          a bit for each retired window
//	t, n id                the root and the other nodes of the timers
//
// A recount, whose state is temporary, has these too:
//
//	a window digest fingerprint device  an event that it set aside
//	b window digest fingerprint device  the reason for which the live job set an event aside
//	x window device                     a window for which it set an event aside as retired
//	u window device                     a window with an event from an unset clock
//
// The Logic's methods build them in one buffer, so a key lasts until the next is built.
const (
	devicePrefix  = stream.ListedPrefix
	windowPrefix  = 'w'
	chunkPrefix   = 'i'
	retiredPrefix = 'r'
	timersRoot    = "t"

	asidePrefix      = 'a'
	wasAsidePrefix   = 'b'
	turnedAwayPrefix = 'x'
	unsetClockPrefix = 'u'
)

func appendKey(key []byte, prefix byte, device string, numbers ...int64) []byte {
	key = append(key, prefix)
	for _, n := range numbers {
		key = binary.BigEndian.AppendUint64(key, uint64(n))
	}
	return append(key, device...)
}

func eventKey(prefix byte, device string, number int64, id eventID) []byte {
	return appendKey(nil, prefix, device, number, int64(id.digest.number()), int64(id.fingerprint))
}

func splitWindowKey(key string) (device string, number int64) {
	return key[9:], int64(binary.BigEndian.Uint64([]byte(key[1:9])))
}

func (l *Logic) buildKey(prefix byte, device string, numbers ...int64) []byte {
	l.key = appendKey(l.key[:0], prefix, device, numbers...)
	return l.key
}

func (l *Logic) deviceKey(device string) []byte { return l.buildKey(devicePrefix, device) }

func (l *Logic) windowKey(device string, number int64) []byte {
	return l.buildKey(windowPrefix, device, number)
}

func (l *Logic) chunkKey(w *window, chunk int64) []byte {
	return l.buildKey(chunkPrefix, w.device, w.number, chunk)
}

func (l *Logic) retiredKey(device string, number int64) []byte {
	return l.buildKey(retiredPrefix, device, floorDiv(number, windowsPerBitmap))
}
