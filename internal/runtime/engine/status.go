package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
)

// Checkpoints returns that of each task, whichever instance owns it.
func (e *Engine) Checkpoints(ctx context.Context) ([]task.Checkpoint, error) {
	tasks, err := e.Tasks()
	if err != nil {
		return nil, err
	}
	checkpoints := make([]task.Checkpoint, tasks)
	for partition := range tasks {
		if checkpoints[partition], _, err = e.Read(ctx, partition); err != nil {
			return nil, err
		}
	}
	return checkpoints, nil
}

// Progress compares the tasks' checkpoints with the ends of the inputs. Of a
// partition that several tasks read, it gives the position of the slowest.
func (e *Engine) Progress(ctx context.Context, checkpoints []task.Checkpoint) ([]stream.Progress, error) {
	l, err := e.currentLayout()
	if err != nil {
		return nil, err
	}
	// The job learns of new partitions only after a moment, but whoever waits for it must count them now.
	present := Topology{Inputs: slices.Clone(l.origins()), Owners: l.Owners}
	for i, input := range present.Inputs {
		if present.Inputs[i].Topic, err = e.config.Kafka.Describe(ctx, input.Name); err != nil {
			return nil, err
		}
	}
	extents, err := present.extents(ctx, e.config.Kafka)
	if err != nil {
		return nil, err
	}
	var all []stream.Progress
	for input := range extents {
		for _, extent := range extents[input] {
			var readers []stream.Progress
			for number := range checkpoints {
				if present.reads(int32(number), input, extent.Partition) {
					readers = append(readers, task.Stepped(checkpoints, number, task.Source{Input: input, Extent: extent}).ProgressIn(extent))
				}
			}
			if readers == nil { // its task is newer than the checkpoints
				readers = append(readers, stream.Position{}.ProgressIn(extent))
			}
			all = append(all, slices.MinFunc(readers, func(a, b stream.Progress) int { return cmp.Compare(a.Position, b.Position) }))
		}
	}
	return all, nil
}

// Report returns the job's partitions, progress and losses. The job adds its own warnings in fill.
func (e *Engine) Report(ctx context.Context, fill func(*jobstatus.Report, []task.Checkpoint) error) jobstatus.Report {
	report := jobstatus.Report{Group: e.config.Group, Owned: e.Owned(), Problem: e.Check(ctx)}
	checkpoints, err := e.Checkpoints(ctx)
	for _, checkpoint := range checkpoints {
		for _, notice := range checkpoint.Notices {
			report.WarnOfPast(jobstatus.Dated(time.UnixMilli(notice.TimeMs), notice.Text))
		}
	}
	if err == nil {
		e.layout.Load().sampler.warn(&report)
		err = fill(&report, checkpoints)
	}
	if err == nil {
		report.Inputs, err = e.Progress(ctx, checkpoints)
	}
	report.Err = err
	return report
}
