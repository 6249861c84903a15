// Package diagnose gathers evidence of what a join loses, and puts it in words. It is pure.
package diagnose

import (
	"hash/crc32"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// Once a task has seen this many records its evidence is halved, so that a new
// problem shows after months of health, and a repaired one fades.
const fadeAfter = 200_000

const (
	dayMs = 24 * 60 * 60 * 1000
	// Late records do not fade. They are forgotten when none has come for this long.
	lateMemoryMs = 7 * dayMs
	// WrongClockMs is a distance between two records that only a wrong clock explains.
	WrongClockMs = 10 * 365 * dayMs
)

// Evidence is about a task's recent records, under its present settings.
type Evidence struct {
	Sides [2]SideEvidence `json:"sides"`
	// NearMisses are the gaps of partners that lay outside the window or, with a
	// table, of events whose row came after them.
	NearMisses Histogram `json:"near_misses,omitempty"`
	// WrongClocks counts the near misses that were beyond WrongClockMs.
	WrongClocks int64 `json:"wrong_clocks,omitempty"`
	// Disorder is the grace that each late record would have needed. The last of them came at LateAtMs, by the wall clock.
	Disorder Histogram `json:"disorder,omitempty"`
	LateAtMs int64     `json:"late_at_ms,omitempty"`
	// Future is the last record that was dated ahead of the wall clock.
	Future FutureRecord `json:"future,omitzero"`
}

// FutureRecord says where to find a record, and what was wrong with its time.
type FutureRecord struct {
	Side      spec.Side `json:"side"`
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	Key       []byte    `json:"key"`
	TimeMs    int64     `json:"time_ms"`
	ReadAtMs  int64     `json:"read_at_ms"`
}

// SideEvidence counts one side's records.
type SideEvidence struct {
	Read    int64 `json:"read"`
	Matched int64 `json:"matched"`
	Expired int64 `json:"expired"`
	Keyless int64 `json:"keyless"`
	// Premature were written out as having no partner, although one then came in time.
	Premature int64 `json:"premature,omitempty"`
	SetAside  int64 `json:"set_aside,omitempty"`
	// Placed were checked against the partitioners; the two others count where each would have chosen differently.
	Placed     int64 `json:"placed"`
	NotMurmur2 int64 `json:"not_murmur2"`
	NotCRC32   int64 `json:"not_crc32"`
	// LastKey is the start of a recent key, to show how this side spells them.
	LastKey []byte `json:"last_key,omitempty"`
	// Keys shows whether both sides put a key on the same partition, whatever their partitioners.
	Keys KeySample `json:"keys,omitempty"`
}

// KeyStart is as much of a key as is kept to be shown.
func KeyStart(key []byte) []byte { return key[:min(len(key), 40)] }

func (s *SideEvidence) counters() []*int64 {
	return []*int64{&s.Read, &s.Matched, &s.Expired, &s.Keyless, &s.Premature, &s.SetAside, &s.Placed, &s.NotMurmur2, &s.NotCRC32}
}

// Read notes a record with the key by which it is joined.
func (e *Evidence) Read(side spec.Side, key []byte) {
	s := &e.Sides[side]
	s.Read++
	if key != nil {
		s.LastKey = append(s.LastKey[:0], KeyStart(key)...)
	}
	if e.Sides[spec.Left].Read+e.Sides[spec.Right].Read < fadeAfter {
		return
	}
	for side := range e.Sides {
		for _, counter := range e.Sides[side].counters() {
			*counter /= 2
		}
		e.Sides[side].Keys = nil
	}
	e.NearMisses.halve()
	e.WrongClocks /= 2
}

// Place notes which partitioners could have put a key on its partition.
func (e *Evidence) Place(side spec.Side, key []byte, partition, partitions int32) {
	s := &e.Sides[side]
	s.Placed++
	s.Keys.add(key, partition)
	if stream.PartitionFor(key, partitions) != partition {
		s.NotMurmur2++
	}
	if crc32.ChecksumIEEE(key)%uint32(partitions) != uint32(partition) {
		s.NotCRC32++
	}
}

// NearMiss notes records that a wider window would have joined.
func (e *Evidence) NearMiss(gapMs, records int64) {
	gapMs = max(gapMs, -gapMs)
	if gapMs >= WrongClockMs {
		e.WrongClocks += records
	} else {
		e.NearMisses.add(gapMs, records)
	}
}

// Late notes a record that more grace could have saved.
func (e *Evidence) Late(neededGraceMs, nowMs int64) {
	if nowMs-e.LateAtMs >= lateMemoryMs {
		e.Disorder = nil
	}
	e.Disorder.add(neededGraceMs, 1)
	e.LateAtMs = nowMs
}

// FromFuture notes a record that is dated ahead of the wall clock.
func (e *Evidence) FromFuture(side spec.Side, r *stream.Record, key []byte, timeMs, nowMs int64) {
	e.Future = FutureRecord{
		Side: side, Partition: r.Partition, Offset: r.Offset, Key: append(e.Future.Key[:0], KeyStart(key)...), TimeMs: timeMs, ReadAtMs: nowMs,
	}
}

// lateAfter reports whether the last late record came while a record from the future could still disturb the join.
func (e *Evidence) lateAfter(future FutureRecord) bool {
	return future.ReadAtMs > 0 && future.ReadAtMs <= e.LateAtMs && e.LateAtMs <= future.TimeMs && future.TimeMs-future.ReadAtMs <= stream.MaxClockLeadMs
}

// Merge adds what is still recent of a task's evidence.
func (e *Evidence) Merge(other *Evidence, nowMs int64) {
	for side := range e.Sides {
		theirs := other.Sides[side].counters()
		for i, counter := range e.Sides[side].counters() {
			*counter += *theirs[i]
		}
		if e.Sides[side].LastKey == nil {
			e.Sides[side].LastKey = other.Sides[side].LastKey
		}
		e.Sides[side].Keys = append(e.Sides[side].Keys, other.Sides[side].Keys...)
	}
	e.NearMisses.merge(other.NearMisses)
	e.WrongClocks += other.WrongClocks
	if nowMs-other.LateAtMs < lateMemoryMs {
		e.Disorder.merge(other.Disorder)
		e.LateAtMs = max(e.LateAtMs, other.LateAtMs)
	}
	// One that may have made records late is remembered as long as they are.
	if other.Future.ReadAtMs > e.Future.ReadAtMs && (nowMs-other.Future.ReadAtMs < dayMs || e.lateAfter(other.Future)) {
		e.Future = other.Future
	}
}
