package window

import (
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/pkg/event"
)

// device is the state that outlives a device's windows.
type device struct {
	// id is in the key.
	id string
	// unsaved means that the state has nothing of the device yet.
	unsaved bool

	// clocks is the highest occurred_at of live events, for each partition of origin.
	clocks byPartition

	// latest is a copy of the latest window's totals.
	latest       totals
	latestNumber int64
	lastReading  lastReading
	// latestAhead means that only events with a date in the future stand behind latest.
	latestAhead bool
	// latestRecounted means that a repair took latest from a recount, which may have seen only part of that window.
	latestRecounted bool
	// highest is the highest window with an event. It is past latestNumber if its dates were in the future.
	highest int64

	// With anyRetired, no window after lastRetired is retired, which spares most events a look at the bitmap.
	anyRetired  bool
	lastRetired int64

	// embedded is the window that is stored in this value, or nil.
	embedded *window
}

func (d *device) mayHaveRetired(number int64) bool { return d.anyRetired && number <= d.lastRetired }

func (d *device) clock(origin int32) (int64, bool) { return d.clocks.get(origin) }

func (d *device) setClock(origin int32, timeMs int64) { d.clocks.set(origin, timeMs) }

// takesAsLatest reports whether a window becomes the latest by counting an event. One wrong date must
// not stand as a device's latest for years, so a window with a believable date goes before one without.
func (d *device) takesAsLatest(number int64, ahead bool) bool {
	switch {
	case d.latest.count == 0, number == d.latestNumber:
		return true
	case ahead != d.latestAhead:
		return !ahead
	default:
		return number > d.latestNumber
	}
}

// offer tells the device of a window that has just counted an event.
func (d *device) offer(w *window, ahead bool) (changed bool) {
	if d.latest.count == 0 || w.number > d.highest {
		d.highest, changed = w.number, true
	}
	if !d.takesAsLatest(w.number, ahead) {
		return changed
	}
	if d.latest.count > 0 && w.number == d.latestNumber {
		ahead = ahead && d.latestAhead
	}
	d.latest, d.latestNumber, d.latestAhead, d.latestRecounted = w.totals, w.number, ahead, false
	d.lastReading = w.lastReading
	return true
}

const (
	flagLatestAhead = 1 << iota
	flagAnyRetired
	flagLatestRecounted
	// With flagHighest, highest follows the clocks. Otherwise it is latestNumber.
	flagHighest
	// With flagEmbedded, the value ends with a window's number and its value.
	flagEmbedded
	// With flagLastReading, its temperature comes before that.
	flagLastReading
)

func flagIf(set bool, flag int64) int64 {
	if set {
		return flag
	}
	return 0
}

func (d *device) Encode(buf []byte) []byte {
	flags := flagIf(d.latestAhead, flagLatestAhead) | flagIf(d.anyRetired, flagAnyRetired) |
		flagIf(d.latestRecounted, flagLatestRecounted) | flagIf(d.highest != d.latestNumber, flagHighest) | flagIf(d.embedded != nil, flagEmbedded) |
		flagIf(d.lastReading.known, flagLastReading)
	buf = d.clocks.pack(d.latest.pack(stream.PackInts(buf, flags, d.latestNumber, d.lastRetired)))
	if flags&flagHighest != 0 {
		buf = stream.PackInts(buf, d.highest)
	}
	if d.lastReading.known {
		buf = stream.PackInts(buf, int64(d.lastReading.temperature))
	}
	if d.embedded != nil {
		buf = d.embedded.Encode(stream.PackInts(buf, d.embedded.number))
	}
	return buf
}

func (d *device) Size() (encoded, memory int) {
	if d.embedded != nil {
		encoded, memory = d.embedded.Size()
	}
	return encoded + 54 + 8*len(d.clocks), memory + 192 + 16*cap(d.clocks)
}

func decodeDevice(key string, data []byte) (_ stream.Value, err error) {
	u := stream.Unpacker{Data: data}
	flags := u.Int()
	d := &device{
		id:          DeviceOf(key),
		latestAhead: flags&flagLatestAhead != 0, anyRetired: flags&flagAnyRetired != 0, latestRecounted: flags&flagLatestRecounted != 0,
		latestNumber: u.Int(), lastRetired: u.Int(), latest: unpackTotals(&u), clocks: unpackByPartition(&u),
	}
	d.highest = d.latestNumber
	if flags&flagHighest != 0 {
		d.highest = u.Int()
	}
	if flags&flagLastReading != 0 {
		d.lastReading = lastReading{event.Temperature(u.Int()), true}
	}
	if flags&flagEmbedded == 0 {
		return d, u.Done()
	}
	number := u.Int()
	d.embedded, err = unpackWindow(d.id, number, u.Data)
	return d, err
}
