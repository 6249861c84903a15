package window

import (
	"encoding/json"
	"iter"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/timed"
)

// deviceStart is where the device begins in each kind of key that a backup holds. The timers are made anew.
var deviceStart = map[byte]int{devicePrefix: 1, windowPrefix: 9, retiredPrefix: 9, chunkPrefix: 17}

// Export implements stream.Portable. A parcel is a key, the task's partition and the value.
func (l *Logic) Export(_ stream.View, entries iter.Seq2[string, []byte], emit func(stream.Parcel)) {
	for key, value := range entries {
		if start, ok := deviceStart[key[0]]; ok {
			data := append(stream.PackInts(stream.PackString(nil, key), int64(l.partition)), value...)
			emit(stream.Parcel{Key: []byte(key[start:]), Data: data})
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
		if l.partition == 0 {
			l.ledger.Books.Add(earlier.Books)
		}
	}
}

// Import implements stream.Portable.
func (l *Logic) Import(tx stream.Tx, data []byte) {
	u := stream.Unpacker{Data: data}
	key, earlierPartition := u.Bytes(), int32(u.Int())
	var value stream.Value = rawValue(u.Data)
	var w *window
	switch key[0] {
	case devicePrefix:
		d := orAbort(decodeAs[*device](string(key), u.Data, decodeDevice))
		// The device's keyed events now come on this partition. Its clocks on any others mean nothing here.
		clockMs, hasClock := d.clock(earlierPartition)
		if d.clocks = nil; hasClock {
			d.setClock(l.partition, clockMs)
		}
		value, w = d, d.embedded
	case windowPrefix:
		w = orAbort(decodeAs[*window](string(key), u.Data, decodeWindow))
		value = w
	}
	tx.Put(key, value)
	if w != nil {
		w.firstOffsets = byPartition{{partition: 0, value: beforeTheLog}}
		l.timers.Set(tx, timed.Place{TimeMs: w.timerMs, Key: []byte(w.device), Seq: w.number})
	}
}

// beforeTheLog is the first offset of a window whose events were on another topic.
const beforeTheLog = -1

// SummariesIn returns the records that give a table the windows in a parcel's data.
func (s *Settings) SummariesIn(data []byte) (records []stream.Record, err error) {
	u := stream.Unpacker{Data: data}
	key, _ := string(u.Bytes()), u.Int()
	value := u.Data
	if key[0] == devicePrefix {
		key, value, err = EmbeddedWindow(key, value)
	}
	if err != nil || key == "" || key[0] != windowPrefix {
		return nil, err
	}
	summary, err := s.ReadWindow(key, value)
	return []stream.Record{s.summaryRecord(summary)}, err
}
