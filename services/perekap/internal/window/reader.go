package window

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/zeebo/xxh3"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/serde/expression"
	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/services/perekap/internal/measure"
)

// The values of so many events are allocated together.
const eventsPerSlab = 256

// A window of the greatest length must still start and end in a year of four digits.
var earliestTime, latestTime = time.Date(100, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(9900, 1, 1, 0, 0, 0, 0, time.UTC)

func isInRange(at time.Time) bool { return !at.Before(earliestTime) && !at.After(latestTime) }

var errUpdate = errors.New("the record replaces an earlier result (it has the header " + stream.HeaderUpdate + "), and a summary would count each revision; " +
	"give the summary that writes it emit: final, or read that job's own input")

// eventReader reads the records of a declared job, for one task.
type eventReader struct {
	*declared
	times             serde.TimeReader
	env               expression.Env
	groups, keyFields []serde.Field
	slab              []measure.Value
}

func newEventReader(d *declared) *eventReader {
	return &eventReader{
		declared: d, times: serde.NewTimeReader("in", d.In.TimeFormat, d.In.TimeZone),
		env: expression.Env{Fields: make([]serde.Field, len(d.Fields.Paths))}, groups: make([]serde.Field, len(d.Groups)),
		keyFields: make([]serde.Field, len(d.keySlots)),
	}
}

func (e *eventReader) read(r *stream.Record, _ time.Time, v *Event) {
	if isExtract(r) {
		e.readExtract(r, v)
		return
	}
	switch err := e.pick(r, v); {
	case errors.Is(err, serde.ErrNullValue):
		v.filtered = true
	case err != nil:
		stream.Abort(serde.AsOutage(err))
		v.fault = err
	case e.In.Where != nil && !e.In.Where.Holds(&e.env):
		v.filtered, v.fault = e.env.Err == nil, e.env.Err
	default:
		v.fault = e.readEvent(r, v)
		v.hasWindow = v.fault == nil
	}
}

// pick fills the env.
func (e *eventReader) pick(r *stream.Record, v *Event) error {
	e.env.Err, e.env.TakesNA = nil, v.heldBack
	switch {
	case r.IsMarked(stream.HeaderUpdate):
		return errUpdate
	case r.Value == nil:
		return serde.ErrNullValue
	case r.Size() > stream.MaxForwardBytes:
		return fmt.Errorf("the record has %d bytes; the limit is %d", r.Size(), stream.MaxForwardBytes)
	}
	if err := e.picker.Pick(r.Text(), e.env.Fields); err != nil {
		return fmt.Errorf("the value %w", err)
	}
	if err := e.pickKey(r); err != nil {
		return err
	}
	v.isObject = true
	for slot := range e.env.Fields {
		if !e.env.Fields[slot].Null {
			v.found.add(slot)
		}
	}
	return nil
}

func (e *eventReader) pickKey(r *stream.Record) error {
	if e.env.Key = (expression.Value{}); r.Key == nil {
		return nil
	}
	if len(e.keySlots) > 0 {
		if err := e.keyPicker.Pick(r.KeyText(), e.keyFields); err != nil && !errors.Is(err, serde.ErrNullValue) {
			return fmt.Errorf("the key %w", err)
		}
		for i, slot := range e.keySlots {
			e.env.Fields[slot] = e.keyFields[i]
		}
	}
	if !e.Fields.UsesKey {
		return nil
	}
	switch key, err := serde.KeyField(e.schemas, r.KeyText()); {
	case err != nil:
		return fmt.Errorf("the key %w; if it is binary, name fields of the value in group_by", err)
	case !utf8.ValidString(key.Text) || strings.Contains(key.Text, "\x00"):
		return errors.New("the record's key is not text; name fields of the value in group_by")
	case !key.Null:
		e.env.Key = expression.TextValue(key.Text)
	}
	return nil
}

func (e *eventReader) readEvent(r *stream.Record, v *Event) (err error) {
	if v.key, err = e.readKey(); err != nil {
		return err
	}
	if v.at, err = e.readTime(r); err != nil {
		return err
	}
	v.values = e.newValues()
	e.plan.Read(&e.env, v.values)
	e.readID(r, v)
	return e.env.Err
}

func (e *eventReader) newValues() (values []measure.Value) {
	count := e.plan.Values()
	if len(e.slab) < count {
		e.slab = make([]measure.Value, count*eventsPerSlab)
	}
	values, e.slab = e.slab[:count:count], e.slab[count:]
	return values
}

func (e *eventReader) readKey() (string, error) {
	size := 0
	for i, group := range e.Groups {
		value := group.Value.Scalar(&e.env)
		e.groups[i] = serde.Field{Text: value.String(), Null: value.Type == expression.Null}
		if size += len(e.groups[i].Text); size > summary.MaxKeyBytes || strings.Contains(e.groups[i].Text, "\x00") {
			return "", fmt.Errorf("group_by.%s is %s; a group's values can have %d bytes in all, without the character U+0000", group.Name, value.Quoted(), summary.MaxKeyBytes)
		}
	}
	return summary.KeyOf(e.groups), nil
}

func (e *eventReader) readTime(r *stream.Record) (at time.Time, err error) {
	if e.In.Time == nil {
		return e.readTimestamp(r)
	}
	field := serde.Field{Kind: serde.Text, Text: e.env.Key.String(), Null: e.env.Key.Type == expression.Null}
	if len(e.In.Time.Slots) == 1 {
		field = e.env.Fields[e.In.Time.Slots[0]]
	}
	field.Null = field.Null || e.env.TakesNA && field.Text == expression.NA
	switch at, _, err = e.times.Read(field); {
	case err != nil:
		return at, fmt.Errorf("%s %w", e.In.Time, err)
	case !isInRange(at):
		return at, fmt.Errorf("%s is %.40s, outside the years %d to %d; it may be a clock that was not set", e.In.Time, field.Text, earliestTime.Year(), latestTime.Year())
	case e.In.TimeFormat == "%Q" && serde.LooksLikeSeconds(at.UnixMilli()):
		return at, fmt.Errorf(`%s is %.40s, which is in 1970 as milliseconds; if it counts seconds, leave in.time_format out`, e.In.Time, field.Text)
	}
	return at, nil
}

func (e *eventReader) readTimestamp(r *stream.Record) (time.Time, error) {
	at := time.UnixMilli(r.TimeMs).UTC()
	if !e.IsWindowed() {
		return at, nil
	}
	switch _, isImported := r.Header(stream.HeaderRow); {
	case isImported:
		return at, errors.New("the row was imported, so its timestamp says only when; name the column of its time with in.time")
	case r.TimeMs < 0:
		return at, errors.New("the record has no timestamp; name a field with in.time")
	case serde.LooksLikeSeconds(r.TimeMs), at.After(latestTime):
		return at, fmt.Errorf("the record's timestamp is %d, which is not in milliseconds; correct the producer, or name a field with in.time", r.TimeMs)
	}
	return at, nil
}

// readID knows an imported row without an id by its cells and its place among equal rows. Other events without one always count.
func (e *eventReader) readID(r *stream.Record, v *Event) {
	row, isImported := r.Header(stream.HeaderRow)
	var id expression.Value
	if e.In.ID != nil {
		id = e.In.ID.Scalar(&e.env)
	}
	var hash xxh3.Uint128
	switch {
	case id.Type != expression.Null:
		v.name = id.String()
		hash = xxh3.HashString128(v.name)
	case isImported:
		hash = xxh3.Hash128Seed(row, 1)
		v.isRow = true
	default:
		return
	}
	content := measure.Fingerprint(v.values)
	if e.In.Time != nil {
		content += hashOfTime(v.at)
	} else if file, _ := r.Header(stream.HeaderFile); v.isRow {
		content = xxh3.Hash(file)
	}
	v.id, v.widerID, v.isImported = eventID{digestFrom(hash.Lo), fingerprintOf(content)}, hash.Hi, isImported
}
