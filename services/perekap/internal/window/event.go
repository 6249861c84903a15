package window

import (
	"strconv"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/pkg/event"
	"github.com/rekap/rekap/services/perekap/internal/measure"
)

// Event is a decoded record.
type Event struct {
	record *stream.Record
	// command is set instead of an event.
	command *command
	// fault is set if the record is invalid.
	fault error

	key string
	at  time.Time
	// name is the event's id as it is written. The id's digest is zero if the event has none.
	name    string
	id      eventID
	widerID uint64
	// The built-in job has a temperature, and a declared one has values.
	temperature event.Temperature
	values      []measure.Value
	// found are the job's fields that the record has, if it isObject.
	found slotSet

	// window is the last that contains the event.
	window int64
	owner  int32
	// hasWindow is also set for an event that is invalid but has its key and its time, so that other rules might count it.
	hasWindow                    bool
	filtered, heldBack, isObject bool
	// isRow means that the id is that of an imported row as a whole.
	isImported, isRow bool
	isExtract         bool
}

func (v *Event) hasID() bool { return v.id.digest != digest{} }

// arrival is the record's timestamp or, if that cannot be believed, the present.
func (v *Event) arrival(nowMs int64) (timeMs int64, believed bool) {
	if v.record.TimeMs < 0 || v.record.TimeMs > nowMs+stream.MaxClockLeadMs {
		return nowMs, false
	}
	return v.record.TimeMs, true
}

func (s *Settings) isAhead(v *Event, arrivedMs int64) bool {
	return v.at.UnixMilli() > arrivedMs+s.Grace.Milliseconds()
}

// command reaches an owner through the shuffle. No forwarded record can pass for one, as Forward drops their headers.
type command struct {
	retraction *stream.Retraction
	// Without a retraction, it has every window written that has ended by this time.
	closeMs int64
}

// CloseCommands returns the records that have the owners write every window that has ended by a time, without waiting for the grace.
func (s *Settings) CloseCommands(at time.Time) (commands []stream.Record) {
	for owner := range s.Owners {
		header := stream.Header{Key: stream.HeaderClose, Value: strconv.AppendInt(nil, at.UnixMilli(), 10)}
		commands = append(commands, stream.Record{Topic: s.RepartitionTopic, Partition: owner, Headers: []stream.Header{header}})
	}
	return commands
}

func readCommand(r *stream.Record) *command {
	if retraction := r.Retraction(); retraction != nil {
		return &command{retraction: retraction}
	}
	if text, ok := r.Header(stream.HeaderClose); ok {
		closeMs, _ := strconv.ParseInt(string(text), 10, 64) // only CloseCommands writes it
		return &command{closeMs: closeMs}
	}
	return nil
}

// Decode implements stream.Logic.
func (l *Logic) Decode(input int, r *stream.Record, now time.Time, v *Event) int64 {
	*v = Event{record: r, heldBack: r.IsMarked(stream.HeaderHeldBack)}
	if input == InputRepartition {
		if v.command = readCommand(r); v.command != nil {
			return r.TimeMs
		}
	}
	if l.read(r, now, v); v.hasWindow {
		v.window, v.owner = l.number(v.at.UnixMilli()), l.Owner(v.key)
	}
	return r.TimeMs
}
