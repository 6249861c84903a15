package remote

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/pkg/client"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// Job is what the instances of a service say of one of its jobs.
type Job struct {
	Service string
	*rekapv1.JobStatus
	// Addresses are those of the instances.
	Addresses []string
}

// JobsOf returns each job once, and after those that write its inputs.
func JobsOf(processes []client.Process) (ordered []Job) {
	var jobs []Job
	for _, process := range processes {
		for _, service := range process.Services {
			for _, status := range service.GetJobs() {
				job := Job{service.GetName(), proto.CloneOf(status), []string{cmp.Or(service.GetAddress(), process.Address)}}
				if i := slices.IndexFunc(jobs, job.isSame); i < 0 {
					jobs = append(jobs, job)
				} else {
					jobs[i].merge(job)
				}
			}
		}
	}
	for len(jobs) > 0 {
		isFed := func(job Job) bool { return !slices.ContainsFunc(jobs, job.reads) }
		next := max(0, slices.IndexFunc(jobs, isFed)) // any will do in a cycle
		ordered = append(ordered, jobs[next])
		jobs = slices.Delete(jobs, next, next+1)
	}
	return ordered
}

// isSame goes by the input too, since jobs on different clusters may have one name.
func (j Job) isSame(other Job) bool {
	own, others := j.GetInputTopicId(), other.GetInputTopicId()
	return j.GetKind() == other.GetKind() && j.GetTitle() == other.GetTitle() && (own == others || own == "" || others == "")
}

// merge takes the figures from an instance that knows them, and the problems and warnings from all.
func (j *Job) merge(other Job) {
	problem, failed, warnings := cmp.Or(j.GetProblem(), other.GetProblem()), j.GetFailed() || other.GetFailed(), j.GetWarnings()
	for _, warning := range other.GetWarnings() {
		if !slices.Contains(warnings, warning) {
			warnings = append(warnings, warning)
		}
	}
	if len(j.GetInputs()) == 0 {
		j.JobStatus = other.JobStatus
	}
	j.Problem, j.Failed, j.Warnings, j.Addresses = problem, failed, warnings, append(j.Addresses, other.Addresses...)
}

func (j Job) reads(writer Job) bool {
	return slices.ContainsFunc(writer.GetOutputTopics(), func(topic string) bool { return slices.Contains(j.GetInputTopics(), topic) })
}

// DrainJobs waits for every job in turn. Finish, if set, is called once a job has caught up, and reports whether it has given that job more to do.
func (c *Client) DrainJobs(ctx context.Context, finish func(Job) (bool, error)) error {
	processes := c.Status(ctx)
	for _, process := range processes {
		if process.Err != nil {
			return process.Err
		}
	}
	for _, job := range JobsOf(processes) {
		// A sink without a database has no inputs, and a connector may be paused.
		if len(job.GetInputTopics()) == 0 || job.GetFailed() || job.GetKind() == jobstatus.Connector {
			continue
		}
		hasMore, err := false, c.DrainJob(ctx, job.Service, job.GetName(), c.Timeout)
		if err == nil && finish != nil {
			hasMore, err = finish(job)
		}
		if err == nil && hasMore {
			err = c.DrainJob(ctx, job.Service, job.GetName(), c.Timeout)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
