package window

import (
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/pkg/event"
)

// Outcome is what became of a record of the events topic. Any other than these is a reason for which it was set aside.
type Outcome string

// The outcomes.
const (
	Counted   Outcome = "counted"
	Duplicate Outcome = "duplicate"
	Retracted Outcome = "retracted"
	Pending   Outcome = "pending"
	// Forgotten is that of a record whose window is retired.
	Forgotten Outcome = "forgotten"
)

// Logged is an event with its place in the log.
type Logged struct {
	event.Event
	stream.Origin
	// Outcome may be known from elsewhere.
	Outcome Outcome

	// place is that of the event among the ids of its window, if it is counted.
	place int
}

// Claims has, for each window, a bit for each id whose counted copy a list has come to. Any later copy is a duplicate.
type Claims map[int64][]byte

func (c Claims) claim(number int64, place int) (isFirst bool) {
	bits, mask := c[number], byte(1)<<(place%8)
	bits = append(bits, make([]byte, max(0, place/8+1-len(bits)))...)
	isFirst = bits[place/8]&mask == 0
	bits[place/8] |= mask
	c[number] = bits
	return isFirst
}

// Inquiry finds the outcomes of one device's events in the state of its owner.
type Inquiry struct {
	*Settings
	Device   string
	From, To time.Time
}

// Windows is how many the range touches.
func (q *Inquiry) Windows() int64 { return q.last() - q.first() + 1 }

func (q *Inquiry) first() int64 { return q.number(q.From.UnixMilli()) }
func (q *Inquiry) last() int64  { return q.number(q.To.Add(-1).UnixMilli()) }

// Survey returns, by partition, the first offset of any event that the range's windows count, and how many those that it holds whole count.
func (q *Inquiry) Survey(state stream.View) (firstOffsets map[int32]int64, counted int64) {
	l := New(q.Settings, 0)
	k := l.loadKey(state, q.Device)
	for number := q.first(); number <= q.last(); number++ {
		l.peekWindow(state, k, number)
	}
	firstOffsets = map[int32]int64{}
	for number := q.first(); number <= q.last(); number++ {
		w := l.loadWindow(state, k, number)
		if w == nil {
			continue
		}
		if q.HoldsWhole(number) {
			counted += w.count
		}
		for _, first := range w.firstOffsets {
			if known, ok := firstOffsets[first.partition]; first.value >= 0 && (!ok || first.value < known) {
				firstOffsets[first.partition] = first.value
			}
		}
	}
	return firstOffsets, counted
}

// HoldsWhole reports whether the range has all of a window.
func (q *Inquiry) HoldsWhole(number int64) bool {
	return !q.start(number).Before(q.From) && !q.start(number+1).After(q.To)
}

// Judge returns a copy of the events in which each has an outcome. Every copy of a counted event is Counted until Claim is called.
func (q *Inquiry) Judge(saved []byte, state stream.View, events []Logged, now time.Time) ([]Logged, error) {
	ledger, err := q.ReadLedger(saved)
	if err != nil {
		return nil, err
	}
	l := New(q.Settings, 0)
	k := l.loadKey(state, q.Device)
	numberOf := func(e *Logged) int64 { return q.number(e.OccurredAt.UnixMilli()) }
	for i := range events {
		state.Peek(l.retiredKey(k.key, numberOf(&events[i])), decodeBitmap)
		if w := l.peekWindow(state, k, numberOf(&events[i])); w != nil && (i == 0 || w.number != numberOf(&events[i-1])) {
			l.prefetchIDs(state, w, w.sealedChunks())
		}
	}
	judged, byWindow := append([]Logged(nil), events...), map[int64][]*Logged{}
	for i := range judged {
		if e := &judged[i]; e.Outcome == "" {
			byWindow[numberOf(e)] = append(byWindow[numberOf(e)], e)
		}
	}
	for number, some := range byWindow {
		w := l.loadWindow(state, k, number)
		l.findIDs(state, w, some)
		for _, e := range some {
			switch isStepped := int(e.Partition) < len(ledger.Stepped) && e.Offset < ledger.Stepped[e.Partition]; {
			case e.Outcome == Counted:
			case e.Validate(q.Valid, now) != nil:
				e.Outcome = stream.ReasonInvalid
			case e.Outcome != "":
			case w == nil && l.wasRetired(state, k, number), w != nil && w.forgotten > 0 && !e.OccurredAt.After(w.forgottenUntil):
				e.Outcome = Forgotten
			case isStepped: // its set-aside record was cleared
				e.Outcome = stream.ReasonLate
			default:
				e.Outcome = Pending
			}
		}
	}
	return judged, nil
}

// findIDs marks the events that the window, which may be nil, counts, and those in conflict with one that it counts.
func (l *Logic) findIDs(state stream.View, w *window, events []*Logged) {
	if w == nil {
		return
	}
	wanted, place := map[digest][]*Logged{}, 0
	for _, e := range events {
		wanted[digestOf(e.ID)] = append(wanted[digestOf(e.ID)], e)
	}
	search := func(ids idChunk) {
		for _, id := range ids {
			for _, e := range wanted[id.digest] {
				if e.Outcome, e.place = stream.ReasonConflict, place; id.sameContent(idOf(&e.Event)) {
					e.Outcome = Counted
				}
			}
			place++
		}
	}
	for chunk := range l.sealedIDs(state, w) {
		search(chunk)
	}
	search(w.newest)
}

// Claim makes duplicates of all but the first copy of each counted event.
func (q *Inquiry) Claim(judged []Logged, claims Claims) {
	for i := range judged {
		if e := &judged[i]; e.Outcome == Counted && !claims.claim(q.number(e.OccurredAt.UnixMilli()), e.place) {
			e.Outcome = Duplicate
		}
	}
}
