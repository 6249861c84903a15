package task

import (
	"slices"
	"time"

	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
)

// CompactedLog is a partition with a record for each change, of which old ones may be gone.
type CompactedLog struct {
	Extent stream.Extent
	// TombstoneLife is how long compaction keeps a deletion, or zero if that is not known.
	TombstoneLife time.Duration
	Now           func() time.Time
	// ReadTo delivers committed records until it has reached or passed the extent's end.
	ReadTo func(extent stream.Extent, deliver func(stream.Batch) error) error
}

// Replay does the work of Journal.Replay.
func (l CompactedLog) Replay(from state.Stamp, apply func(piece []state.Change, end int64) error) error {
	if from.Offset > l.Extent.End {
		return ErrGap
	}
	extent, atRisk := l.Extent, from.Offset > 0
	extent.Start = max(extent.Start, from.Offset)
	return l.ReadTo(extent, func(batch stream.Batch) error {
		if len(batch.Records) == 0 {
			return nil
		}
		// Each batch is checked, since the process may have been suspended since the last.
		if atRisk && l.mayLackTombstones(from) {
			return ErrGap
		}
		atRisk = atRisk || l.TombstoneLife > 0 // if that is unknown, a rebuild is all there is
		return apply(LastChanges(batch.Records), batch.Records[len(batch.Records)-1].Offset+1)
	})
}

// mayLackTombstones reports whether a store might keep keys whose deletion the log
// has forgotten. Half a tombstone's life leaves room for clocks that differ.
func (l CompactedLog) mayLackTombstones(store state.Stamp) bool {
	return l.Now().Sub(time.UnixMilli(store.TimeMs)) >= l.TombstoneLife/2
}

// LastChanges returns the last record of each key as a change.
func LastChanges(records []stream.Record) []state.Change {
	changes := make([]state.Change, 0, len(records))
	seen := make(map[string]bool, len(records))
	for _, r := range slices.Backward(records) {
		if key := string(r.Key); !seen[key] {
			seen[key] = true
			changes = append(changes, state.Change{Key: key, Value: r.Value})
		}
	}
	return changes
}
