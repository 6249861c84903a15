package window

import (
	"strings"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// Nearly every event changes a device and its latest window. So that window is embedded in the device's value,
// which halves the reads and the writes, until a later one takes its place. All others are under keys of their own.

// loadDevice returns an empty device for one that has no state.
func (l *Logic) loadDevice(state stream.View, id string) *device {
	if d := stream.Load[*device](state, l.deviceKey(id), decodeDevice); d != nil {
		return d
	}
	return &device{id: strings.Clone(id), unsaved: true}
}

func (l *Logic) saveDevice(tx stream.Tx, d *device) {
	d.unsaved = false
	tx.Put(l.deviceKey(d.id), d)
}

func (d *device) embeds(number int64) bool { return d.embedded != nil && d.embedded.number == number }

// loadWindow returns nil for a window that has no state.
func (l *Logic) loadWindow(state stream.View, d *device, number int64) *window {
	switch {
	case d.embeds(number):
		return d.embedded
	case d.unsaved:
		return nil
	default:
		return stream.Load[*window](state, l.windowKey(d.id, number), decodeWindow)
	}
}

func (l *Logic) loadOrReopen(state stream.View, d *device, number int64) *window {
	if w := l.loadWindow(state, d, number); w != nil {
		return w
	}
	return d.reopen(number)
}

func (l *Logic) peekWindow(cache stream.Cache, d *device, number int64) *window {
	if d.embeds(number) {
		return d.embedded
	}
	return stream.Peek[*window](cache, l.windowKey(d.id, number), decodeWindow)
}

func (l *Logic) saveWindow(tx stream.Tx, d *device, w *window) {
	if d.embeds(w.number) {
		l.saveDevice(tx, d)
	} else {
		tx.Put(l.windowKey(d.id, w.number), w)
	}
}

// embed moves a window into its device, which the caller saves.
func (l *Logic) embed(tx stream.Tx, d *device, w *window, isNew bool) {
	if d.embedded == w {
		return
	}
	if d.embedded != nil {
		tx.Put(l.windowKey(d.id, d.embedded.number), d.embedded)
	}
	if !isNew {
		tx.Delete(l.windowKey(d.id, w.number))
	}
	d.embedded = w
}

func (l *Logic) deleteWindow(tx stream.Tx, d *device, w *window) {
	if d.embeds(w.number) {
		d.embedded = nil
		l.saveDevice(tx, d)
	} else {
		tx.Delete(l.windowKey(d.id, w.number))
	}
	for chunk := range w.sealedChunks() {
		tx.Delete(l.chunkKey(w, chunk))
	}
}

// EmbeddedWindow returns the key and the value that the window in a device's value would have on its own.
// The key is empty if there is none.
func EmbeddedWindow(deviceKey string, data []byte) (key string, value []byte, err error) {
	d, err := decodeAs[*device](deviceKey, data, decodeDevice)
	if d == nil || d.embedded == nil {
		return "", nil, err
	}
	return string(appendKey(nil, windowPrefix, d.id, d.embedded.number)), d.embedded.Encode(nil), err
}
