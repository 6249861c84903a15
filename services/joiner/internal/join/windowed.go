package join

import (
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/timed"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// stepWindowed joins a record of a stream-stream join.
func (l *Logic) stepWindowed(e *Entry, tx stream.Tx) {
	// As in Kafka Streams, only a record that sets the time releases others, and it does so before it matches.
	if e.Timed && e.TimeMs >= l.ledger.StreamTimeMs {
		l.release(tx, e.TimeMs)
	}
	l.match(e, tx)
	l.keep(e, tx)
}

// goneUpTo is the latest time at which a side's records can no longer be joined, whether or not they are deleted yet.
func (l *Logic) goneUpTo(side spec.Side) int64 {
	return l.ledger.StoreTimeMs[side] - l.Retention().Milliseconds()
}

// match emits a result for each partner, oldest first. After a crash it goes on from the last that it committed.
func (l *Logic) match(e *Entry, tx stream.Tx) {
	p, other := &l.ledger.Progress, e.Side.Other()
	own := timed.Item{Place: placeAt(e.Side, e.TimeMs), Number: e.Record.TimeMs, Value: e.Record.Value, HeldBack: e.Record.IsMarked(stream.HeaderHeldBack)}
	from := placeAt(other, max(e.TimeMs-l.Reach(other).Milliseconds(), l.goneUpTo(other)+1)).WithKey(e.Key)
	for {
		if p.Matched && p.TimeMs >= from.TimeMs {
			from.TimeMs, from.Seq = p.TimeMs, p.Arrival
		}
		partner := l.records[other].Ceiling(tx, from)
		if partner == nil || partner.TimeMs > e.TimeMs+l.Reach(e.Side).Milliseconds() {
			return
		}
		l.emitResult(tx, e.Key, &own, &partner.Item)
		p.begin(e)
		p.TimeMs, p.Arrival, p.Matched = partner.TimeMs, partner.Seq+1, true
		p.Overtaken = p.Overtaken || partner.Mark == expired && l.Awaits(other)
		if partner.Mark != matched {
			l.decide(&partner.Item, matched)
			l.records[other].Save(tx, partner)
		}
		tx.MayCommit()
	}
}

// keep stores the record for later partners. One without a partner waits for its verdict.
func (l *Logic) keep(e *Entry, tx stream.Tx) {
	hasPartner := l.ledger.Progress.Matched
	lastPartnerMs := e.TimeMs + l.Reach(e.Side).Milliseconds()
	waits := !hasPartner && lastPartnerMs+l.Grace.Milliseconds() >= l.ledger.StreamTimeMs
	it := l.newItem(e)
	switch {
	case hasPartner:
		l.decide(&it, matched)
		l.sample.Take(e.Side.Other(), e.Key)
	case !waits:
		l.expire(tx, e.Key, &it)
	case lastPartnerMs < l.ledger.StreamTimeMs && l.Preserves(e.Side):
		// Kafka Streams gives a record that arrives behind its window no grace.
		l.emitResult(tx, e.Key, &it, nil)
		l.decide(&it, announced)
	}
	l.checkLateness(e, tx)
	if !hasPartner {
		l.noteLonely(e)
	}
	l.ledger.StoreTimeMs[e.Side] = max(l.ledger.StoreTimeMs[e.Side], e.clockMs)
	if waits || e.TimeMs > l.goneUpTo(e.Side) {
		l.addRecord(tx, it, waits)
	}
}

// checkLateness copies a record that is later than the grace, if that can have changed a result. One that has found
// a partner may still have missed others. One whose whole window is still kept has lost nothing, however late it is.
func (l *Logic) checkLateness(e *Entry, tx stream.Tx) {
	other, graceMs := e.Side.Other(), l.Grace.Milliseconds()
	behindMs, overtaken := l.ledger.StreamTimeMs-e.TimeMs, l.ledger.Progress.Overtaken
	// By this much, its partners were gone before it came, or it is gone before they come.
	shortMs := 1 + max(l.goneUpTo(other)-(e.TimeMs-l.Reach(other).Milliseconds()), l.goneUpTo(e.Side)-e.TimeMs)
	switch {
	case behindMs > graceMs && shortMs > 0:
		l.copyLate(tx, e.Side, e.Record, graceMs+shortMs)
	case behindMs > graceMs && overtaken:
		l.copyLate(tx, e.Side, e.Record, behindMs)
	case overtaken:
		l.ledger.Evidence.Sides[other].Premature++
	}
}

// noteLonely looks for the reason why a record has no partner.
func (l *Logic) noteLonely(e *Entry) {
	other := e.Side.Other()
	earliestMs, latestMs := e.TimeMs-l.Reach(other).Milliseconds(), e.TimeMs+l.Reach(e.Side).Milliseconds()
	if partnerMs, records := l.sample.Take(other, e.Key); records == 0 {
		l.sample.Remember(e.Side, e.Key, e.TimeMs)
	} else if partnerMs < earliestMs || partnerMs > latestMs {
		l.ledger.Evidence.NearMiss(e.TimeMs-partnerMs, records)
	}
}
