package perekap

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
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
	reports, books := make([]jobstatus.Report, len(s.runners)), make([]*rekapv1.Books, len(s.runners))
	var reading sync.WaitGroup
	for i, r := range s.runners {
		reading.Go(func() { reports[i], books[i] = r.report(ctx) })
	}
	reading.Wait()
	api.AddJobs(status, reports...)
	for i, r := range s.runners {
		if status.Jobs[i].Books = books[i]; r.config.Job == nil {
			status.Books, status.Window = books[i], durationpb.New(r.config.Window)
		}
	}
}

func (r *runner) report(ctx context.Context) (report jobstatus.Report, books *rekapv1.Books) {
	report = r.engine.Report(ctx, func(report *jobstatus.Report, checkpoints []task.Checkpoint) (err error) {
		books, err = r.reportTasks(ctx, report, checkpoints)
		return err
	})
	report.Name, report.InputTopics, report.OutputTopics = r.name(), []string{r.config.Events.Name}, []string{r.config.Summaries.Name}
	report.Kind = jobstatus.Summary
	for _, count := range books.GetSetAside() {
		report.SetAside += count
	}
	if r.isolation.Explain(&report); report.Err != nil {
		report.Err = fmt.Errorf("the books and the progress are not known: %w", report.Err)
	}
	return report, books
}

// reportTasks adds the tasks' warnings to the report, and returns the sum of their books.
func (r *runner) reportTasks(ctx context.Context, report *jobstatus.Report, checkpoints []task.Checkpoint) (*rekapv1.Books, error) {
	settings := r.settings.Load()
	sum := window.Books{SetAside: map[string]int64{}}
	var evidence window.Evidence
	var fastClocks, jumpedClocks window.WrongClocks
	for _, checkpoint := range checkpoints {
		ledger, err := settings.ReadLedger(checkpoint.Logic)
		if err != nil {
			return nil, err
		}
		sum.Add(ledger.Books)
		evidence.Add(ledger.Evidence)
		fastClocks, jumpedClocks = append(fastClocks, ledger.FastClocks...), append(jumpedClocks, ledger.JumpedClocks...)
	}
	books := booksMessage(sum)
	if job := r.config.Job; job != nil {
		report.Warn(settings.Explain(&evidence)...)
		report.Warn(r.setAsideWarnings(ctx, books, r.declaredAdvice())...)
		report.Warn(clockWarnings(fastClocks, futureTimeText, job.DescribeKey)...)
		return books, nil
	}
	report.Warn(r.setAsideWarnings(ctx, books, builtInAdvice)...)
	report.Warn(clockWarnings(fastClocks, fastClockText, strconv.Quote)...)
	report.Warn(clockWarnings(jumpedClocks, jumpedClockText, strconv.Quote)...)
	return books, nil
}

func booksMessage(b window.Books) *rekapv1.Books {
	return &rekapv1.Books{Read: b.Read, Counted: b.Counted, Duplicate: b.Duplicate, Filtered: b.Filtered, SetAside: b.SetAside}
}

type advice struct{ reason, text string }

func (r *runner) declaredAdvice() []advice {
	const replay = "while the input still has them, `rekap replay --summary FILE --apply` "
	show := func(reason string) string {
		return r.setAside.Command("--reason "+reason+" --records") + " shows each with its cause"
	}
	return []advice{
		{stream.ReasonLate, "To count such events in future, raise grace; " + replay + "with --late amend counts these"},
		{stream.ReasonConflict, show(stream.ReasonConflict)},
		{stream.ReasonInvalid, show(stream.ReasonInvalid) + "; if the file was at fault, correct it, and " + replay + "counts them"},
		{stream.ReasonRetired, "Their windows were past the horizon, so they cannot be told from repeats; if they were sent before, nothing is missing. " +
			"With a longer horizon, and " + replay + "counts them"},
	}
}

var builtInAdvice = []advice{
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
func (r *runner) setAsideWarnings(ctx context.Context, books *rekapv1.Books, advised []advice) (warnings []string) {
	if books.GetRead() == books.GetCounted()+books.GetDuplicate()+books.GetFiltered() {
		return nil
	}
	ending := ". " + r.setAside.Command("clear") + " ends this warning"
	held := r.setAside.Held(ctx)
	for _, advice := range advised {
		if count := held.Of(advice.reason, books.GetSetAside()[advice.reason]); count > 0 {
			warnings = append(warnings, fmt.Sprintf("%s set aside as %s. %s%s", events(count), advice.reason, advice.text, ending))
		}
	}
	for _, jump := range held.Exceptions {
		warnings = append(warnings, jump+". They are set aside as late, and stay out of the history; set the clock"+ending)
	}
	return warnings
}

// These take a key, its events, and how wrong the last date was.
const (
	futureTimeText  = "%s has %s dated in the future, the last by %s. They count in the windows of their dates; check the producer's clock, and in.time_zone"
	fastClockText   = "device %s dated %s in the future, the last by %s. They count in the windows of their dates; check the device's clock and zone"
	jumpedClockText = "the clock of device %s jumped back, and dated %s in the past, the last by %s. " +
		"With --late amend they count in the windows of their dates; set the clock"
)

func clockWarnings(clocks window.WrongClocks, text string, describe func(key string) string) (warnings []string) {
	slices.SortFunc(clocks, func(a, b window.WrongClock) int { return cmp.Compare(b.SeenMs, a.SeenMs) })
	for _, c := range clocks[:min(len(clocks), maxNamedDevices)] {
		if jobstatus.IsRecent(time.UnixMilli(c.SeenMs)) {
			warnings = append(warnings, fmt.Sprintf(text, describe(c.Key), events(c.Events), (time.Duration(c.LeadMs)*time.Millisecond).Abs().Round(time.Second)))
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
