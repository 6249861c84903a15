package perekam

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

const (
	maxRefusals, maxRefusalsOfDevice = 200, 4
	maxReasonCharacters              = 400
	// One device's reason is logged again after this long.
	refusalReminderInterval = 10 * time.Minute
	maxRefusalLinesAMinute  = 20
)

// refusals lists refused events by device and reason, and logs them. Past its bounds, the least recent entry goes.
type refusals struct {
	log *slog.Logger

	mu     sync.Mutex
	count  int64
	recent []*refusalEntry // the most recent first
	// lines counts what was logged since minuteStart.
	lines       int
	minuteStart time.Time
}

type refusalEntry struct {
	device, field, kind, reason string
	count                       int64
	first, last, loggedAt       time.Time
}

// add takes any text as the device, and lists what is no device's id as none.
func (r *refusals) add(device, field, reason string, count int, now time.Time) {
	if event.ValidateDevice(device) != nil {
		device = ""
	}
	reason = fmt.Sprintf("%.*s", maxReasonCharacters, strings.ToValidUTF8(reason, "?"))
	kind := kindOf(reason)
	r.mu.Lock()
	defer r.mu.Unlock()
	entry := r.take(device, field, kind)
	if entry == nil {
		// The device may share memory with a whole request.
		entry = &refusalEntry{device: strings.Clone(device), field: field, kind: kind, first: now}
	}
	entry.reason, entry.last = reason, now
	entry.count += int64(count)
	r.count += int64(count)
	r.recent = slices.Insert(r.recent, 0, entry)
	r.logIfDue(entry, now)
}

// take removes an entry from the list and returns it. If there is none, it makes room for one.
func (r *refusals) take(device, field, kind string) *refusalEntry {
	ofDevice := 0
	for i, entry := range r.recent {
		if entry.device == device {
			ofDevice++
		}
		found := entry.device == device && entry.field == field && entry.kind == kind
		if found || ofDevice == maxRefusalsOfDevice || i == maxRefusals-1 {
			r.recent = slices.Delete(r.recent, i, i+1)
			if found {
				return entry
			}
			break
		}
	}
	return nil
}

// kindOf leaves out of a reason what differs from one event to the next: its numbers, and all that it quotes.
func kindOf(reason string) string {
	if opening := strings.IndexByte(reason, '"'); opening >= 0 {
		reason = reason[:opening] + reason[strings.LastIndexByte(reason, '"'):]
	}
	return strings.Map(func(c rune) rune {
		if unicode.IsLetter(c) {
			return c
		}
		return -1
	}, reason)
}

func (r *refusals) logIfDue(entry *refusalEntry, now time.Time) {
	if now.Sub(r.minuteStart) >= time.Minute {
		r.minuteStart, r.lines = now, 0
	}
	if now.Sub(entry.loggedAt) < refusalReminderInterval || r.lines > maxRefusalLinesAMinute {
		return
	}
	r.lines++
	if r.lines > maxRefusalLinesAMinute {
		r.log.Warn("more events are refused than the log shows; `rekap status` lists them", "refused_since_start", r.count)
		return
	}
	entry.loggedAt = now
	why := event.InvalidError{Field: entry.field, Reason: entry.reason}
	r.log.Warn("refused an event", "device", entry.device, "reason", why.Error(), "count", entry.count)
}

// report returns nil if nothing was refused.
func (r *refusals) report() *rekapv1.Refusals {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.count == 0 {
		return nil
	}
	report := &rekapv1.Refusals{Count: r.count}
	for _, entry := range r.recent {
		report.Recent = append(report.Recent, &rekapv1.Refusal{
			DeviceId: entry.device, Field: entry.field, Reason: entry.reason, Count: entry.count,
			FirstRefuseTime: timestamppb.New(entry.first), LastRefuseTime: timestamppb.New(entry.last),
		})
	}
	return report
}
