package perekap

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/perekap/internal/window"
)

const maxNamedDevices = 10

func (s *service) report(ctx context.Context, status *rekapv1.ServiceStatus) {
	status.Window = durationpb.New(s.config.Window)
	report := s.engine.Report(ctx, func(report *jobstatus.Report, checkpoints []task.Checkpoint) (err error) {
		status.Books, err = s.reportTasks(ctx, report, checkpoints)
		return err
	})
	if report.Err != nil {
		report.Err = fmt.Errorf("the books and the progress are not known: %w", report.Err)
	}
	api.AddJobs(status, report)
}

// reportTasks adds the tasks' warnings to the report, and returns the sum of their books.
func (s *service) reportTasks(ctx context.Context, report *jobstatus.Report, checkpoints []task.Checkpoint) (*rekapv1.Books, error) {
	settings := s.settings.Load()
	sum := window.Books{SetAside: map[string]int64{}}
	var fastClocks, jumpedClocks window.WrongClocks
	for _, checkpoint := range checkpoints {
		ledger, err := settings.ReadLedger(checkpoint.Logic)
		if err != nil {
			return nil, err
		}
		sum.Add(ledger.Books)
		fastClocks, jumpedClocks = append(fastClocks, ledger.FastClocks...), append(jumpedClocks, ledger.JumpedClocks...)
	}
	books := &rekapv1.Books{Read: sum.Read, Counted: sum.Counted, Duplicate: sum.Duplicate, SetAside: sum.SetAside}
	report.Warn(s.setAsideWarnings(ctx, books)...)
	report.Warn(clockWarnings(fastClocks, fastClockText)...)
	report.Warn(clockWarnings(jumpedClocks, jumpedClockText)...)
	return books, nil
}

var setAsideAdvice = []struct{ reason, text string }{
	{stream.ReasonLate, "`rekap set-aside retry` sends them again as held back, which counts them until their windows are retired. " +
		"To count such events in future, raise --grace or use --late amend"},
	{stream.ReasonConflict, "Each has the id of a counted event, but another time or temperature, as when a device's counter restarts. " +
		"If they are readings of their own, `rekap set-aside retry --reason conflict` counts them; give the device ids that never repeat"},
	{stream.ReasonInvalid, "`rekap set-aside --reason invalid --records` shows each with its fault"},
	{stream.ReasonRetired, "Their windows were past the horizon, so they cannot be told from repeats; if they were sent before, nothing is missing. " +
		"Sending them again does not count them, nor does a longer --horizon, which only spares other windows. " +
		"While the events topic has lost no record, `rekap replay --apply` with a longer --horizon counts them"},
}

// setAsideWarnings are about the records that are not cleared.
func (s *service) setAsideWarnings(ctx context.Context, books *rekapv1.Books) (warnings []string) {
	if books.GetRead() == books.GetCounted()+books.GetDuplicate() {
		return nil
	}
	const ending = ". `rekap set-aside clear` ends this warning"
	held := s.setAside.Held(ctx)
	for _, advice := range setAsideAdvice {
		if count := held.Of(advice.reason, books.GetSetAside()[advice.reason]); count > 0 {
			warnings = append(warnings, fmt.Sprintf("%s set aside as %s. %s%s", events(count), advice.reason, advice.text, ending))
		}
	}
	for _, jump := range held.Exceptions {
		warnings = append(warnings, jump+". They are set aside as late, and stay out of the history; set the clock"+ending)
	}
	return warnings
}

// These take a device, its events, and how wrong the last date was.
const (
	fastClockText   = "device %q dated %s in the future, the last by %s. They count in the windows of their dates; check the device's clock and zone"
	jumpedClockText = "the clock of device %q jumped back, and dated %s in the past, the last by %s. " +
		"With --late amend they count in the windows of their dates; set the clock"
)

func clockWarnings(clocks window.WrongClocks, text string) (warnings []string) {
	slices.SortFunc(clocks, func(a, b window.WrongClock) int { return cmp.Compare(b.SeenMs, a.SeenMs) })
	for _, c := range clocks[:min(len(clocks), maxNamedDevices)] {
		if jobstatus.IsRecent(time.UnixMilli(c.SeenMs)) {
			warnings = append(warnings, fmt.Sprintf(text, c.Device, events(c.Events), (time.Duration(c.LeadMs)*time.Millisecond).Abs().Round(time.Second)))
		}
	}
	return warnings
}

func events(count int64) string {
	if count == 1 {
		return "1 event"
	}
	return fmt.Sprintf("%d events", count)
}
