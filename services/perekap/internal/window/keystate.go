package window

import "github.com/rekap/rekap/internal/runtime/stream"

// keyState is what outlives a key's windows.
type keyState struct {
	// key is in the key of the state.
	key string
	// unsaved means that the state has nothing of the key yet.
	unsaved bool

	// clocks is the highest time of live events, for each partition of origin.
	clocks byPartition

	// latest is a copy of the latest window's totals. Only the built-in job's figures are small enough to be stored twice.
	latest       totals
	latestNumber int64
	// latestAhead means that only events with a date in the future stand behind latest.
	latestAhead bool
	// latestRecounted means that a repair took latest from a recount, which may have seen only part of that window.
	latestRecounted bool
	// highest is the highest window with an event. It is past latestNumber if its dates were in the future.
	highest int64

	// With anyRetired, no window after lastRetired is retired, which spares most events a look at the bitmap.
	// With anyWritten, lastWritten is the highest window whose final result is out.
	anyRetired, anyWritten   bool
	lastRetired, lastWritten int64

	// embedded is the window that is stored in this value, or nil.
	embedded *window
}

func (k *keyState) mayHaveRetired(number int64) bool { return k.anyRetired && number <= k.lastRetired }

func (k *keyState) clock(origin int32) (int64, bool) { return k.clocks.get(origin) }

func (k *keyState) setClock(origin int32, timeMs int64) { k.clocks.set(origin, timeMs) }

// takesAsLatest reports whether a window becomes the latest by counting an event. One wrong date must
// not stand as a key's latest for years, so a window with a believable date goes before one without.
func (k *keyState) takesAsLatest(number int64, ahead bool) bool {
	switch {
	case k.latest.count == 0, number == k.latestNumber:
		return true
	case ahead != k.latestAhead:
		return !ahead
	default:
		return number > k.latestNumber
	}
}

// offer tells the key of a window that has just counted an event.
func (k *keyState) offer(w *window, ahead bool) (changed bool) {
	if k.latest.count == 0 || w.number > k.highest {
		k.highest, changed = w.number, true
	}
	if !k.takesAsLatest(w.number, ahead) {
		return changed
	}
	if k.latest.count > 0 && w.number == k.latestNumber {
		ahead = ahead && k.latestAhead
	}
	k.setLatest(w)
	k.latestAhead, k.latestRecounted = ahead, false
	return true
}

func (k *keyState) setLatest(w *window) {
	k.latest, k.latestNumber = w.totals, w.number
	if _, isDeclared := w.figures.(*measures); isDeclared {
		k.latest.figures = nil
	}
}

const (
	flagLatestAhead = 1 << iota
	flagAnyRetired
	flagLatestRecounted
	// With flagHighest, highest follows the clocks. Otherwise it is latestNumber.
	flagHighest
	// With flagEmbedded, the value ends with a window's number and its value.
	flagEmbedded
	flagAnyWritten
	// The form of the latest figures comes above the flags.
	formShift = iota
)

func flagIf(set bool, flag int64) int64 {
	if set {
		return flag
	}
	return 0
}

func (k *keyState) Encode(buf []byte) []byte {
	flags := flagIf(k.latestAhead, flagLatestAhead) | flagIf(k.anyRetired, flagAnyRetired) |
		flagIf(k.latestRecounted, flagLatestRecounted) | flagIf(k.highest != k.latestNumber, flagHighest) | flagIf(k.embedded != nil, flagEmbedded) |
		flagIf(k.anyWritten, flagAnyWritten) | int64(k.latest.form())<<formShift
	buf = k.clocks.pack(k.latest.pack(stream.PackInts(buf, flags, k.latestNumber, k.lastRetired)))
	if flags&flagHighest != 0 {
		buf = stream.PackInts(buf, k.highest)
	}
	if k.anyWritten {
		buf = stream.PackInts(buf, k.lastWritten)
	}
	if k.embedded != nil {
		buf = k.embedded.Encode(stream.PackInts(buf, k.embedded.number))
	}
	return buf
}

func (k *keyState) Size() (encoded, memory int) {
	if k.embedded != nil {
		encoded, memory = k.embedded.Size()
	}
	return encoded + 54 + 8*len(k.clocks), memory + 192 + 16*cap(k.clocks)
}

func decodeKeyState(stateKey string, data []byte) (_ stream.Value, err error) {
	u := stream.Unpacker{Data: data}
	flags := u.Int()
	k := &keyState{
		key:         KeyOfListed(stateKey),
		latestAhead: flags&flagLatestAhead != 0, anyRetired: flags&flagAnyRetired != 0,
		latestRecounted: flags&flagLatestRecounted != 0, anyWritten: flags&flagAnyWritten != 0,
		latestNumber: u.Int(), lastRetired: u.Int(), latest: unpackTotals(&u, form(flags>>formShift)), clocks: unpackByPartition(&u),
	}
	k.highest = k.latestNumber
	if flags&flagHighest != 0 {
		k.highest = u.Int()
	}
	if k.anyWritten {
		k.lastWritten = u.Int()
	}
	if flags&flagEmbedded == 0 {
		return k, u.Done()
	}
	number := u.Int()
	k.embedded, err = unpackWindow(k.key, number, u.Data)
	return k, err
}
