package join

import (
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

// stepWindowed takes a record of a stream-stream join through its phases. Each
// can be cut short by a miss or a commit, and goes on from the ledger's Progress.
func (l *Logic) stepWindowed(e *Entry, tx stream.Tx) error {
	p := &l.ledger.Progress
	if p.Phase <= releasing {
		// As in Kafka Streams, only a record that sets the time releases others, and it does so before it matches.
		p.Phase = releasing
		if e.Timed && e.TimeMs >= l.ledger.StreamTimeMs {
			if err := l.release(tx, e.TimeMs); err != nil {
				return err
			}
		}
		p.Phase, p.TimeMs = matching, e.TimeMs-l.Reach(e.Side.Other()).Milliseconds()
	}
	if p.Phase == matching {
		if err := l.match(e, tx); err != nil {
			return err
		}
		p.Phase = storing
	}
	return l.keep(e, tx)
}

// goneUpTo is the latest time at which a side's records can no longer be joined, whether or not they are deleted yet.
func (l *Logic) goneUpTo(side spec.Side) int64 {
	return l.ledger.StoreTimeMs[side] - l.Retention().Milliseconds()
}

// match emits a result for each partner, oldest first.
func (l *Logic) match(e *Entry, tx stream.Tx) error {
	p, other := &l.ledger.Progress, e.Side.Other()
	own := item{place: place{side: e.Side}, number: e.Record.TimeMs, value: e.Record.Value}
	if gone := l.goneUpTo(other); p.TimeMs <= gone {
		p.TimeMs, p.Arrival = gone+1, 0
	}
	for {
		at, err := ceiling(tx, l.keyRoot(e.Key), place{side: other, timeMs: p.TimeMs, arrival: p.Arrival})
		if at == nil {
			return err
		}
		for i := range at.rest() {
			partner := &at.rest()[i]
			if partner.side != other || partner.timeMs > e.TimeMs+l.Reach(e.Side).Milliseconds() {
				return nil
			}
			l.emitResult(tx, e.Key, &own, partner)
			p.Overtaken = p.Overtaken || partner.fate == expired && l.Awaits(other)
			if partner.fate != matched {
				l.decide(partner, matched)
				at.save(tx)
			}
			p.TimeMs, p.Arrival, p.Matched = partner.timeMs, partner.arrival+1, true
			if err := l.spend(len(own.value) + len(partner.value)); err != nil {
				return err
			}
		}
		if at.inLastLeaf() {
			return nil
		}
	}
}

// keep stores the record for later partners, and queues it for its verdict or its deletion.
func (l *Logic) keep(e *Entry, tx stream.Tx) error {
	hasPartner := l.ledger.Progress.Matched
	lastPartnerMs := e.TimeMs + l.Reach(e.Side).Milliseconds()
	waits := !hasPartner && lastPartnerMs+l.Grace.Milliseconds() >= l.ledger.StreamTimeMs
	q := &l.kept[e.Side]
	if waits {
		q = &l.waiting[e.Side]
	}
	at, queued, err := l.seekBoth(tx, e.Key, l.nextPlace(e, 1), q)
	if err != nil {
		return err
	}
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
		l.store(tx, at, e.Key, it)
		q.push(tx, queued, e.Key, it.place, &l.ledger.LastNodeID)
	}
	return nil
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
