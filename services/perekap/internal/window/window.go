package window

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/pkg/event"
)

// window is the state of one device in one window.
type window struct {
	// device and number are in the key.
	device string
	number int64

	totals
	lastReading lastReading
	// arrivalMs is the task's time at the last counted event, or when renewSuperseded gave the window a fresh horizon.
	arrivalMs int64
	// timerMs tells the window's live timer from older ones.
	timerMs int64
	// firstOffsets says whether the log still holds the whole window.
	firstOffsets byPartition
	// newest are the ids since the last sealed chunk.
	newest idChunk
	// A reopened window has forgotten the ids of this many events, of which none occurred after forgottenUntil.
	forgotten      int64
	forgottenUntil time.Time

	// sealed indexes the sealed chunks. It is built when needed, and never stored.
	sealed  idSet
	changed bool
}

func (w *window) noteOrigin(origin stream.Origin) {
	if _, ok := w.firstOffsets.get(origin.Partition); !ok {
		w.firstOffsets.set(origin.Partition, origin.Offset)
	}
}

// Encode starts with the count. Before that may come a zero with the last reading, and what a reopened window has forgotten, with a minus sign.
func (w *window) Encode(buf []byte) []byte {
	if w.lastReading.known {
		buf = stream.PackInts(buf, 0, int64(w.lastReading.temperature))
	}
	if w.forgotten > 0 {
		buf = packTime(stream.PackInts(buf, -w.forgotten), w.forgottenUntil)
	}
	buf = stream.PackInts(w.pack(buf), w.arrivalMs, w.timerMs)
	return w.newest.Encode(w.firstOffsets.pack(buf))
}

func (w *window) Size() (encoded, memory int) {
	return 70 + idBytes*len(w.newest), 272 + idBytes*(cap(w.newest)+len(w.sealed.slots))
}

func decodeWindow(key string, data []byte) (stream.Value, error) {
	deviceID, number := splitWindowKey(key)
	return unpackWindow(deviceID, number, data)
}

func unpackWindow(deviceID string, number int64, data []byte) (_ *window, err error) {
	w, u := &window{device: deviceID, number: number}, stream.Unpacker{Data: data}
	if len(data) > 0 && data[0] == 0 {
		u.Int()
		w.lastReading = lastReading{event.Temperature(u.Int()), true}
	}
	if first, _ := binary.Varint(u.Data); first < 0 {
		w.forgotten, w.forgottenUntil = -u.Int(), unpackTime(&u)
	}
	w.totals, w.arrivalMs, w.timerMs, w.firstOffsets = unpackTotals(&u), u.Int(), u.Int(), unpackByPartition(&u)
	if w.count <= 0 || w.forgotten < 0 || w.forgotten > w.count {
		return nil, errors.New("the window's count is not possible")
	}
	w.newest, err = unpackIDs(u.Data, int((w.count-w.forgotten)%idsPerChunk))
	return w, err
}

// byPartition holds a number for each partition of origin. There is nearly always just one.
type byPartition []partitionValue

type partitionValue struct {
	partition int32
	value     int64
}

func (b byPartition) get(partition int32) (int64, bool) {
	for _, v := range b {
		if v.partition == partition {
			return v.value, true
		}
	}
	return 0, false
}

func (b *byPartition) set(partition int32, value int64) {
	for i := range *b {
		if (*b)[i].partition == partition {
			(*b)[i].value = value
			return
		}
	}
	*b = append(*b, partitionValue{partition, value})
}

func (b byPartition) pack(buf []byte) []byte {
	buf = stream.PackInts(buf, int64(len(b)))
	for _, v := range b {
		buf = stream.PackInts(buf, int64(v.partition), v.value)
	}
	return buf
}

func unpackByPartition(u *stream.Unpacker) (b byPartition) {
	for range u.Count() {
		b = append(b, partitionValue{int32(u.Int()), u.Int()})
	}
	return b
}
