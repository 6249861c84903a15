package join

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/timed"
	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/services/joiner/internal/diagnose"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

const beforeAll, afterAll = stream.BeforeAll, stream.AfterAll

// Settings are the same for every task.
type Settings struct {
	*spec.Join
	// Schemas may be nil.
	Schemas       serde.Schemas
	SetAsideTopic string
	// Partitions is the inputs' number, if the join is copartitioned.
	Partitions int32
	// Owners is the number of tasks among which a shuffle divides the keys. Without one, a task joins the records that it reads.
	Owners int32
	// PreloadEnds says, by partition, how much of the table goes before any event.
	PreloadEnds map[int32]int64
	// Limits returns those of an output topic, which can change while the join runs.
	Limits func(topic string) Limits
	// RawPairs makes each result a packed Pair, which no topic refuses, for a replay to compare in any format.
	RawPairs bool
}

// Figures say what became of one side's records. Read is the sum of the others, apart from Late.
type Figures struct {
	Read    int64 `json:"read"`
	Matched int64 `json:"matched"`
	Waiting int64 `json:"waiting"`
	Expired int64 `json:"expired"`
	// Applied is for a table, whose records do not wait, match or expire.
	Applied  int64 `json:"applied"`
	Skipped  int64 `json:"skipped"`
	SetAside int64 `json:"set_aside"`
	Late     int64 `json:"late"`
}

// Add sums up the figures of several tasks.
func (f *Figures) Add(other Figures) {
	f.Read, f.Matched, f.Waiting, f.Expired = f.Read+other.Read, f.Matched+other.Matched, f.Waiting+other.Waiting, f.Expired+other.Expired
	f.Applied, f.Skipped, f.SetAside, f.Late = f.Applied+other.Applied, f.Skipped+other.Skipped, f.SetAside+other.SetAside, f.Late+other.Late
}

// Ledger is what a task saves with each commit, beside its records and rows.
type Ledger struct {
	// Shape is the settings that gave the state its form, which cannot change.
	Shape map[string]string `json:"shape"`
	// TimeRules are by side. Version 1 of the state lacks them.
	TimeRules []timeRules `json:"time_rules"`
	// Partitions is the first input's number when the task last ran. Version 1 of the state lacks it.
	Partitions int32              `json:"partitions"`
	Migration  *migrationProgress `json:"migration,omitempty"`
	// Window is that under which the Evidence was gathered.
	Window   spec.Window       `json:"window"`
	Evidence diagnose.Evidence `json:"evidence"`

	Sides   [2]Figures `json:"sides"`
	Results int64      `json:"results"`
	// Unwritten counts the outputs that were set aside.
	Unwritten int64 `json:"oversize"`
	// LastFault is why the latest input or output was set aside.
	LastFault string `json:"last_fault,omitempty"`
	// ReadAtMs is when the task last read a record, by the wall clock.
	ReadAtMs int64 `json:"read_at_ms"`

	Hidden     [2]hiddenRows `json:"hidden,omitzero"`
	StateItems int64         `json:"state_items"`
	StateBytes int64         `json:"state_bytes"`

	// StreamTimeMs is the highest time of any stream's record. StoreTimeMs is that
	// of each side's stored records, by which those are kept.
	StreamTimeMs int64    `json:"stream_time_ms"`
	StoreTimeMs  [2]int64 `json:"store_time_ms"`
	LastArrival  int64    `json:"last_arrival"`
	Progress     progress `json:"progress,omitzero"`

	timed.Trees
	Logs [2]timed.LogExtent `json:"logs,omitzero"`
}

func (l *Ledger) openRecords(state stream.View, side spec.Side) *timed.Records {
	return timed.OpenRecords(state, &l.Trees, int(side), &l.Logs[side])
}

// timeRules are the settings by which times in the state were read. Each is empty until a record has needed it.
type timeRules struct {
	Format string `json:"format,omitempty"`
	Zone   string `json:"zone,omitempty"`
}

// progress is how far the record under way has got, in case a commit cuts it short. It is zero between records.
type progress struct {
	Side      spec.Side `json:"side"`
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	// Stored means that an event already waits for the table.
	Stored bool `json:"stored,omitempty"`
	// Matched means that a record has had a partner. The next is at or after this time and arrival.
	Matched bool  `json:"matched"`
	TimeMs  int64 `json:"time_ms"`
	Arrival int64 `json:"arrival"`
	// Overtaken means that a partner had already been written out as having none.
	Overtaken bool `json:"overtaken,omitempty"`
}

func (p *progress) begin(e *Entry) {
	p.Side, p.Partition, p.Offset = e.Side, e.Record.Partition, e.Record.Offset
}

func (p *progress) isOf(e *Entry) bool {
	return p.Side == e.Side && p.Partition == e.Record.Partition && p.Offset == e.Record.Offset
}

var shapeKeys = []string{
	"kind", "left.debezium", "right.debezium", "repartition", "left.key", "left.time", "left.versioned", "right.key", "right.time", "right.versioned",
}

func (s *Settings) shape() map[string]string {
	shape := map[string]string{"kind": string(s.Kind), "repartition": fmt.Sprint(s.Repartition)}
	for _, side := range spec.Sides {
		in := s.Inputs[side]
		shape[side.String()+".key"], shape[side.String()+".time"] = in.KeyField, in.TimeField
		shape[side.String()+".versioned"] = fmt.Sprint(in.Versioned > 0)
		if in.Debezium {
			shape[side.String()+".debezium"] = "true"
		}
	}
	return shape
}

// ReadLedger decodes a saved ledger, or makes a new one from nil. It refuses one of another shape.
func (s *Settings) ReadLedger(saved []byte) (*Ledger, error) {
	shape := s.shape()
	if saved == nil {
		return &Ledger{
			Shape: shape, TimeRules: make([]timeRules, 2), Window: s.Window, StreamTimeMs: beforeAll, StoreTimeMs: [2]int64{beforeAll, beforeAll},
		}, nil
	}
	ledger := new(Ledger)
	if err := json.Unmarshal(saved, ledger); err != nil || ledger.Shape == nil {
		return nil, stream.Fatalf("group %s holds the state of something other than a join; give the join another name", s.Name)
	}
	for _, key := range shapeKeys {
		if ledger.Shape[key] != shape[key] {
			return nil, s.changedError(key, ledger.Shape[key], shape[key])
		}
	}
	if len(ledger.TimeRules) != len(spec.Sides) {
		s.migrateLedger(ledger, saved)
	}
	if err := s.checkTimeRules(ledger); err != nil {
		return nil, err
	}
	if ledger.Window != s.Window {
		ledger.Window, ledger.Evidence = s.Window, diagnose.Evidence{}
	}
	return ledger, nil
}

// checkTimeRules lets a format or a zone be added, removed, and corrected until a record was read by it.
// After that, another would put the new records hours or months away from the stored ones and the clocks.
func (s *Settings) checkTimeRules(ledger *Ledger) error {
	for _, side := range spec.Sides {
		switch in, was := s.Inputs[side], ledger.TimeRules[side]; {
		case was.Format != "" && in.TimeFormat != "" && in.TimeFormat != was.Format:
			return s.changedError(side.String()+".time_format", was.Format, in.TimeFormat)
		case was.Zone != "" && in.TimeZone != nil && in.TimeZone.String() != was.Zone:
			return s.changedError(side.String()+".time_zone", was.Zone, in.TimeZone.String())
		}
	}
	return nil
}

// CheckPartitions refuses another number of partitions than that under which the tasks stored their records.
func (s *Settings) CheckPartitions(ledgers []*Ledger) error {
	for _, ledger := range ledgers {
		// Version 1 recorded no number, but had a task for each partition.
		if was := cmp.Or(ledger.Partitions, int32(len(ledgers))); s.Copartitioned() && ledger.StateItems > 0 && was != s.Partitions {
			return stream.Fatalf("the inputs of join %s went from %d to %d partitions, so new records would miss the stored ones of their keys; "+
				"give the join a new name, a new out.topic and repartition: true, with which it reads its inputs from their start", s.Name, was, s.Partitions)
		}
	}
	return nil
}

func (s *Settings) changedError(key, was, is string) error {
	return stream.Fatalf("the state of join %s was built with %s %q, not %q; change that back, "+
		"or give the join a new name, under which it reads its inputs from their start", s.Name, key, was, is)
}

// of returns the figure under which a stream's record with this mark stands.
func (f *Figures) of(mark timed.Mark) *int64 {
	switch mark {
	case matched:
		return &f.Matched
	case expired:
		return &f.Expired
	default:
		return &f.Waiting
	}
}
