package engine

import (
	"context"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/runtime/task"
	"github.com/rekap/rekap/internal/server/api"
	rekapv1 "github.com/rekap/rekap/proto/rekap/v1"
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
func (e *Engine) Progress(ctx context.Context, checkpoints []task.Checkpoint) ([]*rekapv1.InputProgress, error) {
	l, err := e.currentLayout()
	if err != nil {
		return nil, err
	}
	// The job learns of new partitions only after a moment, but whoever waits for it must count them now.
	present := Topology{Inputs: slices.Clone(l.Inputs)}
	for i, input := range present.Inputs {
		if present.Inputs[i].Topic, err = e.config.Kafka.Describe(ctx, input.Name); err != nil {
			return nil, err
		}
	}
	extents, err := present.extents(ctx, e.config.Kafka)
	if err != nil {
		return nil, err
	}
	var all []*rekapv1.InputProgress
	for input := range extents {
		for _, extent := range extents[input] {
			var slowest *rekapv1.InputProgress
			for number := range checkpoints {
				if !l.Inputs[input].Whole && int32(number) != extent.Partition {
					continue
				}
				progress := api.Progress(checkpoints[number].Place(task.Source{Input: input, Extent: extent}).Position, extent)
				if slowest == nil || progress.GetPosition() < slowest.GetPosition() {
					slowest = progress
				}
			}
			if slowest == nil { // its task is newer than the checkpoints
				slowest = api.Progress(task.Place{}.Position, extent)
			}
			all = append(all, slowest)
		}
	}
	return all, nil
}

// IsRecent reports whether status should still tell of something that happened then.
func IsRecent(timeMs int64) bool { return time.Since(time.UnixMilli(timeMs)) < 7*24*time.Hour }

// LossWarnings returns the tasks' recent notices.
func LossWarnings(checkpoints []task.Checkpoint) (warnings []string) {
	for _, checkpoint := range checkpoints {
		for _, notice := range checkpoint.Notices {
			if IsRecent(notice.TimeMs) {
				warnings = append(warnings, time.UnixMilli(notice.TimeMs).UTC().Format(time.RFC3339)+": "+notice.Text)
			}
		}
	}
	return warnings
}
