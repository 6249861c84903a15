package window

import (
	"strings"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// Nearly every event changes a key's state and its latest window, or its running totals. So that window is embedded
// in the key's value, which halves the reads and the writes, until a later one takes its place. All others are stored on their own.

// loadKey returns an empty state for a key that has none.
func (l *Logic) loadKey(state stream.View, key string) *keyState {
	if k := stream.Load[*keyState](state, l.keyStateKey(key), decodeKeyState); k != nil {
		return k
	}
	return &keyState{key: strings.Clone(key), unsaved: true}
}

func (l *Logic) saveKey(tx stream.Tx, k *keyState) {
	k.unsaved = false
	tx.Put(l.keyStateKey(k.key), k)
}

func (k *keyState) embeds(number int64) bool { return k.embedded != nil && k.embedded.number == number }

// loadWindow returns nil for a window that has no state.
func (l *Logic) loadWindow(state stream.View, k *keyState, number int64) *window {
	switch {
	case k.embeds(number):
		return k.embedded
	case k.unsaved:
		return nil
	default:
		return stream.Load[*window](state, l.windowKey(k.key, number), decodeWindow)
	}
}

func (l *Logic) loadOrReopen(state stream.View, k *keyState, number int64) *window {
	if w := l.loadWindow(state, k, number); w != nil {
		return w
	}
	return k.reopen(number)
}

func (l *Logic) peekWindow(cache stream.Cache, k *keyState, number int64) *window {
	if k.embeds(number) {
		return k.embedded
	}
	return stream.Peek[*window](cache, l.windowKey(k.key, number), decodeWindow)
}

func (l *Logic) saveWindow(tx stream.Tx, k *keyState, w *window) {
	if k.embeds(w.number) {
		l.saveKey(tx, k)
	} else {
		tx.Put(l.windowKey(k.key, w.number), w)
	}
}

// embed moves a window into its key's state, which the caller saves.
func (l *Logic) embed(tx stream.Tx, k *keyState, w *window, isNew bool) {
	if k.embedded == w {
		return
	}
	if k.embedded != nil {
		tx.Put(l.windowKey(k.key, k.embedded.number), k.embedded)
	}
	if !isNew {
		tx.Delete(l.windowKey(k.key, w.number))
	}
	k.embedded = w
}

func (l *Logic) deleteWindow(tx stream.Tx, k *keyState, w *window) {
	if l.final && !w.written {
		l.stopAwaiting(tx, w)
	}
	if k.embeds(w.number) {
		k.embedded = nil
		l.saveKey(tx, k)
	} else {
		tx.Delete(l.windowKey(k.key, w.number))
	}
	for chunk := range w.sealedChunks() {
		tx.Delete(l.chunkKey(w, chunk))
	}
}

// EmbeddedWindow returns the key and the value that the window in a listed value would have on its own.
// The key is empty if there is none.
func EmbeddedWindow(listedKey string, data []byte) (key string, value []byte, err error) {
	k, err := decodeAs[*keyState](listedKey, data, decodeKeyState)
	if k == nil || k.embedded == nil {
		return "", nil, err
	}
	return string(appendKey(nil, windowPrefix, k.key, k.embedded.number)), k.embedded.Encode(nil), err
}
