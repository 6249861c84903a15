package api

import (
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/runtime/stream"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// AddJobs fills a service's status from the reports of its jobs. If the report of one that has not failed
// is incomplete, it leaves out every input, since the lag of the others would pass for the service's.
func AddJobs(status *rekapv1.ServiceStatus, reports ...jobstatus.Report) {
	for _, report := range reports {
		job := AddJob(status, report)
		status.OwnedPartitions, status.Inputs = append(status.OwnedPartitions, report.Owned...), append(status.Inputs, job.Inputs...)
	}
	slices.Sort(status.OwnedPartitions)
	status.OwnedPartitions = slices.Compact(status.OwnedPartitions)
	if slices.ContainsFunc(reports, func(r jobstatus.Report) bool { return r.Err != nil && !r.Failed }) {
		status.Inputs = nil
	}
}

// AddJob adds a job and its warnings, but leaves the service's own partitions and inputs as they are.
func AddJob(status *rekapv1.ServiceStatus, report jobstatus.Report) *rekapv1.JobStatus {
	valid := func(text string) string { return strings.ToValidUTF8(text, "?") } // one bad byte would fail the whole response
	job := &rekapv1.JobStatus{
		Name: valid(report.Name), Title: valid(report.Title()), Kind: report.Kind, Group: report.Group, Failed: report.Failed,
		InputTopics: report.InputTopics, OutputTopics: report.OutputTopics, SetAsideCount: report.SetAside,
	}
	if report.Problem != nil {
		job.Problem = valid(report.Problem.Error())
	}
	for _, input := range report.Inputs {
		job.Inputs, job.InputTopicId = append(job.Inputs, Progress(input)), report.Inputs[0].TopicID
	}
	for _, warning := range report.Messages() {
		job.Warnings, status.Warnings = append(job.Warnings, valid(warning)), append(status.Warnings, NameWarning(job, warning))
	}
	status.Jobs = append(status.Jobs, job)
	return job
}

// NameWarning returns a job's warning as its service has it.
func NameWarning(job *rekapv1.JobStatus, warning string) string {
	switch {
	case job.GetName() == "":
		return warning
	case job.GetKind() == jobstatus.Connector:
		return "connector " + job.GetName() + ": " + warning
	default:
		return job.GetName() + ": " + warning
	}
}

// Progress returns the message for a partition's progress.
func Progress(p stream.Progress) *rekapv1.InputProgress {
	return &rekapv1.InputProgress{Topic: p.Topic, Partition: p.Partition, Position: p.Position, EndOffset: p.End}
}
