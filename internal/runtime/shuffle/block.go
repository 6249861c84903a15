package shuffle

import "github.com/rekap/rekap/internal/runtime/stream"

const blockVersion, markOrigin = 1, -1

// block is a record on the topic of an ordered shuffle. Its key says where it comes from, and its value is entries:
//
//	ORIGIN TIMESTAMP TIME-TIMESTAMP TIE CLOCK-TIME PARTITION OFFSET KEY VALUE HEADERS
//	-1     0         TIME           TIE CLOCK-TIME POSITIONS FRONT
type block struct {
	stateID, sender, sequence int64
	// first is the index of its first entry among those of the commit.
	first int64
	// ends were those of all origins at a moment after the block's records were appended.
	ends    Offsets
	entries []byte
}

func (b *block) key() []byte {
	return appendOffsets(stream.PackInts(nil, blockVersion, b.stateID, b.sender, b.sequence, b.first), b.ends)
}

func readBlock(r *stream.Record) (b block, ok bool) {
	u := stream.Unpacker{Data: r.Key}
	version := u.Int()
	b = block{stateID: u.Int(), sender: u.Int(), sequence: u.Int(), first: u.Int(), ends: readOffsets(&u), entries: r.Value}
	return b, version == blockVersion && u.Done() == nil
}

func appendOffsets(buf []byte, offsets Offsets) []byte {
	buf = stream.PackInts(buf, int64(len(offsets)))
	for _, some := range offsets {
		buf = stream.PackInts(stream.PackInts(buf, int64(len(some))), some...)
	}
	return buf
}

func readOffsets(u *stream.Unpacker) Offsets {
	offsets := make(Offsets, u.Count())
	for origin := range offsets {
		offsets[origin] = make([]int64, u.Count())
		for i := range offsets[origin] {
			offsets[origin][i] = u.Int()
		}
	}
	return offsets
}

// The differences may overflow, which adding them undoes.
func appendStart(buf []byte, origin int, timestampMs int64, at order, clockMs int64) []byte {
	return stream.PackInts(buf, int64(origin), timestampMs, at.TimeMs-timestampMs, at.Tie, clockMs-at.TimeMs)
}

func appendRecord(buf []byte, origin int, at order, clockMs int64, r *stream.Record) []byte {
	buf = stream.PackInts(appendStart(buf, origin, r.TimeMs, at, clockMs), int64(r.Partition), r.Offset)
	return packContent(buf, r, r.Headers)
}

func appendMark(buf []byte, at order, clockMs int64, mark progress) []byte {
	buf = appendOffsets(appendStart(buf, markOrigin, 0, at, clockMs), mark.Positions)
	if mark.Front == nil {
		return stream.PackInts(buf, 0)
	}
	return stream.PackInts(buf, 1, mark.Front.TimeMs, mark.Front.Tie)
}

// cut moves the block's first entry to e, and reports whether it could be read.
func (b *block) cut(e *Entry, origins []string) bool {
	u := stream.Unpacker{Data: b.entries}
	origin, timestampMs := u.Int(), u.Int()
	*e = Entry{Origin: int(origin), order: order{u.Int() + timestampMs, u.Int()}, sender: int32(b.sender), sequence: b.sequence, index: b.first}
	switch e.ClockMs = u.Int() + e.order.TimeMs; {
	case origin == markOrigin:
		e.mark = &progress{Positions: readOffsets(&u)}
		if u.Int() == 1 {
			e.mark.Front = &order{u.Int(), u.Int()}
		}
	case origin < 0 || origin >= int64(len(origins)):
		return false
	default:
		e.Record = stream.Record{Topic: origins[origin], Partition: int32(u.Int()), Offset: u.Int(), TimeMs: timestampMs, Forwarded: true}
		unpackContent(&u, &e.Record)
		e.Record.SetCopy(e.Record.Key, e.Record.Value) // a join keeps them
	}
	b.entries, b.first, e.endsBlock = u.Data, b.first+1, len(u.Data) == 0
	return !e.endsBlock || u.Done() == nil
}
