package perekap

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/runtime/replay"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/services/perekap/internal/window"
)

// Difference is a window in which the table or the state does not agree with the log.
type Difference struct {
	window.Finding
	// Row has no events if the table lacks it.
	Row        summary.Row
	RowDiffers bool
}

// differenceKey sorts by window, then key.
func differenceKey(number int64, key string) string {
	return string(binary.BigEndian.AppendUint64(nil, uint64(number^math.MinInt64))) + key
}

// compare goes through the windows of the recount and of the state together, and stores the differences.
func (r *replayer) compare(ctx context.Context, audit *window.Audit) (err error) {
	if r.result.SinkBehind, err = r.History.Await(ctx, r.SinkTimeout); err != nil {
		return err
	}
	rows, err := r.History.Rows(ctx)
	if err != nil {
		return err
	}
	if err := errors.Join(unembedWindows(ctx, r.live), unembedWindows(ctx, r.recounted)); err != nil {
		return err
	}
	if err := r.survey(ctx, audit); err != nil {
		return err
	}
	var findings []window.Finding
	var rowsSeen int64
	flush := func() error {
		seen, err := r.compareWithRows(ctx, findings)
		findings, rowsSeen = findings[:0], rowsSeen+seen
		r.Progress("comparing", r.result.Compared+r.result.NotCheckable, 0)
		return err
	}
	err = replay.Merge(ctx, window.WindowPrefix, r.recounted, r.live, func(key string, recounted, live []byte) error {
		finding, err := audit.Judge(key, recounted, live)
		findings = append(findings, finding)
		if err != nil || len(findings) < replay.PageKeys {
			return err
		}
		return flush()
	})
	if err != nil {
		return err
	}
	err = flush()
	r.result.NotCheckable += max(0, rows-rowsSeen) // older than the log, or an earlier system's
	return err
}

// unembedWindows copies the window in each key's state to its own key, so that one pass finds all windows in order.
func unembedWindows(ctx context.Context, table replay.Table) error {
	for page, err := range table.Pages(ctx, window.KeyStatePrefix) {
		if err != nil {
			return err
		}
		var windows []state.Change
		for _, device := range page {
			key, value, err := window.EmbeddedWindow(device.Key, device.Value)
			if err != nil {
				return err
			} else if key != "" {
				windows = append(windows, state.Change{Key: key, Value: value})
			}
		}
		if err := table.Put(ctx, windows); err != nil {
			return err
		}
	}
	return nil
}

func (r *replayer) survey(ctx context.Context, audit *window.Audit) error {
	if !audit.Trimmed() {
		return nil
	}
	for page, err := range r.live.Pages(ctx, window.WindowPrefix) {
		for _, entry := range page {
			if err == nil {
				err = audit.Survey(entry.Key, entry.Value)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *replayer) compareWithRows(ctx context.Context, findings []window.Finding) (rowsSeen int64, err error) {
	wanted := make([]summary.RowID, len(findings))
	for i := range findings {
		wanted[i] = findings[i].Log.ID()
	}
	rows, err := r.History.Find(ctx, wanted)
	if err != nil {
		return 0, err
	}
	var differences []state.Change
	for i, f := range findings {
		d, counted := Difference{Finding: f}, int64(1)
		if f.HoldsOnlyIDs {
			counted = 0
		} else if rows[i] != nil {
			d.Row, rowsSeen = *rows[i], rowsSeen+1
		}
		if !f.Checkable || f.RowMayKnowMore && d.Row.Events > max(f.Log.Events, f.State.Events) {
			r.result.NotCheckable += counted
			continue
		}
		r.result.Compared += counted
		d.RowDiffers = !f.HasNoRow && !d.Row.Equal(&d.Log)
		if d.RowDiffers || d.StateDiffers {
			data, err := json.Marshal(d)
			if err != nil {
				return 0, err
			}
			differences = append(differences, state.Change{Key: differenceKey(f.Number, f.Log.Key), Value: data})
		}
	}
	return rowsSeen, r.differences.Put(ctx, differences)
}

// excuseUpdatedRows is for live traffic. A row that had a new summary during the replay
// may be of any later offset, so for its window the copy of the state alone must agree.
func (r *replayer) excuseUpdatedRows(ctx context.Context) error {
	if first, err := r.differences.After(ctx, "", ""); err != nil || len(first) == 0 {
		return err
	}
	extents, err := r.Engine.Kafka.StableExtents(ctx, r.topics.summaries) // no row is from behind an open transaction
	if err != nil {
		return err
	}
	for i, extent := range extents {
		extent.Start = max(extent.Start, r.summariesBefore[i].End)
		if err := r.Engine.Kafka.Scan(ctx, r.Engine.Group, extent, func(batch stream.Batch) error { return r.excuse(ctx, batch.Records) }); err != nil {
			return err
		}
	}
	return nil
}

func (r *replayer) excuse(ctx context.Context, updates []stream.Record) error {
	var keys []string
	read := r.changeReader()
	for i := range updates {
		if c := read(&updates[i]); c != nil {
			keys = append(keys, differenceKey(r.rules.NumberOf(time.UnixMilli(c.id.StartMs)), c.id.Key))
		}
	}
	keys = slices.Compact(slices.Sorted(slices.Values(keys)))
	values, err := r.differences.Get(ctx, keys...)
	if err != nil {
		return err
	}
	var excused []state.Change
	for i, data := range values {
		var d Difference
		if data != nil && json.Unmarshal(data, &d) == nil && !d.StateDiffers {
			excused = append(excused, state.Change{Key: keys[i]})
		}
	}
	return r.differences.Put(ctx, excused)
}

func (r *replayer) eachDifference(ctx context.Context) iter.Seq2[[]Difference, error] {
	return func(yield func([]Difference, error) bool) {
		for page, err := range r.differences.Pages(ctx, "") {
			differences := make([]Difference, len(page))
			for i := range page {
				if err == nil {
					err = json.Unmarshal(page[i].Value, &differences[i])
				}
			}
			if !yield(differences, err) {
				return
			}
		}
	}
}
