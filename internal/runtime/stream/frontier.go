package stream

import "math"

// These lie beyond every real time, and far enough from overflow to add windows to.
const (
	BeforeAll = math.MinInt64 / 4
	AfterAll  = math.MaxInt64 / 4
)

// Frontier is how far an origin has been read, or the slowest of several.
type Frontier struct {
	// ArrivalMs goes by record timestamps, and by the wall clock while the origin is caught up. It never goes back.
	ArrivalMs int64 `json:"arrival_ms"`
	// CompleteMs is AfterAll, unless the origin is the output of a job. That job has then written all results for earlier times.
	CompleteMs int64 `json:"complete_ms"`
}

// UnknownFrontier is that of an origin that has not been heard of.
func UnknownFrontier() Frontier { return Frontier{BeforeAll, BeforeAll} }

// Min returns the lower of each of the two times.
func (f Frontier) Min(other Frontier) Frontier {
	return Frontier{min(f.ArrivalMs, other.ArrivalMs), min(f.CompleteMs, other.CompleteMs)}
}

// Hold says how early the results may be that a task has yet to write: as FromMs, or as DelayMs before the frontier of its inputs.
type Hold struct {
	FromMs  int64 `json:"from_ms"`
	DelayMs int64 `json:"delay_ms"`
}

// Holder is a Logic that writes results some time after their records. A job that reads those results waits for them.
type Holder interface {
	// Hold follows each Flush.
	Hold(tx Tx) Hold
}
