package api

import (
	"slices"

	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/runtime/stream"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// AddJobs fills a service's status from the reports of its jobs. If one report is incomplete,
// it leaves out every input, since the lag of the others would pass for the service's.
func AddJobs(status *rekapv1.ServiceStatus, reports ...jobstatus.Report) {
	for _, report := range reports {
		status.OwnedPartitions = append(status.OwnedPartitions, report.Owned...)
		status.Warnings = append(status.Warnings, report.Messages()...)
		job := &rekapv1.JobStatus{Name: report.Name, InputTopics: report.InputTopics, OutputTopics: report.OutputTopics}
		for _, input := range report.Inputs {
			job.Inputs = append(job.Inputs, Progress(input))
		}
		status.Jobs, status.Inputs = append(status.Jobs, job), append(status.Inputs, job.Inputs...)
	}
	slices.Sort(status.OwnedPartitions)
	status.OwnedPartitions = slices.Compact(status.OwnedPartitions)
	if slices.ContainsFunc(reports, func(r jobstatus.Report) bool { return r.Err != nil }) {
		status.Inputs = nil
	}
}

// Progress returns the message for a partition's progress.
func Progress(p stream.Progress) *rekapv1.InputProgress {
	return &rekapv1.InputProgress{Topic: p.Topic, Partition: p.Partition, Position: p.Position, EndOffset: p.End}
}
