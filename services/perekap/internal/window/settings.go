// Package window is the rules of summaries, as pure logic for the stream runtime. The built-in
// job and those declared in files differ only in their definitions: how they read events and write results.
package window

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/serde/timespan"
	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/pkg/event"
)

// The inputs, in the order in which the job lists them.
const (
	InputEvents = iota
	InputRepartition
)

// Reasons lists those for which an event is set aside.
func Reasons() []string {
	return []string{stream.ReasonInvalid, stream.ReasonLate, stream.ReasonRetired, stream.ReasonConflict}
}

// Settings are the same for every task. They are those of the built-in job unless Declare is called.
// Window and Owners shape the state and cannot change; the others apply from the start at which they are given.
type Settings struct {
	Window, Grace, Horizon time.Duration
	// Owners is the number of partitions among which keys are divided.
	Owners int32
	// AmendLate counts late events instead of setting them aside.
	AmendLate bool
	// Valid and Flat are the built-in job's. Flat writes a summary's data object without its envelope.
	Valid event.Range
	Flat  bool

	SummaryTopic, RepartitionTopic, SetAsideTopic, RetractionsTopic string
	// EventsID is the id of the events topic.
	EventsID string

	declared *declared
	windowing
}

// definition is what tells one job from another.
type definition interface {
	// newReader returns the function that reads one task's records. It sets the event's fault, or its key, time, id and values.
	newReader() func(r *stream.Record, now time.Time, v *Event)
	newFigures() figures
	// row and record take totals with a count of zero for a window that is removed.
	row(key string, start, end time.Time, t *totals) summary.Row
	record(key string, start, end time.Time, t *totals) stream.Record
}

func (s *Settings) definition() definition {
	if s.declared != nil {
		return s.declared
	}
	return builtIn{s}
}

// Declare makes the settings those of a file. Schemas may be nil.
func (s *Settings) Declare(job *summary.Job, schemas serde.Schemas) {
	s.declared, s.SummaryTopic = newDeclared(job, schemas), job.OutTopic
	s.Window, s.Grace, s.Horizon, s.AmendLate = job.Window, job.Grace, job.Horizon, !job.SetsLateAside
	s.windowing = windowing{gapMs: job.Session.Milliseconds(), totals: !job.IsWindowed(), final: job.Final}
	if s.totals {
		s.Window = timespan.Day // for the ids
	}
	if job.Advance < job.Window {
		s.advanceMs = job.Advance.Milliseconds()
	}
	if job.Zone != nil {
		s.local = newLocalGrid(job.Zone, job.Window, job.Advance)
	}
}

// Job returns nil for the built-in one.
func (s *Settings) Job() *summary.Job {
	if s.declared == nil {
		return nil
	}
	return s.declared.Job
}

// WithoutWaiting returns settings under which each window has its result at once, as a run outside the job needs.
func (s *Settings) WithoutWaiting() *Settings {
	at := *s
	at.final = false
	return &at
}

// Heartbeat is how closely the job follows its origins. The built-in job has none, as all that it retires goes by its task's own time.
func (s *Settings) Heartbeat() time.Duration {
	const shortest = 250 * time.Millisecond
	switch {
	case s.declared == nil:
		return 0
	case s.final:
		return min(max(s.Grace/4, shortest), 5*time.Second)
	default:
		return min(max(s.Horizon/16, shortest), 10*time.Minute)
	}
}

// Rules are the settings that may change from one start to the next. A replay of the built-in job follows them, unless it is given others.
type Rules struct {
	GraceMs   int64             `json:"grace_ms"`
	HorizonMs int64             `json:"horizon_ms"`
	AmendLate bool              `json:"amend_late"`
	ValidMin  event.Temperature `json:"valid_min"`
	ValidMax  event.Temperature `json:"valid_max"`
	Flat      bool              `json:"flat"`
}

func (s *Settings) rules() *Rules {
	return &Rules{
		GraceMs: s.Grace.Milliseconds(), HorizonMs: s.Horizon.Milliseconds(), AmendLate: s.AmendLate,
		ValidMin: s.Valid.Min, ValidMax: s.Valid.Max, Flat: s.Flat,
	}
}

// Adopt takes what a saved ledger says of the built-in job's settings. A declared job keeps those of its file.
func (s *Settings) Adopt(saved []byte) error {
	var ledger Ledger
	err := json.Unmarshal(saved, &ledger)
	if s.declared != nil {
		return s.declared.checkRegistry(&ledger)
	}
	if err != nil || ledger.WindowMs == 0 || ledger.Shape != nil {
		return stream.Fatalf("this group's state is not that of the built-in job; use another --group, or name the job's file with --summary")
	}
	s.Window = time.Duration(ledger.WindowMs) * time.Millisecond
	if r := ledger.Rules; r != nil {
		s.Grace, s.Horizon = time.Duration(r.GraceMs)*time.Millisecond, time.Duration(r.HorizonMs)*time.Millisecond
		s.AmendLate, s.Valid, s.Flat = r.AmendLate, event.Range{Min: r.ValidMin, Max: r.ValidMax}, r.Flat
	}
	return nil
}

// Owner returns the partition whose task counts a key.
func (s *Settings) Owner(key string) int32 { return stream.PartitionFor(key, s.Owners) }

func (s *Settings) horizonMs(w *window) int64 {
	return max(s.endOf(w), w.arrivalMs) + s.Horizon.Milliseconds()
}

func (s *Settings) isRetired(k *keyState, w *window, nowMs int64) bool {
	return s.horizonMs(w) <= nowMs && !s.keeps(k, w.number) && !s.isTotal(w.number) && (w.written || !s.final)
}

func (s *Settings) row(key string, number int64, t *totals) summary.Row {
	start, end := s.bounds(number, t)
	return s.definition().row(key, start, end, cmp.Or(t, new(totals)))
}

// record takes nil for a window that is removed.
func (s *Settings) record(key string, number int64, t *totals) stream.Record {
	start, end := s.bounds(number, t)
	if t == nil {
		t = new(totals)
	}
	return s.definition().record(key, start, end, t)
}

// correction replaces a row even with a lower count, or removes it.
func (s *Settings) correction(key string, number int64, t *totals) stream.Record {
	r := s.record(key, number, t)
	if s.final {
		r.Headers = append(r.Headers, stream.Mark(stream.HeaderUpdate))
	}
	r.Headers = append(r.Headers, stream.Mark(stream.HeaderReplay))
	return r
}
