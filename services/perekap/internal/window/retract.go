package window

import (
	"slices"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// Windows are fetched this many at a time.
const retractBatch = 512

// RetractionProgress is the part of a ledger that retractions need.
type RetractionProgress struct {
	// Stepped is, for each partition of the events topic with the id SteppedIn, the offset after the last event of this task's keys.
	Stepped   []int64 `json:"stepped,omitempty"`
	SteppedIn string  `json:"stepped_in,omitempty"`
	// Retractions counts those that are done, and Removed the windows of the one under way.
	Retractions int64 `json:"retractions,omitempty"`
	Removed     int64 `json:"removed,omitempty"`
}

func (p *RetractionProgress) noteStepped(r *stream.Record) {
	p.Stepped = reaching(p.Stepped, int(r.Partition))
	p.Stepped[r.Partition] = r.Offset + 1
}

// covers reports whether a record lies before the offset of its partition.
func covers(offsets []int64, r *stream.Record) bool {
	return int(r.Partition) < len(offsets) && r.Offset < offsets[r.Partition]
}

func reaching(offsets []int64, partition int) []int64 {
	return append(offsets, make([]int64, max(0, partition+1-len(offsets)))...)
}

// retract removes a key's windows in a span, with their ids and all that marks them as retired.
// It goes by what the state still has, so after a crash it goes on where it was.
func (l *Logic) retract(tx stream.Tx, r *stream.Retraction) {
	live, pages, loneIDs := storedUnder(tx, l.loadKey(tx, r.Key))
	isRetracted := func(number int64) bool { return r.Contains(l.start(number)) }
	remaining := slices.DeleteFunc(slices.Clone(live), isRetracted)
	l.changed = slices.DeleteFunc(l.changed, func(w *window) bool { return w.key == r.Key && isRetracted(w.number) })
	l.rewindKey(tx, r, remaining)

	l.retractLoneIDs(tx, r, loneIDs)
	anyRetired := false
	for _, page := range pages {
		anyRetired = l.retractRetired(tx, r, page, live) || anyRetired
		tx.MayCommit()
	}
	for some := range slices.Chunk(slices.DeleteFunc(live, func(number int64) bool { return !isRetracted(number) }), retractBatch) {
		for _, number := range some {
			tx.Peek(l.windowKey(r.Key, number), decodeWindow)
		}
		for _, number := range some {
			k := l.loadKey(tx, r.Key)
			l.deleteWindow(tx, k, l.loadWindow(tx, k, number))
			l.emitRemoval(tx, r, number)
			tx.MayCommit()
		}
	}
	if len(remaining) == 0 && !anyRetired {
		tx.Delete(l.keyStateKey(r.Key))
	}
	l.finishRetraction(tx, r)
}

// storedUnder returns the numbers of a key's windows, in order, those of its bitmaps or pages of sessions, and the state keys of its lone ids.
func storedUnder(tx stream.Tx, k *keyState) (live, pages []int64, loneIDs []string) {
	if k.unsaved {
		return nil, nil, nil
	}
	if k.embedded != nil {
		live = append(live, k.embedded.number)
	}
	for stateKey := range tx.KeysEndingIn(k.key) {
		if groupKeyIn(stateKey) != k.key {
			continue
		}
		switch stateKey[0] {
		case windowPrefix:
			_, number := splitWindowKey(stateKey)
			live = append(live, number)
		case retiredPrefix, sessionsPrefix:
			_, page := splitWindowKey(stateKey)
			pages = append(pages, page)
		case loneIDPrefix:
			loneIDs = append(loneIDs, stateKey)
		}
	}
	slices.Sort(live)
	slices.Sort(pages)
	return slices.Compact(live), slices.Compact(pages), loneIDs
}

// rewindKey takes from the key what the retracted events gave it. Its latest window becomes the newest of those that remain.
func (l *Logic) rewindKey(tx stream.Tx, r *stream.Retraction, remaining []int64) {
	k := l.loadKey(tx, r.Key)
	if k.unsaved {
		return
	}
	k.clocks = slices.DeleteFunc(k.clocks, func(clock partitionValue) bool { return r.Contains(time.UnixMilli(clock.value)) })
	if r.Contains(l.start(k.latestNumber)) {
		highest := k.highest
		k.latest = totals{}
		for _, number := range slices.Backward(remaining) {
			w := l.loadWindow(tx, k, number)
			if k.offer(w, w.lastEventAt.UnixMilli() > w.arrivalMs+l.Grace.Milliseconds()); !k.latestAhead {
				break
			}
		}
		k.highest = highest
	}
	if r.Contains(l.start(k.highest)) {
		k.highest = slices.Max(append(slices.Clip(remaining), k.latestNumber))
	}
	l.saveKey(tx, k)
	l.ledger.FastClocks.forget(k.key)
	l.ledger.JumpedClocks.forget(k.key)
}

// retractRetired clears a bitmap's windows in the span, and reports whether it has others. A live one was reopened.
func (l *Logic) retractRetired(tx stream.Tx, r *stream.Retraction, page int64, live []int64) (anyLeft bool) {
	if l.gapMs > 0 { // sessions are retracted only all together
		for _, s := range stream.Load[sessionPage](tx, l.pageKey(r.Key, page), decodeSessionPage) {
			if s.retired && l.pageOf(s.startMs) == page {
				l.emitRemoval(tx, r, s.startMs)
			}
		}
		tx.Delete(l.pageKey(r.Key, page))
		return false
	}
	first := page * windowsPerBitmap
	bits := stream.Load[bitmap](tx, l.retiredKey(r.Key, first), decodeBitmap)
	var left bitmap
	for number := first; number < first+windowsPerBitmap; number++ {
		switch _, isLive := slices.BinarySearch(live, number); {
		case !bits.has(number):
		case !r.Contains(l.start(number)):
			left = left.with(number)
		case !isLive:
			l.emitRemoval(tx, r, number)
		}
	}
	if left == nil {
		tx.Delete(l.retiredKey(r.Key, first))
	} else if !slices.Equal(left, bits) {
		tx.Put(l.retiredKey(r.Key, first), left)
	}
	return left != nil
}

func (l *Logic) retractLoneIDs(tx stream.Tx, r *stream.Retraction, stateKeys []string) {
	for some := range slices.Chunk(stateKeys, retractBatch) {
		for _, key := range some {
			tx.Peek([]byte(key), decodeLoneID)
		}
		for _, key := range some {
			if id, found := tx.Get([]byte(key), decodeLoneID).(loneID); found && r.Contains(time.UnixMilli(id.timeMs)) {
				tx.Delete([]byte(key))
			}
		}
		tx.MayCommit()
	}
}

func (l *Logic) emitRemoval(tx stream.Tx, r *stream.Retraction, number int64) {
	if l.hasRow(number) {
		l.ledger.Removed++
		tx.Emit(l.removal(r, number))
	}
}

// removal is a window's result of no events. The built-in job's names the whole span, in which an earlier system may have left rows.
func (l *Logic) removal(r *stream.Retraction, number int64) stream.Record {
	record := l.correction(r.Key, number, nil)
	if l.declared == nil {
		record.Headers = append(record.Headers, stream.Header{Key: stream.HeaderRetracted, Value: []byte(r.String())})
	}
	return record
}

func (l *Logic) finishRetraction(tx stream.Tx, r *stream.Retraction) {
	progress := &l.ledger.RetractionProgress
	if progress.Removed == 0 && l.declared == nil {
		tx.Emit(l.removal(r, l.anyWindowIn(r.Span)))
	}
	if r.TopicID != progress.SteppedIn { // the topic was created again since the request
		r.TopicID, r.Ends = progress.SteppedIn, nil
	}
	for partition, end := range progress.Stepped {
		r.Ends = reaching(r.Ends, partition)
		r.Ends[partition] = max(r.Ends[partition], end)
	}
	progress.Retractions++
	r.Owner, r.Number, r.Time, r.Windows = l.partition, progress.Retractions, time.UnixMilli(tx.NowMs()).UTC(), progress.Removed
	progress.Removed = 0
	tx.Emit(r.Record(l.RetractionsTopic, 0))
}

func (s *Settings) anyWindowIn(span stream.Span) int64 {
	switch {
	case span.From != nil:
		return s.number(span.From.UnixMilli())
	case span.To != nil:
		return s.number(span.To.UnixMilli()) - 1
	default:
		return 0
	}
}
