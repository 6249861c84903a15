package perekap

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/replay"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
	"github.com/rekap/rekap/internal/settings/summary"
	"github.com/rekap/rekap/pkg/event"
	"github.com/rekap/rekap/services/perekap/internal/window"
)

// History is the table with which a replay compares.
type History interface {
	Rows(ctx context.Context) (int64, error)
	// Await returns how far the table is behind the summary topic, once it has caught up or stands still.
	Await(ctx context.Context, timeout time.Duration) (behind int64, err error)
	// Find returns the row for each id, or nil.
	Find(ctx context.Context, wanted []summary.RowID) ([]*summary.Row, error)
	// Correct writes records of the summary topic.
	Correct(ctx context.Context, records []stream.Record) error
}

// ReplayConfig says what to recompute. Of the rules in Config, those that the state records go first.
type ReplayConfig struct {
	Config
	Inspector engine.Inspector
	History   History
	// SinkTimeout is how long a sink that is behind may stand still before the table is taken as it is.
	SinkTimeout time.Duration
	Changed     ChangedRules
	Progress    replay.Progress
	// Report is given the differences, some at a time, sorted by window and key.
	Report func([]Difference) error
}

// ChangedRules are those that differ from what perekap last ran with.
type ChangedRules struct {
	Window, Grace, Horizon *time.Duration
	AmendLate              *bool
	Valid                  *event.Range
}

func (c ChangedRules) applyTo(s *window.Settings) {
	setIfGiven(&s.Window, c.Window) // only to be refused if it is another
	setIfGiven(&s.Grace, c.Grace)
	setIfGiven(&s.Horizon, c.Horizon)
	setIfGiven(&s.AmendLate, c.AmendLate)
	setIfGiven(&s.Valid, c.Valid)
}

func setIfGiven[T any](target, value *T) {
	if value != nil {
		*target = *value
	}
}

// ReplayResult counts windows.
type ReplayResult struct {
	// Compared are those that the log wholly holds. Differing is how many of them do not agree with it.
	Compared, Differing int64
	// NotCheckable are the other windows and rows.
	NotCheckable int64
	// SinkBehind is how many offsets the table lacked when it was compared.
	SinkBehind int64
}

func (r ReplayResult) String() string {
	text := fmt.Sprintf("%d of %d windows differ", r.Differing, r.Compared)
	if r.NotCheckable > 0 {
		text += fmt.Sprintf("; %d not checkable", r.NotCheckable)
	}
	return text
}

// replayer is one replay.
type replayer struct {
	ReplayConfig
	scratch *replay.Scratch
	// live is a copy of the state, and recounted what the log gives for the same offsets.
	live, recounted, differences replay.Table
	topics                       topics
	rules                        *window.Settings
	checkpoints                  []task.Checkpoint
	// summariesBefore is where the summary topic ended before the state was copied.
	summariesBefore []stream.Extent
	hasWholeLog     bool
	result          ReplayResult
}

// Replay recomputes the summaries from the start of the log up to where perekap stands, and
// compares them with the table and the state. It changes nothing, and perekap may be running.
func Replay(ctx context.Context, config ReplayConfig) (ReplayResult, error) {
	return withReplayer(ctx, config, func(r *replayer) error { return r.find(ctx, false) })
}

func withReplayer(ctx context.Context, config ReplayConfig, work func(*replayer) error) (result ReplayResult, err error) {
	r := &replayer{ReplayConfig: config}
	if r.topics, err = config.describe(ctx); err != nil {
		return result, err
	}
	settings, err := config.Engine.Kafka.TopicSettings(ctx, r.topics.events.Name)
	if err != nil {
		return result, err
	} else if strings.Contains(settings["cleanup.policy"], "compact") {
		return result, fmt.Errorf("%s is compacted, so no window is known to be whole in it; set its cleanup.policy to delete", r.topics.events.Name)
	}
	if r.scratch, err = replay.NewScratch(ctx); err != nil {
		return result, err
	}
	r.rules = r.settings(r.topics)
	r.live, r.recounted, r.differences = r.scratch.Table("live"), r.scratch.Table("recounted"), r.scratch.Table("differences")
	err = work(r)
	return r.result, errors.Join(err, r.scratch.Close())
}

func (r *replayer) find(ctx context.Context, toApply bool) (err error) {
	if r.summariesBefore, err = r.Engine.Kafka.StableExtents(ctx, r.topics.summaries); err != nil {
		return err
	}
	if err := r.copyState(ctx); err != nil {
		return err
	}
	audit, err := r.recount(ctx, toApply)
	if err != nil {
		return err
	}
	if err := r.compare(ctx, audit); err != nil {
		return err
	}
	if err := r.excuseUpdatedRows(ctx); err != nil {
		return err
	}
	for page, err := range r.eachDifference(ctx) {
		page = slices.DeleteFunc(page, func(d Difference) bool { return d.HoldsOnlyIDs })
		r.result.Differing += int64(len(page))
		if err == nil {
			err = r.Report(page)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *replayer) copyState(ctx context.Context) error {
	r.checkpoints = make([]task.Checkpoint, r.topics.events.Partitions)
	var copied int64
	for partition := range r.topics.events.Partitions {
		err := r.Inspector.State(ctx, partition, func(piece []state.Change) (err error) {
			if i := slices.IndexFunc(piece, func(c state.Change) bool { return c.Key == task.CheckpointKey }); i >= 0 {
				if r.checkpoints[partition], err = task.DecodeCheckpoint(piece[i].Value); err != nil {
					return err
				}
			}
			copied += int64(len(piece))
			r.Progress("copying the state", copied, 0)
			return r.live.Put(ctx, slices.DeleteFunc(piece, func(c state.Change) bool { return !window.IsAudited(c.Key) }))
		})
		if err != nil {
			return err
		}
	}
	started := engine.FirstCommitted(r.checkpoints)
	if started == nil {
		return fmt.Errorf("group %s has no state to compare: %w", r.Engine.Group, ErrNeverRan)
	}
	for i := range r.checkpoints {
		if err := r.checkpoints[i].CheckFormat(window.Format()); err != nil {
			return err
		}
	}
	err := r.rules.Adopt(started.Logic)
	r.Changed.applyTo(r.rules)
	for i := 0; err == nil && i < len(r.checkpoints); i++ {
		_, err = r.rules.ReadLedger(r.checkpoints[i].Logic)
	}
	return err
}

func (r *replayer) recount(ctx context.Context, keepSetAside bool) (*window.Audit, error) {
	logic := window.NewRecount(r.rules)
	logic.KeepSetAside = keepSetAside
	log, err := r.cut(ctx, logic)
	if err != nil {
		return nil, err
	}
	audit := &window.Audit{Settings: r.rules, Live: reader(ctx, r.live), Recounted: reader(ctx, r.recounted)}
	retractions, late := map[int32]int64{}, int64(0)
	for i, checkpoint := range r.checkpoints {
		ledger, err := r.rules.ReadLedger(checkpoint.Logic)
		if err != nil {
			return nil, err
		}
		audit.Starts, audit.FirstSeenMs = append(audit.Starts, log[i].Start), max(audit.FirstSeenMs, ledger.FirstSeenMs)
		retractions[int32(i)], audit.LossMs = ledger.Retractions, max(audit.LossMs, ledger.RestoredMs)
		logic.Amended, late = append(logic.Amended, ledger.Amended), late+ledger.Books.SetAside[stream.ReasonLate]
		for _, notice := range checkpoint.Notices {
			audit.LossMs = max(audit.LossMs, notice.TimeMs)
		}
		if place := checkpoint.Place(log[i]); place.Topic != "" && place.TopicID != log[i].TopicID {
			audit.LossMs = time.Now().UnixMilli() // perekap has yet to notice
		}
	}
	r.hasWholeLog = !audit.Trimmed() && audit.LossMs == 0
	if late > 0 && r.Job != nil && r.Job.Final && !r.amendsFinal() {
		if logic.Late, audit.LateUnknown, err = r.readLate(ctx, audit.LossMs); err != nil {
			return nil, err
		}
	}
	err = engine.ScanRetractions(ctx, &r.Engine, 0, func(done *stream.Retraction, _ int64) bool {
		if done.TopicID == r.topics.events.ID && done.Number <= retractions[done.Owner] { // a later one is not in the copy of the state
			logic.Follow(done)
		}
		return true
	})
	if err != nil {
		return nil, err
	}
	var done int64
	err = replay.Run[window.Event]{
		Kafka: r.Engine.Kafka, Group: r.Engine.Group, Sources: log, Logic: logic, State: r.recounted, CacheBytes: r.Engine.CacheBytes,
		Outputs: func([]stream.Record) error { return nil },
		Advanced: func(offsets int64) {
			done += offsets
			r.Progress("recounting the events", done, replay.Offsets(log))
		},
	}.Do(ctx)
	audit.Gaps = logic.Records < replay.Offsets(log)
	return audit, err
}

// amendsFinal reports whether the events that came after their final results are to count.
func (r *replayer) amendsFinal() bool {
	return r.Job != nil && r.Job.Final && r.Changed.AmendLate != nil && *r.Changed.AmendLate
}

// readLate returns the offsets of the events that were set aside as late since a time, unless some are gone or there are too many.
func (r *replayer) readLate(ctx context.Context, sinceMs int64) (offsets map[int32][]int64, unknown bool, _ error) {
	const maxOffsets = 8 << 20
	extents, err := r.Engine.Kafka.Extents(ctx, r.topics.setAside)
	if err != nil {
		return nil, false, err
	}
	offsets, count := map[int32][]int64{}, 0
	err = r.Engine.Kafka.ScanRecords(ctx, r.Engine.Group, extents, func(record *stream.Record) error {
		reason, _ := record.Header(stream.HeaderReason)
		if origin, _ := record.ForwardedOrigin(); string(reason) == stream.ReasonLate && record.TimeMs > sinceMs && count < maxOffsets {
			offsets[origin.Partition], count = append(offsets[origin.Partition], origin.Offset), count+1
		}
		return nil
	})
	for _, some := range offsets {
		slices.Sort(some)
	}
	return offsets, count == maxOffsets || slices.ContainsFunc(extents, func(e stream.Extent) bool { return e.Start > 0 }), err
}

// cut finds which records the copied state reflects, and returns the stretches of the log that hold them.
//
// The tasks were copied one after another, so an owner's copy may have records that a forwarder's copy has not
// sent. All that was forwarded by now is in the owner's copy, unless it lies beyond that copy's place.
func (r *replayer) cut(ctx context.Context, logic *window.Recount) ([]task.Source, error) {
	later, err := engine.Checkpoints(ctx, r.Inspector, r.topics.events.Partitions)
	if err != nil {
		return nil, err
	}
	extents, err := r.Engine.Kafka.Extents(ctx, r.topics.events)
	if err != nil {
		return nil, err
	}
	logic.Ends = map[window.Route]int64{}
	log := make([]task.Source, len(extents))
	for i, extent := range extents {
		log[i] = task.Source{Input: window.InputEvents, Extent: extent}
		forwardedTo := later[i].Place(log[i]).In(extent)
		for owner := range r.rules.Owners {
			logic.Ends[window.Route{Origin: extent.Partition, Owner: owner}] = forwardedTo
		}
		logic.Ends[window.Route{Origin: extent.Partition, Owner: extent.Partition}] = r.checkpoints[i].Place(log[i]).In(extent)
		log[i].End = forwardedTo
	}
	return log, r.scanForwarded(ctx, r.checkpoints, r.topics.repartition, func(owner int32, record *stream.Record, hasOrigin bool) error {
		if hasOrigin {
			route := window.Route{Origin: record.Partition, Owner: owner}
			logic.Ends[route] = min(logic.Ends[route], record.Offset)
		}
		return nil
	})
}

func reader(ctx context.Context, table replay.Table) window.Reader {
	return func(key string) ([]byte, error) {
		values, err := table.Get(ctx, key)
		return values[0], err
	}
}
