package window

import (
	"cmp"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/serde"
	"github.com/rekap/rekap/internal/serde/expression"
	"github.com/rekap/rekap/internal/serde/timespan"
	"github.com/rekap/rekap/internal/settings"
)

const maxFieldsShown, maxFieldsSearched, maxPathBytes, maxExampleRunes = 12, 500, 100, 400

// Evidence is what a task of a declared job has seen since its file last changed. It tells why the job counts less than it should.
type Evidence struct {
	// For is a hash of the file.
	For string `json:"for,omitempty"`
	// Of the Records that the task has read from the input, Objects were JSON objects. Dropped are those that where filtered.
	Records int64 `json:"records,omitempty"`
	Objects int64 `json:"objects,omitempty"`
	Dropped int64 `json:"dropped,omitempty"`
	Invalid int64 `json:"invalid,omitempty"`
	// Late events were set aside. MostLateMs of grace would have covered them all.
	Late       int64 `json:"late,omitempty"`
	MostLateMs int64 `json:"most_late_ms,omitempty"`

	// Found are the job's fields that any record had. Nearest has, for the others, a field of the records that may be meant.
	Found   slotSet        `json:"found,omitzero"`
	Nearest map[int]string `json:"nearest,omitempty"`
	// These are examples.
	Fields        []string `json:"fields,omitempty"`
	DroppedValues string   `json:"dropped_values,omitempty"`
	Fault         string   `json:"fault,omitempty"`
}

// slotSet has a bit for each field that a job reads.
type slotSet [expression.MaxFields / 64]uint64

func (s *slotSet) add(slot int)      { s[slot/64] |= 1 << (slot % 64) }
func (s *slotSet) has(slot int) bool { return s[slot/64]&(1<<(slot%64)) != 0 }

func (s *slotSet) addAll(other slotSet) {
	for i := range s {
		s[i] |= other[i]
	}
}

// isExample picks ever fewer records for a closer look.
func isExample(count int64) bool { return bits.OnesCount64(uint64(count)) == 1 }

func (e *Evidence) note(d *declared, v *Event) {
	if e.Records++; v.fault != nil {
		if e.Invalid++; isExample(e.Invalid) {
			e.Fault = fmt.Sprintf("%.*s", maxExampleRunes, v.fault)
		}
	}
	if !v.isObject {
		return
	}
	e.Found.addAll(v.found)
	if e.Objects++; v.filtered {
		e.Dropped++
	}
	if isExample(e.Objects) {
		e.examine(d, v)
	}
}

func (e *Evidence) noteLate(byMs int64) {
	if e.For != "" {
		e.Late, e.MostLateMs = e.Late+1, max(e.MostLateMs, byMs+1)
	}
}

func (e *Evidence) examine(d *declared, v *Event) {
	var paths []serde.FieldPath
	values := map[string]serde.Field{}
	value, _ := serde.Decode(d.schemas, v.record.Text())             // one that cannot be decoded whole shows no fields
	_ = value.Leaves(func(path serde.FieldPath, field serde.Field) { // the fields before a fault serve as well
		if len(paths) < maxFieldsSearched && len(path.String()) <= maxPathBytes {
			paths, values[path.String()] = append(paths, path), field
		}
	})
	e.Fields, e.DroppedValues = nil, ""
	for slot, wanted := range d.Fields.Paths {
		if e.Found.has(slot) {
			delete(e.Nearest, slot)
		} else if nearest := nearestPath(wanted, paths); nearest != "" {
			e.Nearest = orEmpty(e.Nearest)
			e.Nearest[slot] = nearest
		} else {
			e.Fields = slices.Sorted(maps.Keys(values))[:min(len(values), maxFieldsShown)]
		}
	}
	if v.filtered && e.Dropped == e.Objects {
		var shown []string
		for _, slot := range d.In.Where.Slots {
			name := d.Fields.Paths[slot].String()
			field, found := values[name]
			field.Null = field.Null || !found
			shown = append(shown, name+" is "+expression.FieldValue(&field).Quoted())
		}
		e.DroppedValues = fmt.Sprintf("%.*s", maxExampleRunes, strings.Join(shown, " and "))
	}
}

func orEmpty(m map[int]string) map[int]string {
	if m == nil {
		return map[int]string{}
	}
	return m
}

// nearestPath looks for a misspelling, for the same name at another depth, and for a name of which the wanted one is a part.
func nearestPath(wanted serde.FieldPath, paths []serde.FieldPath) string {
	var dotted, names []string
	for _, path := range paths {
		dotted, names = append(dotted, strings.Join(path, ".")), append(names, path[len(path)-1])
	}
	name := wanted[len(wanted)-1]
	for _, place := range []int{
		slices.Index(dotted, cmp.Or(settings.Nearest(strings.Join(wanted, "."), dotted), "\x00")),
		slices.Index(names, cmp.Or(settings.Nearest(name, names), "\x00")),
		slices.IndexFunc(names, func(other string) bool {
			return len(name) > 2 && strings.Contains(strings.ToLower(other), strings.ToLower(name))
		}),
	} {
		if place >= 0 && !slices.Equal(paths[place], wanted) {
			return paths[place].String()
		}
	}
	return ""
}

// Add sums up the evidence of several tasks.
func (e *Evidence) Add(other Evidence) {
	e.Records, e.Objects, e.Dropped = e.Records+other.Records, e.Objects+other.Objects, e.Dropped+other.Dropped
	e.Invalid, e.Late, e.MostLateMs = e.Invalid+other.Invalid, e.Late+other.Late, max(e.MostLateMs, other.MostLateMs)
	e.Found.addAll(other.Found)
	e.Nearest = orEmpty(e.Nearest)
	maps.Copy(e.Nearest, other.Nearest)
	if len(other.Fields) > len(e.Fields) {
		e.Fields = other.Fields
	}
	e.DroppedValues, e.Fault = cmp.Or(e.DroppedValues, other.DroppedValues), cmp.Or(e.Fault, other.Fault)
}

// Explain returns a sentence for each likely mistake in a declared job's file.
func (s *Settings) Explain(e *Evidence) (findings []string) {
	d := s.declared
	add := func(format string, args ...any) {
		findings = append(findings, fmt.Sprintf(format, args...))
	}
	for slot, path := range d.Fields.Paths {
		switch missing := fmt.Sprintf("no record of %s has a value for %s (%d read)", d.In.Topic, path, e.Objects); {
		case e.Objects == 0 || e.Found.has(slot):
		case e.Nearest[slot] != "":
			add("%s; did you mean %s?", missing, e.Nearest[slot])
		default:
			add("%s; they have fields such as %s, and `rekap sample %s` lists all", missing, strings.Join(e.Fields, ", "), d.In.Topic)
		}
	}
	if e.Objects > 0 && e.Dropped == e.Objects {
		add("in.where drops every record (%d read): it asks for %s, and in one of them %s", e.Objects, d.In.Where, cmp.Or(e.DroppedValues, "that is false"))
	}
	if 2*e.Invalid > e.Records-e.Dropped {
		add("most records are invalid (%d of %d). In one, %s", e.Invalid, e.Records, e.Fault)
	}
	if valid := e.Objects - e.Dropped - e.Invalid; e.Late > 0 && 2*e.Late > valid {
		other := "late: amend counts them whenever they come"
		if s.final {
			other = "emit: updates counts them whenever they come"
		}
		grace := timespan.RoundUp((time.Duration(e.MostLateMs)*time.Millisecond + time.Second - 1).Truncate(time.Second))
		add("most events are late (%d of %d); grace: %s would have covered them, and %s", e.Late, max(valid, e.Late), timespan.Format(grace), other)
	}
	return findings
}
