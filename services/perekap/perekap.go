// Package perekap is the service that summarizes events, and answers for the
// current summaries. It is for the rekap command; programs use pkg/client.
package perekap

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/server"
	"github.com/rekap/rekap/internal/server/setaside"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
)

// service runs the jobs, and answers for those that are declared.
type service struct {
	rekapv1.UnimplementedJobServiceServer
	// runners are sorted by name, with the built-in job first.
	runners []*runner
}

// builtIn answers for the temperature job.
type builtIn struct {
	rekapv1.UnimplementedSummaryServiceServer
	*runner
}

// New returns the service for at least one job, ready to be run by a server.
func New(jobs ...Config) server.Service {
	s := new(service)
	shell := server.Service{
		Name: "perekap", Group: jobs[0].Engine.Group, APIs: []server.API{{Description: &rekapv1.JobService_ServiceDesc, Handler: s}},
		Run: s.run, Checks: jobs[0].Engine.Dependencies(), Report: s.report, Rules: map[string]string{},
	}
	scanning := semaphore.NewWeighted(maxReadsAtOnce)
	for _, config := range jobs {
		r := newRunner(config)
		r.scanning, shell.Rules[config.Engine.Group], s.runners = scanning, config.rules(), append(s.runners, r)
		check := jobstatus.Check{Name: "summary " + r.name(), Probe: r.isolation.Probe(r.engine.Check)}
		if config.Job == nil {
			check.Name = "tasks"
			sensors := &builtIn{runner: r}
			shell.APIs = append(shell.APIs, server.API{Description: &rekapv1.SummaryService_ServiceDesc, Handler: sensors})
			shell.Run = func(ctx context.Context) error {
				return sensors.withSilentGauge(ctx, func() error { return s.run(ctx) })
			}
		} else {
			shell.Inputs = append(shell.Inputs, jobstatus.Subscription{Group: config.Engine.Group, Topic: config.Events.Name})
		}
		shell.Checks = append(shell.Checks, check)
	}
	slices.SortFunc(s.runners, func(a, b *runner) int { return strings.Compare(a.name(), b.name()) })
	return shell
}

func (s *service) run(ctx context.Context) error {
	jobs, ctx := errgroup.WithContext(ctx)
	for _, r := range s.runners {
		jobs.Go(func() error {
			return r.isolation.Contain(ctx, r.config.Engine.Log, engine.Run(ctx, r.engine, r.prepare))
		})
	}
	<-ctx.Done()
	return jobs.Wait()
}

// SetAsideTopics implements setaside.Jobs.
func (s *service) SetAsideTopics() (topics []*setaside.Topic) {
	for _, r := range s.runners {
		topics = append(topics, r.setAside)
	}
	return topics
}
