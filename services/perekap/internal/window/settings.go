// Package window is the summary rules, as pure logic for the stream runtime.
package window

import (
	"encoding/json"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/timed"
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

// Settings are the same for every task. Window and Owners shape the state and
// cannot change; the others apply from the start at which they are given.
type Settings struct {
	Window, Grace, Horizon time.Duration
	// Owners is the number of partitions among which devices are divided.
	Owners int32
	// AmendLate counts late events instead of setting them aside.
	AmendLate bool
	Valid     event.Range
	// Flat writes a summary's data object without its envelope.
	Flat bool

	SummaryTopic, RepartitionTopic, SetAsideTopic, RetractionsTopic string
	// EventsID is the id of the events topic.
	EventsID string
}

// Rules are the settings that may change from one start to the next. A replay follows them, unless it is given others.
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

// Adopt takes what a saved ledger says of the settings.
func (s *Settings) Adopt(saved []byte) error {
	var ledger Ledger
	if err := json.Unmarshal(saved, &ledger); err != nil || ledger.WindowMs == 0 {
		return stream.Fatalf("this group's state is not perekap's; use another --group")
	}
	s.Window = time.Duration(ledger.WindowMs) * time.Millisecond
	if r := ledger.Rules; r != nil {
		s.Grace, s.Horizon = time.Duration(r.GraceMs)*time.Millisecond, time.Duration(r.HorizonMs)*time.Millisecond
		s.AmendLate, s.Valid, s.Flat = r.AmendLate, event.Range{Min: r.ValidMin, Max: r.ValidMax}, r.Flat
	}
	return nil
}

// Books say what became of every record: Read = Counted + Duplicate + all that is SetAside.
type Books struct {
	Read      int64            `json:"read"`
	Counted   int64            `json:"counted"`
	Duplicate int64            `json:"duplicate"`
	SetAside  map[string]int64 `json:"set_aside"`
}

// Add sums up the books of several tasks.
func (b *Books) Add(other Books) {
	b.Read, b.Counted, b.Duplicate = b.Read+other.Read, b.Counted+other.Counted, b.Duplicate+other.Duplicate
	for reason, count := range other.SetAside {
		b.SetAside[reason] += count
	}
}

// Ledger is what a task saves with each commit, beside its devices and windows.
type Ledger struct {
	WindowMs int64 `json:"window_ms"`
	Owners   int32 `json:"owners"`
	// TimeMs is the task's time: its highest believable record timestamp.
	TimeMs int64 `json:"time_ms"`
	Books  Books `json:"books"`
	// FastClocks dated events after their arrival. JumpedClocks jumped back, and AmendLate counted their events.
	FastClocks   WrongClocks `json:"fast_clocks,omitempty"`
	JumpedClocks WrongClocks `json:"jumped_clocks,omitempty"`
	// Rules are those of the last commit. They are absent from what the first release saved.
	Rules *Rules `json:"rules,omitempty"`
	// FirstSeenMs is set if the task's input had lost records before the task began: the timestamp of the first one left.
	FirstSeenMs int64 `json:"first_seen_ms,omitempty"`
	AwaitsFirst bool  `json:"awaits_first,omitempty"`
	// RestoredMs is when the state came from a backup. The log lacks the events from before.
	RestoredMs int64 `json:"restored_ms,omitempty"`

	RetractionProgress
	timed.Trees
	queueExtent
}

// ReadLedger decodes a saved ledger, or makes a new one from nil. It refuses one that other settings shaped.
func (s *Settings) ReadLedger(saved []byte) (Ledger, error) {
	ledger := Ledger{WindowMs: s.Window.Milliseconds(), Owners: s.Owners}
	ledger.Books.SetAside = map[string]int64{}
	for _, reason := range Reasons() {
		ledger.Books.SetAside[reason] = 0
	}
	if ledger.AwaitsFirst = saved == nil; saved == nil {
		return ledger, nil
	}
	if err := json.Unmarshal(saved, &ledger); err != nil {
		return ledger, stream.Fatalf("this group's state is not perekap's (%w); use another --group", err)
	}
	if was := time.Duration(ledger.WindowMs) * time.Millisecond; was != s.Window {
		return ledger, stream.Fatalf("the state holds windows of %s and cannot go on with %s; start with --window %[1]s, "+
			"or give the new size its own --group, --summaries-topic, --connector-name and --view, or a --prefix (embedded: its own --data)", was, s.Window)
	}
	if ledger.Owners != s.Owners {
		return ledger, stream.Fatalf("the state divides devices among %d owners, but %s has %d partitions; "+
			"create that topic again with %[1]d, or use a new --group", ledger.Owners, s.RepartitionTopic, s.Owners)
	}
	return ledger, nil
}

// Owner returns the partition whose task counts a device.
func (s *Settings) Owner(device string) int32 { return stream.PartitionFor(device, s.Owners) }

// number counts windows from the epoch, downwards for times before it.
func (s *Settings) number(timeMs int64) int64 { return floorDiv(timeMs, s.Window.Milliseconds()) }

func (s *Settings) startMs(number int64) int64 { return number * s.Window.Milliseconds() }

func (s *Settings) endMs(number int64) int64 { return s.startMs(number + 1) }

func (s *Settings) horizonMs(w *window) int64 {
	return max(s.endMs(w.number), w.arrivalMs) + s.Horizon.Milliseconds()
}

func (s *Settings) isRetired(d *device, w *window, nowMs int64) bool {
	return s.horizonMs(w) <= nowMs && !d.keeps(w.number)
}

func floorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}
