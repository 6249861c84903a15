package window

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rekap/rekap/pkg/event"
)

const (
	// How many keys with a wrong date each task remembers by name, for each direction.
	maxWrongClocks = 10
	// A live event this far behind its device's clock was not delayed: the clock has jumped back.
	clockJump = 180 * 24 * time.Hour
)

// WrongClock is a key whose events were counted although their dates are in doubt.
type WrongClock struct {
	Key    string `json:"device"`
	Events int64  `json:"events"`
	// LeadMs is how far ahead the last such event was, or behind if it is negative. SeenMs is when it arrived.
	LeadMs int64 `json:"lead_ms"`
	SeenMs int64 `json:"seen_ms"`
}

// WrongClocks are the most recent ones, newest last.
type WrongClocks []WrongClock

func (c *WrongClocks) note(key string, leadMs, nowMs int64) {
	clocks := *c
	noted := WrongClock{Key: strings.Clone(key), Events: 1, LeadMs: leadMs, SeenMs: nowMs}
	if i := slices.IndexFunc(clocks, func(c WrongClock) bool { return c.Key == key }); i >= 0 {
		noted.Events += clocks[i].Events
		clocks = slices.Delete(clocks, i, i+1)
	} else if len(clocks) == maxWrongClocks {
		clocks = slices.Delete(clocks, 0, 1)
	}
	clocks = append(clocks, noted)
	*c = clocks
}

// forget is for a device whose clock has been set.
func (c *WrongClocks) forget(key string) {
	*c = slices.DeleteFunc(*c, func(clock WrongClock) bool { return clock.Key == key })
}

func hasJumpedBack(occurredMs, clockMs int64) bool {
	return clockMs-occurredMs >= clockJump.Milliseconds()
}

// Set-aside records outlive releases, and JumpedBack reads these words in them.
const beforeClockInDetail = "the device had already reported "

func (l *Logic) lateDetail(v *Event, targets []target, clockMs int64) string {
	if l.declared != nil {
		return fmt.Sprintf("its window ended at %s, and %s had already had an event of %s",
			formatMs(l.earliestEndMs(v, targets)), l.declared.DescribeKey(v.key), formatMs(clockMs))
	}
	detail := fmt.Sprintf("window %s had closed: %s%s", formatMs(l.startMs(v.window)), beforeClockInDetail, formatMs(clockMs))
	if hasJumpedBack(v.at.UnixMilli(), clockMs) {
		detail += ", so its clock has jumped back"
	}
	return detail
}

// moveClock keeps none for a declared job that has no use for it.
func (s *Settings) moveClock(k *keyState, v *Event, ahead bool) (moved bool) {
	if s.declared != nil && s.AmendLate {
		return false
	}
	clockMs, hasClock := k.clock(v.record.Partition)
	if moved = !v.heldBack && !ahead && (!hasClock || v.at.UnixMilli() > clockMs); moved {
		k.setClock(v.record.Partition, v.at.UnixMilli())
	}
	return moved
}

// noteClock follows an event that has counted.
func (l *Logic) noteClock(v *Event, arrivedMs int64, jumpedBack bool, clockMs int64) {
	switch occurredMs := v.at.UnixMilli(); {
	case l.isAhead(v, arrivedMs):
		l.ledger.FastClocks.note(v.key, occurredMs-arrivedMs, arrivedMs)
	case jumpedBack && l.declared == nil:
		l.ledger.JumpedClocks.note(v.key, occurredMs-clockMs, arrivedMs)
	case !v.heldBack && arrivedMs-occurredMs <= l.Grace.Milliseconds(): // the clock has been set
		l.ledger.FastClocks.forget(v.key)
		l.ledger.JumpedClocks.forget(v.key)
	}
}

// JumpedBack reports whether an event was set aside as late because its device's clock had jumped back,
// and returns what that clock had shown before. The detail is that of the set-aside record.
func JumpedBack(e *event.Event, detail string) (before time.Time, jumped bool) {
	_, text, _ := strings.Cut(detail, beforeClockInDetail)
	text, _, _ = strings.Cut(text, ",")
	before, err := time.Parse(time.RFC3339, text)
	// The detail has whole seconds, so the event's time is cut likewise.
	return before, err == nil && hasJumpedBack(e.OccurredAt.Unix()*1000, before.UnixMilli())
}
