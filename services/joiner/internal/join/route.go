package join

import (
	"slices"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// headerElsewhere makes a forwarded record a note: its row belongs to another task from this time on.
const headerElsewhere = "rekap-elsewhere"

// route forwards a record to the task that owns its join key. One without a key comes back to this task, in its turn.
func (l *Logic) route(e *Entry, tx stream.Tx) {
	if e.Fault != nil && !e.lacksKey { // it changes nothing, and may be too large to send
		l.setAside(tx, e, e.Fault)
		l.noteRead(e, tx.NowMs())
		return
	}
	owner := e.Record.Partition % l.Owners
	if e.Key != nil {
		owner = stream.PartitionFor(e.Key, l.Owners)
	}
	if l.IsKeyedTable(e.Side) {
		l.routeRow(e, owner, tx)
		return
	}
	tx.Forward(owner, e.Record, l.streamClockMs(e))
}

// routeRow also sends every other task a note, since any of them may hold the row under the join key that it had before.
// The sender could not remember which: a row's records need not all be on one partition.
func (l *Logic) routeRow(e *Entry, owner int32, tx stream.Tx) {
	row := *e.Record
	row.Headers = slices.DeleteFunc(slices.Clone(row.Headers), func(h stream.Header) bool { return h.Key == headerElsewhere })
	note := row
	note.Value, note.Headers = nil, []stream.Header{{Key: headerElsewhere, Value: stream.PackInts(nil, e.TimeMs, e.clockMs)}}
	for task := range l.Owners {
		if task == owner {
			tx.Forward(task, &row, beforeAll)
		} else if row.Key != nil {
			tx.Forward(task, &note, beforeAll)
		}
	}
}

// readNote reports whether a forwarded record of a table with `key` is a note, and then decodes it.
func readNote(side spec.Side, r *stream.Record, e *Entry) bool {
	times, isNote := r.Header(headerElsewhere)
	if isNote {
		u := stream.Unpacker{Data: times}
		*e = Entry{Side: side, Record: r, TimeMs: u.Int(), clockMs: u.Int(), elsewhere: true}
	}
	return isNote
}

// FollowClock implements stream.ClockFollower. A record's wait ends by the time of the whole stream, whoever owns the later records.
func (l *Logic) FollowClock(tx stream.Tx, clockMs int64) {
	if clockMs >= l.ledger.StreamTimeMs && clockMs > beforeAll {
		l.ledger.StreamTimeMs = clockMs
		l.release(tx, clockMs)
	}
}
