package perekap

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rekap/rekap/internal/engine"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/perekap/internal/window"
)

const maxNamedDevices = 10

func (s *service) report(ctx context.Context, status *rekapv1.ServiceStatus) {
	status.OwnedPartitions, status.Window = s.engine.Owned(), durationpb.New(s.config.Window)
	if err := s.reportTasks(ctx, status); err != nil {
		status.Warnings = append(status.Warnings, "the books and the progress are not known: "+err.Error())
	}
}

func (s *service) reportTasks(ctx context.Context, status *rekapv1.ServiceStatus) error {
	checkpoints, err := s.engine.Checkpoints(ctx)
	if err != nil {
		return err
	}
	settings := s.settings.Load()
	books := &rekapv1.Books{SetAside: map[string]int64{}}
	var fastClocks []window.WrongClock
	for _, checkpoint := range checkpoints {
		ledger, err := settings.ReadLedger(checkpoint.Logic)
		if err != nil {
			return err
		}
		addBooks(books, ledger.Books)
		fastClocks = append(fastClocks, ledger.FastClocks...)
	}
	status.Books = books
	status.Warnings = slices.Concat(engine.LossWarnings(checkpoints), setAsideWarnings(books, settings), fastClockWarnings(fastClocks))
	status.Inputs, err = s.engine.Progress(ctx, checkpoints)
	return err
}

func addBooks(sum *rekapv1.Books, books window.Books) {
	sum.Read += books.Read
	sum.Counted += books.Counted
	sum.Duplicate += books.Duplicate
	for reason, count := range books.SetAside {
		sum.SetAside[reason] += count
	}
}

func setAsideWarnings(books *rekapv1.Books, settings *window.Settings) (warnings []string) {
	for _, advice := range []struct{ reason, text string }{
		{window.ReasonLate, "`rekap set-aside retry` sends them again as held back, which counts them. " +
			"To count such events in future, raise --grace or use --late amend"},
		{window.ReasonInvalid, "`rekap set-aside --reason invalid --records` shows each with its fault; they are on " + settings.SetAsideTopic},
		{window.ReasonRetired, "Their windows were past the horizon, so they cannot be told from duplicates. `rekap set-aside` lists them"},
		{window.ReasonConflict, "`rekap set-aside retry --reason conflict` counts them"},
	} {
		if count := books.GetSetAside()[advice.reason]; count > 0 {
			warnings = append(warnings, fmt.Sprintf("%s set aside as %s. %s", events(count), advice.reason, advice.text))
		}
	}
	return warnings
}

func fastClockWarnings(clocks []window.WrongClock) (warnings []string) {
	slices.SortFunc(clocks, func(a, b window.WrongClock) int { return cmp.Compare(b.SeenMs, a.SeenMs) })
	for _, c := range clocks[:min(len(clocks), maxNamedDevices)] {
		if engine.IsRecent(c.SeenMs) {
			warnings = append(warnings, fmt.Sprintf("device %q dated %s in the future, the last by %s. "+
				"They count in the windows of their dates; check the device's clock and zone",
				c.Device, events(c.Events), (time.Duration(c.LeadMs)*time.Millisecond).Round(time.Second)))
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
