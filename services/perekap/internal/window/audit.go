package window

import (
	"cmp"
	"slices"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/settings/summary"
)

// These start the state keys of windows, of keys, and of the ids that are kept apart.
const (
	WindowPrefix   = string(windowPrefix)
	KeyStatePrefix = string(keyStatePrefix)
	LoneIDPrefix   = string(loneIDPrefix)
)

// IsAudited reports whether an Audit reads a key of the live state. No two tasks have such a key in common.
func IsAudited(key string) bool {
	return groupKeyIn(key) != ""
}

// Reader returns the value of a key, or nil.
type Reader func(key string) ([]byte, error)

func read[V stream.Value](from Reader, key []byte, decode stream.Decoder) (value V, err error) {
	data, err := from(string(key))
	if err != nil {
		return value, err
	}
	return decodeAs[V](string(key), data, decode)
}

func decodeAs[V stream.Value](key string, data []byte, decode stream.Decoder) (value V, err error) {
	if data == nil {
		return value, nil
	}
	decoded, err := decode(key, data)
	value, _ = decoded.(V)
	return value, err
}

// Audit compares the windows of a Recount with those of the live state, and says which of them the log can speak for.
type Audit struct {
	*Settings
	// Both must also have each EmbeddedWindow under its own key.
	Live, Recounted Reader
	// Starts is the first offset of each partition of the log.
	Starts []int64
	// FirstSeenMs is the latest of the ledgers', and LossMs the last time that a task found records gone.
	FirstSeenMs, LossMs int64
	// Gaps means that some offsets of the log have no record. Transactions leave such gaps, and so does compaction.
	Gaps bool
	// LateUnknown means that the recount may have counted events that came after their final results.
	LateUnknown bool

	// trimmedUpToMs is, for each route, a time that no deleted record's timestamp exceeds.
	trimmedUpToMs map[Route]int64
}

// Finding is what an Audit makes of one window.
type Finding struct {
	Number int64
	// Log and State have no events if there is no such window.
	Log, State summary.Row
	// HasNoRow means that the window only holds ids, or is yet to be written. Otherwise Correction gives the table the Log.
	HasNoRow, HoldsOnlyIDs bool
	Correction             stream.Record
	// Checkable means that the log is known to have all that decided the window.
	Checkable    bool
	StateDiffers bool
	// RowMayKnowMore means that the row may count events of which neither the log nor the state knows any longer.
	RowMayKnowMore bool
}

// Trimmed reports whether the log has lost its start.
func (a *Audit) Trimmed() bool {
	return slices.ContainsFunc(a.Starts, func(start int64) bool { return start > 0 })
}

func (a *Audit) hasFrom(first partitionValue) bool {
	return first.partition >= 0 && int(first.partition) < len(a.Starts) && first.value >= a.Starts[first.partition]
}

// Survey must see every live window before Judge is called, if the log is trimmed. A task's
// time at an event that is still in the log is past the timestamps of all that came before.
func (a *Audit) Survey(key string, live []byte) error {
	w, err := decodeAs[*window](key, live, decodeWindow)
	if err != nil {
		return err
	}
	if a.trimmedUpToMs == nil {
		a.trimmedUpToMs = map[Route]int64{}
	}
	for _, first := range w.firstOffsets {
		route := Route{first.partition, a.Owner(w.key)}
		if bound, known := a.trimmedUpToMs[route]; a.hasFrom(first) && (!known || w.arrivalMs < bound) {
			a.trimmedUpToMs[route] = w.arrivalMs
		}
	}
	return nil
}

// Judge takes the two values of a window's key, of which one may be nil.
func (a *Audit) Judge(key string, recountedData, liveData []byte) (f Finding, err error) {
	recounted, err := decodeAs[*window](key, recountedData, decodeWindow)
	if err != nil {
		return f, err
	}
	live, err := decodeAs[*window](key, liveData, decodeWindow)
	if err != nil {
		return f, err
	}
	groupKey, number := splitWindowKey(key)
	retired := false
	if live == nil {
		if live, retired, err = a.readRetired(groupKey, number); err != nil {
			return f, err
		}
	}
	f = Finding{
		Number: number, Log: a.row(groupKey, number, recounted.totalsOrNil()), State: a.row(groupKey, number, live.totalsOrNil()),
		HasNoRow: !a.hasRow(number) || a.final && !retired && (live == nil || !live.written), HoldsOnlyIDs: !a.hasRow(number),
		Correction:     a.correction(groupKey, number, recounted.totalsOrNil()),
		RowMayKnowMore: (a.totals || a.startMs(number) < max(a.FirstSeenMs, a.LossMs)) && max(a.FirstSeenMs, a.LossMs) > 0,
	}
	// State of version 1 counted the events of unset clocks. They may be true history, so such a window is left as it is.
	if unset, err := a.Recounted(string(appendKey(nil, unsetClockPrefix, groupKey, number))); err != nil || unset != nil {
		return f, err
	}
	// The first offsets of a retired window went with its state.
	switch wholeLog := !a.Trimmed() && a.LossMs == 0; {
	case retired:
		f.Checkable, f.RowMayKnowMore = wholeLog && !a.LateUnknown, f.RowMayKnowMore || a.Gaps
		return f, nil
	case !wholeLog && a.dependsOnOtherWindows():
		return f, nil
	case live == nil:
	case live.forgotten > 0 && !wholeLog, slices.ContainsFunc(live.firstOffsets, func(first partitionValue) bool { return !a.hasFrom(first) }):
		return f, nil
	}
	if f.StateDiffers = !sameTotals(recounted, live) || !f.Log.Equal(&f.State); !f.StateDiffers {
		f.Checkable = true
		return f, nil
	}
	if compacted, err := a.lacksCountedEvent(recounted, live); err != nil || compacted || a.LateUnknown {
		return f, err
	}
	doubtful, err := a.mayRightlyDiffer(groupKey, number, recounted, live)
	f.Checkable = !doubtful
	return f, err
}

// readRetired answers for a window that has no live state. One that would be reopened is returned, and is not retired.
func (a *Audit) readRetired(groupKey string, number int64) (reopened *window, retired bool, err error) {
	if a.gapMs > 0 {
		sessions, err := read[sessionPage](a.Live, appendKey(nil, sessionsPrefix, groupKey, a.pageOf(number)), decodeSessionPage)
		return nil, slices.ContainsFunc(sessions, func(s session) bool { return s.retired && s.startMs-a.gapMs <= number && number <= s.lastMs+a.gapMs }), err
	}
	bits, err := read[bitmap](a.Live, appendKey(nil, retiredPrefix, groupKey, floorDiv(number, windowsPerBitmap)), decodeBitmap)
	if err != nil || !bits.has(number) {
		return nil, false, err
	}
	k, err := read[*keyState](a.Live, appendKey(nil, keyStatePrefix, groupKey), decodeKeyState)
	reopened = k.reopen(number)
	return reopened, reopened == nil, err
}

// dependsOnOtherWindows means that a window's first offsets do not tell whether the log has all that decided it.
func (s *Settings) dependsOnOtherWindows() bool {
	return s.totals || s.gapMs > 0 || s.advanceMs > 0 || !s.isTimed() && s.declared.In.ID != nil
}

func (w *window) totalsOrNil() *totals {
	if w == nil {
		return nil
	}
	return &w.totals
}

func (w *window) events() int64 {
	if w == nil {
		return 0
	}
	return w.count
}

// sameTotals sees the digits that the built-in job's rows round away. State of version 1 lacks the last reading, so that is left out.
func sameTotals(a, b *window) bool {
	if a == nil || b == nil {
		return a == b
	}
	exact := func(w *window) (t temperatures) {
		if f, ok := w.figures.(*temperatures); ok {
			t = temperatures{sumHigh: f.sumHigh, sumLow: f.sumLow, min: f.min, max: f.max}
		}
		return t
	}
	return a.count == b.count && a.lastEventAt.Equal(b.lastEventAt) && exact(a) == exact(b)
}

// lacksCountedEvent reports whether the live window has counted an event that may have been in one of the log's gaps.
func (a *Audit) lacksCountedEvent(recounted, live *window) (bool, error) {
	if !a.Gaps || live == nil {
		return false, nil
	}
	if live.forgotten > 0 && recounted.events() < live.count {
		return true, nil
	}
	liveIDs, liveErr := live.readIDs(a.Live)
	ids, err := recounted.readIDs(a.Recounted)
	if err := cmp.Or(liveErr, err); err != nil {
		return false, err
	}
	for _, id := range lacking(liveIDs, ids) {
		if setAside, err := a.Recounted(string(eventKey(asidePrefix, live.key, live.number, id))); err != nil || setAside == nil {
			return true, err
		}
	}
	return false, nil
}

// mayRightlyDiffer looks for something that the live job knew and the log no longer tells.
func (a *Audit) mayRightlyDiffer(groupKey string, number int64, recounted, live *window) (bool, error) {
	// After a topic was created again, a window's first offsets may be those of the old one.
	if a.LossMs > 0 && (a.startMs(number) < a.LossMs || live != nil && live.timerMs <= a.LossMs) {
		return true, nil
	}
	if recounted.events() < live.events() {
		// Forwarding takes time, so a task's time can have stood elsewhere than in the recount.
		turnedAway, err := a.Recounted(string(appendKey(nil, turnedAwayPrefix, groupKey, number)))
		return turnedAway != nil, err
	}
	// The recount may have kept the window only because the event that superseded it is deleted.
	if live != nil && a.Trimmed() && recounted.arrivalMs >= a.horizonMs(live) {
		return true, nil
	}
	// An event may have been late by a clock that a deleted record had set.
	k, err := read[*keyState](a.Live, appendKey(nil, keyStatePrefix, groupKey), decodeKeyState)
	if k == nil || a.AmendLate {
		return false, err
	}
	return slices.ContainsFunc(recounted.firstOffsets, func(first partitionValue) bool {
		clockMs, hasClock := k.clock(first.partition)
		boundMs, bounded := a.trimmedUpToMs[Route{first.partition, a.Owner(groupKey)}]
		return a.Starts[first.partition] > 0 && hasClock && a.endMs(number)+a.Grace.Milliseconds() <= clockMs &&
			(!bounded || a.endMs(number) <= boundMs)
	}), nil
}
