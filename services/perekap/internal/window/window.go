package window

import (
	"errors"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// window is the state of one key in one window.
type window struct {
	// key and number are in the key of its state.
	key    string
	number int64

	totals
	// arrivalMs is the task's time at the last counted event, or when renewSuperseded gave the window a fresh horizon.
	arrivalMs int64
	// timerMs tells the window's live timer from older ones.
	timerMs int64
	// firstOffsets says whether the log still holds the whole window.
	firstOffsets byPartition

	// ids is how many the window remembers, and newest are those since the last sealed chunk.
	ids    int64
	newest idChunk
	// guests are the events whose home is another window.
	guests int64
	// A reopened window has forgotten the ids of this many events, of which none occurred after forgottenUntil.
	forgotten      int64
	forgottenUntil time.Time

	// backfillMs is when the last event arrived, if the first came after the window's end and grace.
	backfillMs int64
	// written means that the final result is out.
	written bool

	// The rest is never stored. A window isNew until its first result is out, and sealed indexes its sealed chunks.
	isNew, changed bool
	sealed         idSet
}

func (w *window) noteOrigin(r *stream.Record) {
	if _, ok := w.firstOffsets.get(r.Partition); !ok {
		w.firstOffsets.set(r.Partition, r.Offset)
	}
}

// These follow the form of the figures, and say which numbers come before the totals.
const (
	flagForgotten = 1 << (formBits + iota)
	flagOtherEvents
	flagBackfill
	flagWritten
)

// Encode starts with a zero and the flags. In version 1 it has neither, and starts with the count.
func (w *window) Encode(buf []byte) []byte {
	flags := int64(w.form()) | flagIf(w.forgotten > 0, flagForgotten) | flagIf(w.ids != w.count-w.forgotten, flagOtherEvents) |
		flagIf(w.backfillMs > 0, flagBackfill) | flagIf(w.written, flagWritten)
	buf = stream.PackInts(buf, 0, flags)
	if flags&flagForgotten != 0 {
		buf = stream.PackTime(stream.PackInts(buf, w.forgotten), w.forgottenUntil)
	}
	if flags&flagOtherEvents != 0 {
		buf = stream.PackInts(buf, w.ids, w.guests)
	}
	if flags&flagBackfill != 0 {
		buf = stream.PackInts(buf, w.backfillMs)
	}
	buf = stream.PackInts(w.pack(buf), w.arrivalMs, w.timerMs)
	return w.newest.Encode(w.firstOffsets.pack(buf))
}

func (w *window) Size() (encoded, memory int) {
	encoded, memory = w.size()
	return encoded + 46 + idBytes*len(w.newest), memory + 256 + idBytes*(cap(w.newest)+len(w.sealed.slots))
}

func decodeWindow(stateKey string, data []byte) (stream.Value, error) {
	key, number := splitWindowKey(stateKey)
	return unpackWindow(key, number, data)
}

func unpackWindow(key string, number int64, data []byte) (_ *window, err error) {
	w, u := &window{key: key, number: number}, stream.Unpacker{Data: data}
	var flags int64
	if len(data) > 0 && data[0] == 0 {
		_, flags = u.Int(), u.Int()
	}
	if flags&flagForgotten != 0 {
		w.forgotten, w.forgottenUntil = u.Int(), u.Time()
	}
	if flags&flagOtherEvents != 0 {
		w.ids, w.guests = u.Int(), u.Int()
	}
	if flags&flagBackfill != 0 {
		w.backfillMs = u.Int()
	}
	w.totals, w.written = unpackTotals(&u, form(flags&(1<<formBits-1))), flags&flagWritten != 0
	w.arrivalMs, w.timerMs, w.firstOffsets = u.Int(), u.Int(), unpackByPartition(&u)
	if flags&flagOtherEvents == 0 {
		w.ids = w.count - w.forgotten
	}
	if w.count <= 0 || w.forgotten < 0 || w.ids < 0 || w.ids > w.count {
		return nil, errors.New("the window's count is not possible")
	}
	w.newest, err = unpackIDs(u.Data, int(w.ids%idsPerChunk))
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
