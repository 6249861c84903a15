package window

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
)

// Windows are fetched this many at a time.
const retractBatch = 512

// RetractionProgress is the part of a ledger that retractions need.
type RetractionProgress struct {
	// Stepped is, for each partition of the events topic with the id SteppedIn, the offset after the last event of this task's devices.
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

func reaching(offsets []int64, partition int) []int64 {
	return append(offsets, make([]int64, max(0, partition+1-len(offsets)))...)
}

func (s *Settings) start(number int64) time.Time { return time.UnixMilli(s.startMs(number)).UTC() }

// retract removes a device's windows in a span, with their ids and all that marks them as retired.
// It goes by what the state still has, so after a crash it goes on where it was.
func (l *Logic) retract(tx stream.Tx, r *stream.Retraction) {
	live, pages := storedWindows(tx, l.loadDevice(tx, r.Key))
	isRetracted := func(number int64) bool { return r.Contains(l.start(number)) }
	remaining := slices.DeleteFunc(slices.Clone(live), isRetracted)
	l.changed = slices.DeleteFunc(l.changed, func(w *window) bool { return w.device == r.Key && isRetracted(w.number) })
	l.rewindDevice(tx, r, remaining)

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
			d := l.loadDevice(tx, r.Key)
			l.deleteWindow(tx, d, l.loadWindow(tx, d, number))
			l.ledger.Removed++
			tx.Emit(l.removal(r, number))
			tx.MayCommit()
		}
	}
	if len(remaining) == 0 && !anyRetired {
		tx.Delete(l.deviceKey(r.Key))
	}
	l.finishRetraction(tx, r)
}

// storedWindows returns the numbers of a device's windows, in order, and those of its bitmaps.
func storedWindows(tx stream.Tx, d *device) (live, pages []int64) {
	if d.unsaved {
		return nil, nil
	}
	if d.embedded != nil {
		live = append(live, d.embedded.number)
	}
	for key := range tx.KeysEndingIn(d.id) {
		switch {
		case len(key) != 9+len(d.id):
		case key[0] == windowPrefix:
			live = append(live, int64(binary.BigEndian.Uint64([]byte(key[1:9]))))
		case key[0] == retiredPrefix:
			pages = append(pages, int64(binary.BigEndian.Uint64([]byte(key[1:9]))))
		}
	}
	slices.Sort(live)
	slices.Sort(pages)
	return slices.Compact(live), slices.Compact(pages)
}

// rewindDevice takes from the device what the retracted events gave it. Its latest window becomes the newest of those that remain.
func (l *Logic) rewindDevice(tx stream.Tx, r *stream.Retraction, remaining []int64) {
	d := l.loadDevice(tx, r.Key)
	if d.unsaved {
		return
	}
	d.clocks = slices.DeleteFunc(d.clocks, func(clock partitionValue) bool { return r.Contains(time.UnixMilli(clock.value)) })
	if r.Contains(l.start(d.latestNumber)) {
		highest := d.highest
		d.latest, d.lastReading = totals{}, lastReading{}
		for _, number := range slices.Backward(remaining) {
			w := l.loadWindow(tx, d, number)
			if d.offer(w, w.lastEventAt.UnixMilli() > w.arrivalMs+l.Grace.Milliseconds()); !d.latestAhead {
				break
			}
		}
		d.highest = highest
	}
	if r.Contains(l.start(d.highest)) {
		d.highest = slices.Max(append(slices.Clip(remaining), d.latestNumber))
	}
	l.saveDevice(tx, d)
	l.ledger.FastClocks.forget(d.id)
	l.ledger.JumpedClocks.forget(d.id)
}

// retractRetired clears a bitmap's windows in the span, and reports whether it has others. A live one was reopened.
func (l *Logic) retractRetired(tx stream.Tx, r *stream.Retraction, page int64, live []int64) (anyLeft bool) {
	first := page * windowsPerBitmap
	bits := stream.Load[bitmap](tx, l.retiredKey(r.Key, first), decodeBitmap)
	var left bitmap
	for number := first; number < first+windowsPerBitmap; number++ {
		switch _, isLive := slices.BinarySearch(live, number); {
		case !bits.has(number):
		case !r.Contains(l.start(number)):
			left = left.with(number)
		case !isLive:
			l.ledger.Removed++
			tx.Emit(l.removal(r, number))
		}
	}
	if left == nil {
		tx.Delete(l.retiredKey(r.Key, first))
	} else if !slices.Equal(left, bits) {
		tx.Put(l.retiredKey(r.Key, first), left)
	}
	return left != nil
}

// removal is a window's summary of no events. It names the whole span, in which a table may have rows that this state never knew.
func (l *Logic) removal(r *stream.Retraction, number int64) stream.Record {
	record := l.Correction(l.summary(r.Key, number, new(totals)))
	record.Headers = append(record.Headers, stream.Header{Key: stream.HeaderRetracted, Value: []byte(r.String())})
	return record
}

func (l *Logic) finishRetraction(tx stream.Tx, r *stream.Retraction) {
	progress := &l.ledger.RetractionProgress
	if progress.Removed == 0 {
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
