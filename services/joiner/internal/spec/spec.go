// Package spec reads the YAML file that describes a join.
package spec

import (
	"time"

	"github.com/rekap/rekap/internal/serde/timespan"
)

// Kind says which of a join's inputs are streams and which are tables.
type Kind string

// The kinds of join.
const (
	StreamStream Kind = "stream-stream"
	StreamTable  Kind = "stream-table"
	StreamGlobal Kind = "stream-global"
	TableTable   Kind = "table-table"
)

// Type says which sides give a result without a partner.
type Type string

// The types of join.
const (
	InnerJoin Type = "inner"
	LeftJoin  Type = "left"
	OuterJoin Type = "outer"
)

// Side is one of a join's two inputs, and an index into whatever there is one of for each.
type Side int

// The sides.
const (
	Left Side = iota
	Right
)

// Sides lists both.
var Sides = [2]Side{Left, Right}

// Other returns the opposite side.
func (s Side) Other() Side { return 1 - s }

func (s Side) String() string { return [2]string{"left", "right"}[s] }

// Join is a file that has been checked.
type Join struct {
	// Name is also the consumer group.
	Name   string
	Kind   Kind
	Type   Type
	Inputs [2]Input
	Window

	OutTopic string
	// JSON writes results as {"left":…,"right":…} instead of left|right.
	JSON bool
	// UnmatchedTopic, if set, receives the records that found no partner.
	UnmatchedTopic string

	// Idle, if set, is how long the inputs must be quiet before the wall clock releases records.
	Idle time.Duration
	// Preload reads the table to its end before the stream.
	Preload bool
	// Repartition brings equal keys together whatever their partitions.
	Repartition bool
	// Zoneless means that neither side's time_format has a zone, so their times are compared as they are written.
	Zoneless bool
}

// Input is one side's settings.
type Input struct {
	Topic string
	// TimeField and KeyField are dotted JSON paths, or empty for the record's own timestamp and key.
	TimeField, KeyField string
	// TimeFormat, if set, is the time field's strftime format.
	TimeFormat string
	// TimeZone, if set, is that of times without an offset.
	TimeZone *time.Location
	// Versioned, if set, is how much of a table's history is kept.
	Versioned time.Duration
	// Debezium means that each record is a change event, which stands for the row in its after.
	Debezium bool
}

// DefaultGrace is that of a stream-stream join.
const DefaultGrace = time.Minute

// Window matches records with left.time - Before <= right.time <= left.time + After.
type Window struct {
	Before time.Duration `json:"before"`
	After  time.Duration `json:"after"`
	Grace  time.Duration `json:"grace"`
}

// Retention is how long a record can still be joined, by its own side's time.
func (w Window) Retention() time.Duration { return w.Before + w.After + w.Grace }

// Reach is how much later than a record of this side its partner may be.
func (w Window) Reach(side Side) time.Duration { return [2]time.Duration{w.After, w.Before}[side] }

// Describe names the window as the file does.
func (w Window) Describe() string {
	if w.Before == w.After {
		return "window: " + timespan.Format(w.After)
	}
	return "before: " + timespan.Format(w.Before) + ", after: " + timespan.Format(w.After)
}

// IsTable reports whether a side's records replace one another by key.
func (j *Join) IsTable(side Side) bool {
	return j.Kind == TableTable || side == Right && j.Kind != StreamStream
}

// IsKeyedTable reports whether a side is a table that is joined by a field, so that a row's join key can change.
func (j *Join) IsKeyedTable(side Side) bool { return j.IsTable(side) && j.Inputs[side].KeyField != "" }

// Preserves reports whether a side's records give a result without a partner.
func (j *Join) Preserves(side Side) bool {
	return j.Type == OuterJoin || j.Type == LeftJoin && side == Left
}

// MeasuresTime reports whether a side's times are compared with durations, and not merely put in order.
func (j *Join) MeasuresTime(side Side) bool {
	return j.Kind == StreamStream || j.Inputs[side].Versioned > 0 || j.Kind == StreamTable && j.Inputs[Right].Versioned > 0
}

// Awaits reports whether a side's records can have an output that only a later record, or Idle, releases.
func (j *Join) Awaits(side Side) bool {
	if j.Kind == StreamStream {
		return j.Preserves(side) || j.UnmatchedTopic != ""
	}
	return side == Left && j.Grace > 0
}

// Copartitioned reports whether the join relies on equal keys having equal partition numbers.
func (j *Join) Copartitioned() bool { return !j.Repartition && j.Kind != StreamGlobal }
