package window

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/timed"
)

// Books say what became of every record: Read = Counted + Duplicate + Filtered + all that is SetAside.
type Books struct {
	Read      int64            `json:"read"`
	Counted   int64            `json:"counted"`
	Duplicate int64            `json:"duplicate"`
	Filtered  int64            `json:"filtered,omitempty"`
	SetAside  map[string]int64 `json:"set_aside"`
}

// Add sums up the books of several tasks.
func (b *Books) Add(other Books) {
	b.Read, b.Counted, b.Duplicate, b.Filtered = b.Read+other.Read, b.Counted+other.Counted, b.Duplicate+other.Duplicate, b.Filtered+other.Filtered
	for reason, count := range other.SetAside {
		b.SetAside[reason] += count
	}
}

// Ledger is what a task saves with each commit, beside its keys and windows.
type Ledger struct {
	WindowMs int64 `json:"window_ms"`
	Owners   int32 `json:"owners"`
	// Shape is that of a declared job.
	Shape map[string]string `json:"shape,omitempty"`
	// UsesRegistry means that the job has decoded a record by a Schema Registry.
	UsesRegistry bool `json:"uses_registry,omitempty"`
	// HasExtracted means that the task has forwarded an extract, which only a file of the same shape can read.
	HasExtracted bool `json:"has_extracted,omitempty"`
	// ShortestHorizonMs is the shortest that a declared job has had. What that retired stays retired.
	ShortestHorizonMs int64 `json:"shortest_horizon_ms,omitempty"`
	// TimeMs is the task's highest believable record timestamp.
	TimeMs int64 `json:"time_ms"`
	Books  Books `json:"books"`
	// FastClocks dated events after their arrival. JumpedClocks jumped back, and AmendLate counted their events.
	FastClocks   WrongClocks `json:"fast_clocks,omitempty"`
	JumpedClocks WrongClocks `json:"jumped_clocks,omitempty"`
	Evidence     Evidence    `json:"evidence,omitzero"`
	// Rules are those of the last commit. They are absent from what the first release saved.
	Rules *Rules `json:"rules,omitempty"`
	// FirstSeenMs is set if the task's input had lost records before the task began: the timestamp of the first one left.
	FirstSeenMs int64 `json:"first_seen_ms,omitempty"`
	AwaitsFirst bool  `json:"awaits_first,omitempty"`
	// RestoredMs is when the state came from a backup. The log lacks the events from before.
	RestoredMs int64 `json:"restored_ms,omitempty"`

	// Amended is what Stepped was when a repair last counted the events that came after their final results.
	Amended []int64 `json:"amended,omitempty"`

	RetractionProgress
	timed.Trees
	queueExtent
}

// isShaped reports whether anything depends on the shape of a declared job's file.
func (l *Ledger) isShaped() bool { return l.Books.Counted > 0 || l.HasExtracted }

func (l *Ledger) noteHorizon(horizonMs int64) {
	if horizonMs > 0 && (l.ShortestHorizonMs == 0 || horizonMs < l.ShortestHorizonMs) {
		l.ShortestHorizonMs = horizonMs
	}
}

// ReadLedger decodes a saved ledger, or makes a new one from nil. It refuses one that other settings shaped.
func (s *Settings) ReadLedger(saved []byte) (ledger Ledger, err error) {
	ledger.Books.SetAside = map[string]int64{}
	for _, reason := range Reasons() {
		ledger.Books.SetAside[reason] = 0
	}
	if ledger.AwaitsFirst = saved == nil; saved != nil {
		if err := json.Unmarshal(saved, &ledger); err != nil {
			return ledger, stream.Fatalf("this group's state is not a summary's (%w); use another --group or name", err)
		}
		if err := s.checkLedger(&ledger); err != nil {
			return ledger, err
		}
	}
	ledger.WindowMs, ledger.Owners = s.Window.Milliseconds(), s.Owners
	if s.declared != nil {
		s.declared.adopt(&ledger)
	}
	return ledger, nil
}

func (s *Settings) checkLedger(ledger *Ledger) error {
	switch was := time.Duration(ledger.WindowMs) * time.Millisecond; {
	case s.declared != nil && ledger.Shape == nil:
		return stream.Fatalf("name: %s is the group of the built-in job; choose another", s.declared.Name)
	case s.declared == nil && ledger.Shape != nil:
		return stream.Fatalf("this group's state is that of a summary file; use another --group")
	case s.declared == nil && was != s.Window:
		return stream.Fatalf("the state holds windows of %s and cannot go on with %s; start with --window %[1]s, "+
			"or give the new size its own --group, --summaries-topic, --connector-name and --view, or a --prefix (embedded: its own --data)", was, s.Window)
	case ledger.Owners != s.Owners:
		return stream.Fatalf("the state divides its keys among %d owners, but %s has %d partitions; "+
			"create that topic again with %[1]d, or use a new --group or name", ledger.Owners, s.RepartitionTopic, s.Owners)
	case s.declared == nil:
		return nil
	case ledger.isShaped():
		return cmp.Or(s.declared.checkRegistry(ledger), s.declared.checkShape(ledger.Shape))
	default:
		return s.declared.checkRegistry(ledger)
	}
}

// checkRegistry keeps a forgotten flag from setting every record aside, or from making a repair remove every row.
func (d *declared) checkRegistry(ledger *Ledger) error {
	if ledger.UsesRegistry && d.schemas == nil {
		return stream.Fatalf("job %s reads records with Schema Registry's framing; name the registry with --schema-registry", d.Name)
	}
	return nil
}

// CheckShape refuses a saved ledger whose events a declared job's present file would count otherwise.
func (s *Settings) CheckShape(saved []byte) (isSame bool, _ error) {
	var ledger Ledger
	if json.Unmarshal(saved, &ledger) != nil || ledger.Shape == nil {
		return true, nil //nolint:nilerr // ReadLedger refuses such state, with its real cause
	}
	err := s.declared.checkShape(ledger.Shape)
	if !ledger.isShaped() {
		return err == nil, nil
	}
	return err == nil, err
}

// optionalShape are the settings that only let more events be read. One may be added or removed, but never replaced.
var optionalShape = []string{"in.time_format", "in.time_zone"}

func (d *declared) checkShape(was map[string]string) error {
	is, keys := d.Shape(), slices.Collect(maps.Keys(was))
	for _, key := range slices.Sorted(slices.Values(slices.AppendSeq(keys, maps.Keys(is)))) {
		if was[key] == is[key] || slices.Contains(optionalShape, key) && (was[key] == "" || is[key] == "") {
			continue
		}
		return stream.Fatalf("%s of job %s was %s and is now %s, which would mix unlike figures in one row; change it back, "+
			"or give the job a new name (and out.topic, if it has one), under which it counts from the start of %s",
			key, d.Name, cmp.Or(was[key], "not set"), cmp.Or(is[key], "not set"), d.In.Topic)
	}
	return nil
}

// adopt writes the present file into a ledger that fits it.
func (d *declared) adopt(ledger *Ledger) {
	was := ledger.Shape
	ledger.Shape = d.Shape()
	for _, key := range optionalShape {
		if ledger.Shape[key] == "" && was[key] != "" {
			ledger.Shape[key] = was[key]
		}
	}
	if ledger.Evidence.For != d.hash {
		ledger.Evidence = Evidence{For: d.hash}
	}
}
