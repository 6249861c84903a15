package remote

import (
	"context"
	"slices"

	"github.com/rekap/rekap/pkg/client"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// Job is what a service says of one of its jobs.
type Job struct {
	Service string
	*rekapv1.JobStatus
}

// JobsOf returns each job once, and after those that write its inputs.
func JobsOf(processes []client.Process) (ordered []Job) {
	var jobs []Job
	for _, process := range processes {
		for _, service := range process.Services {
			for _, status := range service.GetJobs() {
				job := Job{service.GetName(), status}
				if i := slices.IndexFunc(jobs, job.isSame); i < 0 {
					jobs = append(jobs, job)
				} else if jobs[i].GetBooks() == nil {
					jobs[i] = job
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

func (j Job) isSame(other Job) bool {
	return j.Service == other.Service && j.GetName() == other.GetName()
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
		if len(job.GetInputTopics()) == 0 { // a sink without a database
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
