package window

import (
	"errors"
	"strings"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// An owner needs a whole record only to set it aside. So an event that is sure to count crosses the shuffle as an
// extract, which is far smaller and is not decoded again. Its key is the group's, and its value is:
//
//	MARK TIME VALUES
//
// No JSON and no framing starts with the mark.
const extractMark = "\xffrkx"

// This ends the detail of an extract that is set aside after all, as when a restart shortens the horizon while it waits.
const extractDetail = "; it had left its partition as an extract, so read the record itself at its origin"

// An event with long texts travels whole, as several measures may repeat one.
const maxExtractBytes = 4 << 10

var errDamagedExtract = errors.New("it is damaged")

// isSureToCount leaves half of the horizon for clocks that differ. An outage needs none, as no owner retires past a sender's frontier.
func (l *Logic) isSureToCount(v *Event, nowMs int64) bool {
	if l.declared == nil || v.hasID() || l.final || !l.AmendLate {
		return false
	}
	return l.totals || v.at.UnixMilli() > nowMs-l.ledger.ShortestHorizonMs/2
}

// forward sends an event to its owner.
func (l *Logic) forward(tx stream.Tx, v *Event, arrivedMs int64) {
	sent := v.record
	if l.isSureToCount(v, max(arrivedMs, tx.NowMs())) {
		x := &l.extract
		*x = stream.Record{Topic: sent.Topic, Partition: sent.Partition, Offset: sent.Offset, TimeMs: sent.TimeMs, Headers: sent.Headers, Key: x.Key, Value: x.Value}
		x.Key = append(x.Key[:0], v.key...)
		x.Value = stream.PackTime(append(x.Value[:0], extractMark...), v.at)
		for i := range v.values {
			x.Value = v.values[i].Pack(x.Value)
		}
		if len(x.Key)+len(x.Value) <= maxExtractBytes {
			sent, l.ledger.HasExtracted = x, true
		} else {
			*x = stream.Record{} // a long text leaves no large buffer
		}
	}
	tx.Forward(v.owner, sent, arrivedMs)
}

func isExtract(r *stream.Record) bool { return r.Forwarded && strings.HasPrefix(r.Text(), extractMark) }

func (e *eventReader) readExtract(r *stream.Record, v *Event) {
	u := stream.Unpacker{Data: r.Value[len(extractMark):]}
	v.key, v.at, v.values, v.isExtract = r.KeyText(), u.Time(), e.newValues(), true
	for i := range v.values {
		v.values[i].Unpack(&u)
	}
	if v.hasWindow = u.Done() == nil && v.key != "" && len(r.Key)+len(r.Value) <= maxExtractBytes && isInRange(v.at); !v.hasWindow {
		v.fault = errDamagedExtract
	}
}
