package join

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

const (
	maxValueBytes = 2 << 20
	// What a header takes beside its name and value.
	headerOverhead = 8
	// Clocks differ, so a record may be dated this far ahead and still count as on time.
	maxSkewMs = 60 * 1000
	// No zone's clocks are further ahead of UTC.
	maxZoneLeadMs = 14 * 60 * 60 * 1000
)

// Entry is a decoded record.
type Entry struct {
	Side   spec.Side
	Record *stream.Record
	// Key is what the record is joined by, or nil.
	Key []byte
	// TimeMs is beforeAll if the time is not known.
	TimeMs int64
	// Timed means that TimeMs is known, and at most stream.MaxClockLeadMs ahead of the wall clock.
	Timed bool
	// Fault is set if the record must be set aside.
	Fault error

	// clockMs is how far the record moves the task's clocks. It is below TimeMs for a record from the future.
	clockMs int64
	// local means that the time was read in the side's zone.
	local bool
	// lacksKey means that only its key field keeps a table's record from being read.
	lacksKey bool
	// elsewhere means that the entry only tells of a row that another task owns now.
	elsewhere bool
}

// MergeTimeMs is the time by which partitions are merged.
// A record dated in the future must not hold back those behind it until the others are all read.
func (e *Entry) MergeTimeMs() int64 {
	if !e.Timed {
		return beforeAll
	}
	return e.TimeMs
}

func (e *Entry) fromFuture() bool { return e.clockMs < e.TimeMs }

// Decoder finds the keys and times of a join's records.
type Decoder struct {
	join    *spec.Join
	schemas serde.Schemas
	// A side's picker finds its key field first, and its time field last. It is nil if the side names neither.
	pickers [2]*serde.Picker
	fields  [2][]serde.Field
	times   [2]serde.TimeReader
}

// NewDecoder prepares the join's paths. Schemas may be nil.
func NewDecoder(j *spec.Join, schemas serde.Schemas) *Decoder {
	d := &Decoder{join: j, schemas: schemas}
	for _, side := range spec.Sides {
		in := j.Inputs[side]
		var paths []serde.FieldPath
		for _, dotted := range slices.Compact([]string{in.KeyField, in.TimeField}) {
			if dotted != "" {
				paths = append(paths, strings.Split(dotted, "."))
			}
		}
		if len(paths) > 0 {
			d.pickers[side], d.fields[side] = serde.NewPicker(schemas, paths), make([]serde.Field, len(paths))
		}
		d.times[side] = serde.NewTimeReader(side.String(), in.TimeFormat, in.TimeZone)
	}
	return d
}

// Decode aborts if a schema cannot be fetched now. For any other failure, see Entry.Fault.
func (d *Decoder) Decode(side spec.Side, r *stream.Record, now time.Time) Entry {
	e, in := Entry{Side: side, TimeMs: beforeAll}, &d.join.Inputs[side]
	if !r.Forwarded { // its sender has
		r, e.Fault = d.open(side, r)
	}
	e.Record, e.Key = r, r.Key
	if d.join.IsKeyedTable(side) {
		e.Key = nil // the record's key names the row, and is no join key
	}
	switch {
	case e.Fault != nil:
	case len(r.Value) > maxValueBytes:
		e.Fault = fmt.Errorf("the value has %d bytes; a join's limit is %d", len(r.Value), maxValueBytes)
	case d.join.Repartition && r.Size()+headerOverhead*len(r.Headers) > stream.MaxForwardBytes:
		e.Fault = fmt.Errorf("the record's key and headers bring it to %d bytes; the limit for repartitioning is %d", r.Size(), stream.MaxForwardBytes)
	case r.Value == nil: // a tombstone has no fields
		if in.TimeField == "" {
			_ = d.readTimestamp(&e) // it deletes its row even without a time
		}
	default:
		e.Fault = d.readFields(&e)
	}
	stream.Abort(serde.AsOutage(e.Fault))
	if e.Fault == nil && len(e.Key) > serde.MaxKeyBytes {
		e.Fault = fmt.Errorf("the key has %d bytes; a join's limit is %d", len(e.Key), serde.MaxKeyBytes)
	}
	switch {
	case e.Fault == nil:
	case d.join.IsKeyedTable(side) && e.TimeMs != beforeAll:
		e.Key, e.lacksKey = nil, true
	default:
		e.TimeMs = beforeAll
	}
	d.judgeTime(&e, now.UnixMilli())
	return e
}

// judgeTime keeps one wrong clock from making every later record late. A record that is only somewhat
// ahead still moves the clocks into the last hour, so that a producer that is always ahead cannot fill the state.
func (d *Decoder) judgeTime(e *Entry, nowMs int64) {
	latestMs := nowMs
	if d.join.Zoneless {
		latestMs += maxZoneLeadMs
	}
	switch {
	case e.TimeMs == beforeAll || e.TimeMs > latestMs+stream.MaxClockLeadMs:
		e.clockMs = beforeAll
	case e.TimeMs > latestMs+maxSkewMs:
		e.Timed, e.clockMs = true, nowMs-stream.MaxClockLeadMs
	default:
		e.Timed, e.clockMs = true, e.TimeMs
	}
}

func (d *Decoder) readFields(e *Entry) error {
	if picker := d.pickers[e.Side]; picker != nil {
		if err := picker.Pick(e.Record.Text(), d.fields[e.Side]); err != nil && !serde.HasNoFields(err) {
			return fmt.Errorf("the value %w, so its fields cannot be read", err)
		}
	}
	return cmp.Or(d.readKey(e), d.readTime(e))
}

func (d *Decoder) readKey(e *Entry) (err error) {
	name := d.join.Inputs[e.Side].KeyField
	if name == "" {
		return nil
	}
	e.Key, err = serde.Key(d.fields[e.Side][0])
	if err != nil {
		return fmt.Errorf("the key field %s %w", name, err)
	}
	return nil
}

func (d *Decoder) readTime(e *Entry) error {
	name := d.join.Inputs[e.Side].TimeField
	if name == "" {
		return d.readTimestamp(e)
	}
	fields := d.fields[e.Side]
	at, local, err := d.times[e.Side].Read(fields[len(fields)-1])
	if err != nil {
		return fmt.Errorf("the time field %s %w", name, err)
	}
	e.TimeMs, e.local = at.UnixMilli(), local
	return nil
}

func (d *Decoder) readTimestamp(e *Entry) error {
	switch timeMs := e.Record.TimeMs; {
	case timeMs < 0:
		return fmt.Errorf("the record has no timestamp; name a field with %s.time", e.Side)
	case serde.LooksLikeSeconds(timeMs) && d.join.MeasuresTime(e.Side):
		return fmt.Errorf("the record's timestamp %d is in early 1970, so it counts seconds where Kafka counts milliseconds; "+
			"correct the producer, or name a field with %s.time", timeMs, e.Side)
	default:
		e.TimeMs = timeMs
		return nil
	}
}
