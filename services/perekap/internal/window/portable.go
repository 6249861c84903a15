package window

import (
	"encoding/json"
	"iter"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// Export implements stream.Portable. A parcel is a key, the task's partition and the value. The timers are made anew.
func (l *Logic) Export(_ stream.View, entries iter.Seq2[string, []byte], emit func(stream.Parcel)) {
	for stateKey, value := range entries {
		if key := groupKeyIn(stateKey); key != "" {
			data := append(stream.PackInts(stream.PackString(nil, stateKey), int64(l.partition)), value...)
			emit(stream.Parcel{Key: []byte(key), Data: data})
		}
	}
}

// Inherit implements stream.Portable. Only the sum of the books is ever shown, so the first task takes them all.
func (l *Logic) Inherit(tx stream.Tx, saved [][]byte) {
	l.ledger.AwaitsFirst, l.ledger.RestoredMs = false, tx.NowMs()
	for _, data := range saved {
		var earlier Ledger
		stream.Abort(json.Unmarshal(data, &earlier))
		l.ledger.TimeMs, l.ledger.FirstSeenMs = max(l.ledger.TimeMs, earlier.TimeMs), max(l.ledger.FirstSeenMs, earlier.FirstSeenMs)
		l.ledger.UsesRegistry, l.ledger.HasExtracted = l.ledger.UsesRegistry || earlier.UsesRegistry, l.ledger.HasExtracted || earlier.HasExtracted
		l.ledger.noteHorizon(earlier.ShortestHorizonMs)
		if l.partition == 0 {
			l.ledger.Books.Add(earlier.Books)
		}
	}
}

// Import implements stream.Portable.
func (l *Logic) Import(tx stream.Tx, data []byte) {
	u := stream.Unpacker{Data: data}
	key, earlierPartition := u.Bytes(), int32(u.Int())
	var value stream.Value
	var w *window
	switch key[0] {
	case keyStatePrefix:
		k := orAbort(decodeAs[*keyState](string(key), u.Data, decodeKeyState))
		// The key's own events now come on this partition. Its clocks on any others mean nothing here.
		clockMs, hasClock := k.clock(earlierPartition)
		if k.clocks = nil; hasClock {
			k.setClock(l.partition, clockMs)
		}
		value, w = k, k.embedded
	case windowPrefix:
		w = orAbort(decodeAs[*window](string(key), u.Data, decodeWindow))
		value = w
	case chunkPrefix:
		value = orAbort(decodeChunk(string(key), u.Data))
	case retiredPrefix:
		value = bitmap(u.Data)
	case sessionsPrefix:
		value = orAbort(decodeSessionPage(string(key), u.Data))
	case loneIDPrefix:
		l.putLoneID(tx, string(key), orAbort(decodeAs[loneID](string(key), u.Data, decodeLoneID)))
		return
	}
	if tx.Put(key, value); w == nil {
		return
	}
	w.firstOffsets = byPartition{{partition: 0, value: beforeTheLog}}
	if !l.isTotal(w.number) {
		l.setTimer(tx, w, w.timerMs)
	}
	if l.final && !w.written {
		l.await(tx, w)
	}
}

// OwnerOf returns that of an input's record, or of a forwarded one. Any task can book one that has none.
func (l *Logic) OwnerOf(r *stream.Record, now time.Time) (owner int32, hasOwner bool) {
	var v Event
	l.Decode(InputEvents, r, now, &v)
	return v.owner, v.hasWindow && v.fault == nil
}

// HasStepped reports whether a task has had one of its own keys' records.
func (s *Settings) HasStepped(ledger *Ledger, r *stream.Record) bool {
	return ledger.SteppedIn == s.EventsID && covers(ledger.Stepped, r)
}

// beforeTheLog is the first offset of a window whose events were on another topic.
const beforeTheLog = -1

// SummariesIn returns the records that give a table the windows in a parcel's data.
func (s *Settings) SummariesIn(data []byte) (records []stream.Record, err error) {
	u := stream.Unpacker{Data: data}
	key, _ := string(u.Bytes()), u.Int()
	value := u.Data
	if key[0] == keyStatePrefix {
		key, value, err = EmbeddedWindow(key, value)
	}
	if err != nil || key == "" || key[0] != windowPrefix {
		return nil, err
	}
	w, err := decodeAs[*window](key, value, decodeWindow)
	if err != nil || !s.hasRow(w.number) || s.final && !w.written {
		return nil, err
	}
	return []stream.Record{s.record(w.key, w.number, &w.totals)}, nil
}
