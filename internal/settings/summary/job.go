// Package summary reads the YAML file that describes a summary, and knows the form of its rows. perekap and the sink share it.
package summary

import (
	"math/big"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/serde/expression"
	"github.com/rekap/rekap/internal/serde/timespan"
)

// The defaults are those of the built-in job.
const (
	DefaultGrace   = 5 * time.Minute
	DefaultHorizon = 7 * timespan.Day
)

// The limits of a summary.
const (
	MaxGroups   = 16
	MaxMeasures = 64
	// MaxKeyBytes bounds the group values of one event together, and MaxTextBytes a value of first or last.
	MaxKeyBytes  = 1 << 10
	MaxTextBytes = 4 << 10
	// MaxWindowsPerEvent bounds window / advance, and that times the number of sketches.
	MaxWindowsPerEvent = 1440
)

// Job is a file that has been checked.
type Job struct {
	// Name is also the consumer group and the SQL table.
	Name     string
	In       Input
	Groups   []Group
	Measures []Measure
	OutTopic string

	// Window is zero for sessions and running totals. Advance equals it unless the windows hop.
	Window, Advance time.Duration
	// Session is the gap.
	Session time.Duration
	// Zone, if set, is the clock that windows follow.
	Zone           *time.Location
	Grace, Horizon time.Duration
	SetsLateAside  bool
	Final          bool

	// Fields are those that the expressions read.
	Fields expression.Schema
}

// Input says how events are read. An expression that the file lacks is nil.
type Input struct {
	Topic           string
	Time, ID, Where *expression.Expression
	TimeFormat      string
	TimeZone        *time.Location
	// Compacted says that each record of a compacted topic is an event.
	Compacted bool
}

// Group is one field of group_by.
type Group struct {
	Name  string
	Value *expression.Expression
}

// Function is what a measure computes.
type Function string

// The functions.
const (
	Count     Function = "count"
	Sum       Function = "sum"
	Min       Function = "min"
	Max       Function = "max"
	Mean      Function = "mean"
	Deviation Function = "stddev"
	First     Function = "first"
	Last      Function = "last"
	Distinct  Function = "distinct"
	// Percentile is written p50, p99.9 and so on.
	Percentile Function = "p"
)

// NeedsNumbers reports whether text makes an event invalid.
func (f Function) NeedsNumbers() bool {
	return !slices.Contains([]Function{Count, First, Last, Distinct}, f)
}

// Measure is one field of measures.
type Measure struct {
	Name     string
	Function Function
	// Argument is nil for count().
	Argument *expression.Expression
	// Quantile is that of a Percentile, from 0 to 1.
	Quantile *big.Rat
	// Numeric means that every value of the argument is a number, or must be one for some measure.
	Numeric bool
	// text is the same however the measure is spaced.
	text string
}

func (m *Measure) String() string { return m.text }

// IsWindowed is false for running totals.
func (j *Job) IsWindowed() bool { return j.Window > 0 || j.Session > 0 }

// IsTumbling reports whether the windows divide time without overlap.
func (j *Job) IsTumbling() bool { return j.Window > 0 && j.Advance == j.Window }

// Shape has the settings that decide what a row means, by their keys in the file. They cannot change once an event has counted.
func (j *Job) Shape() map[string]string {
	shape := map[string]string{"emit": "updates", "group_by": "{" + j.describeGroups() + "}", "in.time_format": j.In.TimeFormat}
	if j.Final {
		shape["emit"] = "final"
	}
	for key, e := range map[string]*expression.Expression{"in.time": j.In.Time, "in.id": j.In.ID} {
		if e != nil {
			shape[key] = e.String()
		}
	}
	for key, zone := range map[string]*time.Location{"in.time_zone": j.In.TimeZone, "time_zone": j.Zone} {
		if zone != nil {
			shape[key] = zone.String()
		}
	}
	for key, length := range map[string]time.Duration{"window": j.Window, "advance": j.Advance, "session": j.Session} {
		if length > 0 && (key != "advance" || length != j.Window) {
			shape[key] = timespan.Format(length)
		}
	}
	for i := range j.Measures {
		shape["measures."+j.Measures[i].Name] = j.Measures[i].text
	}
	return shape
}

func (j *Job) describeGroups() (text string) {
	for i, group := range j.Groups {
		if i > 0 {
			text += ", "
		}
		text += group.Name + ": " + group.Value.String()
	}
	return text
}

// Rules names the settings that may change at a restart, as the file does.
func (j *Job) Rules() string {
	rules := "grace: " + timespan.Format(j.Grace) + ", horizon: " + timespan.Format(j.Horizon)
	if j.SetsLateAside {
		rules += ", late: set-aside"
	}
	if j.In.Where != nil {
		rules += ", where: " + j.In.Where.String()
	}
	return rules
}
