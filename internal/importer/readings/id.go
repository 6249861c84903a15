package readings

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/zeebo/xxh3"

	"github.com/rekap/rekap/pkg/event"
)

const (
	idLength = 32
	// Equal rows are recognised at least this many rows apart, which bounds the memory.
	repeatsRemembered = 250_000
	maxWarnings       = 3
)

// deriveID gives the same reading the same id in any file and any spelling.
//
// It must never change: a file that was imported before would be counted again.
// The device comes last, so that no two readings share an encoding.
func deriveID(e *event.Event) string {
	var buf [8 + 4 + 8 + event.MaxIDBytes]byte
	encoded := binary.BigEndian.AppendUint64(buf[:0], uint64(e.OccurredAt.Unix()))
	encoded = binary.BigEndian.AppendUint32(encoded, uint32(e.OccurredAt.Nanosecond()))
	encoded = binary.BigEndian.AppendUint64(encoded, uint64(e.Temperature))
	digest := xxh3.Hash128(append(encoded, e.Device...)).Bytes()
	var id [idLength]byte
	hex.Encode(id[:], digest[:])
	return string(id[:])
}

// identify gives an id to a row that has none. Equal rows share one, unless the user says that each counts.
func (p *plan) identify(row *Row, past *history) error {
	e := &row.Event
	e.ID = deriveID(e)
	// The rows of a clock that is not set say nothing about repeats.
	if err := e.Validate(event.Range{Min: e.Temperature, Max: e.Temperature}, e.OccurredAt); err != nil {
		return fmt.Errorf("the time %w", withoutField(err))
	}
	instant, copies := past.repeats.add(e, row.Line)
	switch {
	case instant.hasEqual && instant.hasOther && p.options.Repeats == "":
		return needf(func(o *Options) { o.Repeats = "count" }, "lines %d to %d give device %s both equal and different values at one instant, "+
			"as when the seconds were cut off; pass --repeats count if each row is a reading, or --repeats once if equal rows are one",
			instant.line, row.Line, quote(e.Device))
	case copies > 1 && p.options.Repeats == "count":
		e.ID += "-" + strconv.Itoa(int(copies)) // this must never change either
	case copies == 1 && instant.line != row.Line && p.options.Repeats == "" && past.repeats.warnings < maxWarnings:
		row.Warning = fmt.Sprintf("lines %d and %d give device %s two values at one instant; both count", instant.line, row.Line, quote(e.Device))
		past.repeats.warnings++
		if past.repeats.warnings == maxWarnings {
			row.Warning += ", as do any further ones"
		}
	}
	return nil
}

// repeats remembers the latest rows, by a digest of device and instant. A second value at an instant has an entry of its own.
type repeats struct {
	recent, older map[uint64]seen
	warnings      int
}

type seen struct {
	value              event.Temperature
	line               int64
	copies             int32
	hasEqual, hasOther bool
}

// add returns what is known of the row's instant, and how many rows equal this one, itself included.
func (r *repeats) add(e *event.Event, line int64) (instant seen, copies int32) {
	if r.recent == nil || len(r.recent) >= repeatsRemembered {
		r.older, r.recent = r.recent, map[uint64]seen{}
	}
	key := xxh3.HashStringSeed(e.Device, uint64(e.OccurredAt.UnixNano()))
	instant = r.get(key, seen{value: e.Temperature, line: line})
	if instant.value == e.Temperature {
		instant.copies++
		copies = instant.copies
	} else {
		ownKey := xxh3.HashString(e.ID)
		copies, instant.hasOther = r.get(ownKey, seen{}).copies+1, true
		r.recent[ownKey] = seen{copies: copies}
	}
	instant.hasEqual = instant.hasEqual || copies > 1
	r.recent[key] = instant
	return instant, copies
}

func (r *repeats) get(key uint64, otherwise seen) seen {
	if found, ok := r.recent[key]; ok {
		return found
	}
	if found, ok := r.older[key]; ok {
		return found
	}
	return otherwise
}
