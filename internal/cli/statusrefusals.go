package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rekap/rekap/pkg/event"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// The table shows this many refusals of each instance.
const shownRefusals = 20

type refusalsReport struct {
	Count  int64           `json:"count"`
	Recent []refusalReport `json:"recent"`
}

type refusalReport struct {
	Device string    `json:"device_id"`
	Field  string    `json:"field"`
	Reason string    `json:"reason"`
	Count  int64     `json:"count"`
	First  time.Time `json:"first_time"`
	Last   time.Time `json:"last_time"`
}

func newRefusalsReport(refusals *rekapv1.Refusals) *refusalsReport {
	if refusals == nil {
		return nil
	}
	report := &refusalsReport{Count: refusals.GetCount()}
	for _, r := range refusals.GetRecent() {
		report.Recent = append(report.Recent, refusalReport{
			Device: r.GetDeviceId(), Field: r.GetField(), Reason: r.GetReason(), Count: r.GetCount(),
			First: r.GetFirstRefuseTime().AsTime(), Last: r.GetLastRefuseTime().AsTime(),
		})
	}
	return report
}

func (r *refusalsReport) String() string {
	text := fmt.Sprintf("%d since perekam started", r.Count)
	if len(r.Recent) > shownRefusals {
		text += "; --format json lists more of them"
	}
	return text
}

func (r *report) writeRefusals(text *strings.Builder) {
	var shown []refusalReport
	for _, s := range r.Services {
		if s.Refusals != nil {
			shown = append(shown, s.Refusals.Recent[:min(len(s.Refusals.Recent), shownRefusals)]...)
		}
	}
	if len(shown) == 0 {
		return
	}
	slices.SortStableFunc(shown, func(a, b refusalReport) int { return b.Last.Compare(a.Last) })
	var rows [][]string
	for _, refusal := range shown {
		why := event.InvalidError{Field: refusal.Field, Reason: refusal.Reason}
		rows = append(rows, []string{cmp.Or(refusal.Device, "(none)"), strconv.FormatInt(refusal.Count, 10), refusal.Last.Format(time.RFC3339), why.Error()})
	}
	text.WriteString("\n")
	columns := []column{{name: "device"}, {name: "refused", numeric: true}, {name: "last"}, {name: "reason"}}
	_ = newRowWriter(text, "table", columns...).write(rows) // writing to a builder cannot fail
}
