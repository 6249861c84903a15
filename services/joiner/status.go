package joiner

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/joiner/internal/diagnose"
	"github.com/rekap/rekap/services/joiner/internal/join"
	"github.com/rekap/rekap/services/joiner/internal/spec"
)

const (
	diagnoseInterval = 2 * time.Second
	// A cause of loss is logged at once, and then at most this often while its stats change.
	reminderInterval = time.Minute
)

// snapshot is a join as of each task's last commit.
type snapshot struct {
	stats    *rekapv1.Join
	findings []diagnose.Finding
}

func (r *runner) snapshot(ctx context.Context) (snapshot, error) {
	checkpoints, err := r.engine.Checkpoints(ctx)
	if err != nil {
		return snapshot{}, err
	}
	return r.snapshotOf(ctx, checkpoints)
}

func (r *runner) snapshotOf(ctx context.Context, checkpoints []task.Checkpoint) (s snapshot, err error) {
	settings := r.settings.Load()
	sum := &rekapv1.Join{
		Name: r.Name, Kind: string(r.Kind), Type: string(r.Type),
		Before: durationpb.New(r.Before), After: durationpb.New(r.After), Grace: durationpb.New(r.Grace),
		Left: &rekapv1.JoinSide{Topic: r.Inputs[spec.Left].Topic}, Right: &rekapv1.JoinSide{Topic: r.Inputs[spec.Right].Topic},
	}
	var evidence diagnose.Evidence
	ledgers, nowMs := make([]*join.Ledger, len(checkpoints)), time.Now().UnixMilli()
	for number, checkpoint := range checkpoints {
		ledger, err := settings.ReadLedger(checkpoint.Logic)
		if err != nil {
			return s, err
		}
		addStats(sum.Left, ledger.Sides[spec.Left])
		if number == 0 || r.Kind != spec.StreamGlobal { // every task reads all of a global table
			addStats(sum.Right, ledger.Sides[spec.Right])
		}
		sum.Results += ledger.Results
		sum.StateRecords, sum.StateBytes = sum.StateRecords+ledger.StateItems, sum.StateBytes+ledger.StateBytes
		evidence.Merge(&ledger.Evidence, nowMs)
		ledgers[number] = ledger
	}
	for _, bucket := range evidence.NearMisses {
		sum.NearMisses = append(sum.NearMisses, &rekapv1.GapBucket{MaxGap: durationpb.New(time.Duration(bucket.MaxMs) * time.Millisecond), Count: bucket.Count})
	}
	s.stats = sum
	s.findings = slices.Concat(diagnose.Findings(r.Join, &evidence, settings.SetAsideTopic), settings.Findings(ledgers))
	if overdue, ok := settings.Overdue(ledgers, nowMs); ok && r.caughtUp(ctx, checkpoints) {
		s.findings = append(s.findings, overdue)
	}
	s.findings = r.adviseOnSetAside(ctx, s.findings)
	for _, finding := range s.findings {
		sum.Findings = append(sum.Findings, finding.Text)
	}
	return s, nil
}

// caughtUp reports whether the tasks are known to have read all that their inputs hold.
func (r *runner) caughtUp(ctx context.Context, checkpoints []task.Checkpoint) bool {
	inputs, err := r.engine.Progress(ctx, checkpoints)
	return err == nil && !slices.ContainsFunc(inputs, func(in stream.Progress) bool { return in.Position < in.End })
}

// adviseOnSetAside names the commands for those records, and drops their finding once they are cleared.
func (r *runner) adviseOnSetAside(ctx context.Context, findings []diagnose.Finding) []diagnose.Finding {
	i := slices.IndexFunc(findings, func(f diagnose.Finding) bool { return f.Cause == "set-aside" })
	if i < 0 {
		return findings
	}
	if r.setAside.Held(ctx).IsEmpty() {
		return slices.Delete(findings, i, i+1)
	}
	findings[i].Text += ". " + r.setAside.Advice()
	return findings
}

func addStats(sum *rekapv1.JoinSide, f join.Figures) {
	sum.Read += f.Read
	sum.Matched += f.Matched
	sum.Waiting += f.Waiting
	sum.Expired += f.Expired
	sum.Applied += f.Applied
	sum.Skipped += f.Skipped
	sum.SetAside += f.SetAside
	sum.Late += f.Late
}

// warnOfLosses logs the findings until ctx ends.
func (r *runner) warnOfLosses(ctx context.Context) {
	type warning struct {
		text string
		at   time.Time
	}
	logged := map[string]warning{}
	ticker := time.NewTicker(diagnoseInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for _, finding := range r.findingsToLog(ctx) {
			if last := logged[finding.Cause]; finding.Text != last.text && time.Since(last.at) >= reminderInterval {
				r.config.Engine.Log.Warn(finding.Text, "cause", finding.Cause)
				logged[finding.Cause] = warning{finding.Text, time.Now()}
			}
		}
	}
}

// findingsToLog are those of the whole join, from the owner of its first task, so that they are said once.
func (r *runner) findingsToLog(ctx context.Context) []diagnose.Finding {
	if !slices.Contains(r.engine.Owned(), 0) {
		return nil
	}
	s, _ := r.snapshot(ctx) // health reports what keeps it from being read
	return s.findings
}

func (s *service) ListJoins(ctx context.Context, request *rekapv1.ListJoinsRequest) (*rekapv1.ListJoinsResponse, error) {
	page, err := api.ReadPage(request.GetPageSize(), request.GetPageToken(), 1, "joins")
	if err != nil {
		return nil, err
	}
	response := new(rekapv1.ListJoinsResponse)
	joins := slices.DeleteFunc(slices.Clone(s.joins), func(r *runner) bool { return r.Name <= strings.Join(page.After, "") })
	joins, response.NextPageToken = api.Cut(page, joins, func(r *runner) []string { return []string{r.Name} })
	for _, r := range joins {
		snapshot, err := r.snapshot(ctx)
		if err != nil {
			return nil, api.Unavailable(fmt.Errorf("join %s: %w", r.Name, err))
		}
		response.Joins = append(response.Joins, snapshot.stats)
	}
	return response, nil
}

func (s *service) report(ctx context.Context, status *rekapv1.ServiceStatus) {
	reports, stats := make([]jobstatus.Report, len(s.joins)), make([]*rekapv1.Join, len(s.joins))
	var reading sync.WaitGroup
	for i, r := range s.joins {
		reading.Go(func() { reports[i], stats[i] = r.report(ctx) })
	}
	reading.Wait()
	api.AddJobs(status, reports...)
	for i, job := range status.GetJobs() {
		job.Join = stats[i]
	}
}

func (r *runner) report(ctx context.Context) (report jobstatus.Report, stats *rekapv1.Join) {
	report = r.engine.Report(ctx, func(report *jobstatus.Report, checkpoints []task.Checkpoint) error {
		snapshot, err := r.snapshotOf(ctx, checkpoints)
		stats = snapshot.stats
		report.Warn(stats.GetFindings()...)
		return err
	})
	report.Name, report.Kind, report.InputTopics, report.OutputTopics = r.Name, jobstatus.Join, r.InputTopics(), r.OutputTopics()
	report.SetAside = stats.GetLeft().GetSetAside() + stats.GetRight().GetSetAside()
	if r.isolation.Explain(&report); report.Err != nil {
		report.Err = fmt.Errorf("its figures are not known: %w", report.Err)
	}
	return report, stats
}
