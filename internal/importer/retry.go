package importer

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// RetryLine gives a conflicting event its distinct id, and leaves the rest of the envelope as it is.
func RetryLine(record *rekapv1.SetAsideRecord) *Line {
	l := new(Line)
	l.Envelope = strings.ToValidUTF8(string(record.GetValue()), "\uFFFD")
	l.Event, l.Err = event.Parse(l.Envelope)
	if l.Err != nil || record.GetReason() != stream.ReasonConflict {
		return l
	}
	l.Event.ID = l.Event.DistinctID()
	if id := gjson.Get(l.Envelope, event.FieldID); id.Index > 0 {
		l.Envelope = l.Envelope[:id.Index] + `"` + l.Event.ID + `"` + l.Envelope[id.Index+len(id.Raw):]
	}
	if e, err := event.Parse(l.Envelope); err != nil || e != l.Event { // the id is inside Kafka Connect's wrapping
		l.Envelope = string(l.Event.AppendJSON(nil))
	}
	return l
}
