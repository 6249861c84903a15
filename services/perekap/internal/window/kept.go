package window

import "github.com/rekap/rekap/internal/runtime/stream"

// A key keeps its newest window whole, however old that gets, so that an export may go on where the last
// one ended. A date in the future may be a stray row or the true end of an export from a fast clock, so there are
// up to two such windows: the latest, and the highest of all. Those that overlap them are kept too.

func (s *Settings) keeps(k *keyState, number int64) bool {
	return k != nil && k.latest.count > 0 && (s.overlaps(number, k.latestNumber) || s.overlaps(number, k.highest))
}

func (s *Settings) overlaps(number, later int64) bool {
	return number <= later && later-number <= s.overlap()
}

// reopen makes the window of a device's latest summary from its totals, or returns nil for another.
// State of version 1 retired that window like any other, and so lacks its ids.
func (k *keyState) reopen(number int64) *window {
	if k == nil || k.latest.count == 0 || k.latest.figures == nil || number != k.latestNumber || k.latestRecounted {
		return nil
	}
	return &window{key: k.key, number: number, totals: k.latest, forgotten: k.latest.count, forgottenUntil: k.latest.lastEventAt}
}

// isLongAfter is true a quarter of the horizon after a time, which a key with steady events never reaches.
func (s *Settings) isLongAfter(timeMs, nowMs int64) bool {
	return nowMs-timeMs > s.Horizon.Milliseconds()/4
}

// renewSuperseded gives a fresh horizon to the windows that an event supersedes long after their end
// and their last event: the rest of their events may be further on in the same export.
func (l *Logic) renewSuperseded(tx stream.Tx, k *keyState, home int64, at moment) {
	if k.latest.count == 0 || home == k.latestNumber {
		return
	}
	latest, highest := k.latestNumber, max(k.highest, home)
	if k.takesAsLatest(home, at.ahead) {
		latest = home
	}
	for _, kept := range [2]int64{k.latestNumber, k.highest} {
		for number := kept - l.overlap(); number <= kept; number++ {
			if l.overlaps(number, latest) || l.overlaps(number, highest) || !l.isLongAfter(l.endMs(number), at.nowMs) {
				continue
			}
			if w := l.loadOrReopen(tx, k, number); w != nil && l.isLongAfter(max(w.arrivalMs, l.endOf(w)), at.nowMs) {
				w.arrivalMs = at.nowMs
				l.setTimer(tx, w, at.nowMs)
				l.saveWindow(tx, k, w)
			}
		}
	}
}
