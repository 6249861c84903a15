package sink

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
	"github.com/rekap/rekap/services/sink/internal/table"
)

func (s *service) report(ctx context.Context, status *rekapv1.ServiceStatus) {
	var reports []jobstatus.Report
	if c, err := s.history(); err == nil {
		reports = append(reports, c.report(ctx))
	} else if !s.WithoutSensors {
		reports = append(reports, jobstatus.Report{Kind: jobstatus.Table, Group: stream.SinkGroupPrefix + s.Name, Err: err})
	}
	tables := make([]jobstatus.Report, len(s.jobs))
	var reading sync.WaitGroup
	for i, j := range s.jobs {
		reading.Go(func() {
			tables[i] = j.report(ctx)
			tables[i].Name = j.Job.Name
		})
	}
	reading.Wait()
	api.AddJobs(status, slices.Concat(reports, tables)...)
}

func (c *copier) report(ctx context.Context) jobstatus.Report {
	report := jobstatus.Report{Kind: jobstatus.Table, Group: c.groupName(), Owned: c.group.Owned(), InputTopics: []string{c.source.Topic}, Problem: c.check(ctx)}
	c.isolation.Explain(&report)
	progress, extents, err := c.progress(ctx)
	if err != nil {
		report.Err = fmt.Errorf("the progress is not known: %w", err)
	}
	var setAside int64
	for _, extent := range extents {
		p := progress[extent.Partition]
		report.Inputs = append(report.Inputs, p.ProgressIn(extent))
		report.WarnOfPast(p.LastLoss)
		setAside += p.SetAside
	}
	if t := c.table.Load(); t != nil {
		loss, _ := t.LastLoss(ctx) // report.Err already names an outage
		report.WarnOfPast(loss)
	}
	if report.SetAside = setAside; setAside > 0 {
		setAside = c.setAsideTopic.Held(ctx).From(c.source.Topic, setAside)
	}
	if setAside > 0 {
		report.Warn(fmt.Sprintf("records of %s that did not become rows: %d. %s", c.source.Topic, setAside, c.setAsideTopic.Advice()))
	}
	return report
}

func (c *copier) progress(ctx context.Context) (map[int32]table.Progress, []stream.Extent, error) {
	t, err := c.readyTable(ctx)
	if err != nil {
		return nil, nil, err
	}
	progress, err := t.Progress(ctx, c.source)
	if err != nil {
		return nil, nil, err
	}
	topic, err := c.kafka.Describe(ctx, c.source.Topic)
	if err != nil {
		return nil, nil, err
	}
	extents, err := c.kafka.Extents(ctx, topic)
	return progress, extents, err
}
