package engine

import (
	"context"
	"slices"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
)

// Topology is a job's topics. The first input decides the tasks.
type Topology struct {
	Inputs  []Input
	Outputs []kafka.Topic
	// Results is the one of the Outputs that no other job may write to.
	Results kafka.Topic
	// Unordered means that no result depends on which of two records, appended to different inputs at nearly the same time, comes first.
	Unordered bool
}

// Input is a topic of which each task reads the partition with its own number, if there is one.
type Input struct {
	kafka.Topic
	// Whole makes each task read every partition instead.
	Whole bool
	// WinsTies puts its records before those of other inputs with the same time.
	WinsTies bool
}

// Tasks is one for each partition of the first input, or just one if that is read whole.
func (t Topology) Tasks() int32 {
	if t.Inputs[0].Whole {
		return 1
	}
	return t.Inputs[0].Partitions
}

func (t Topology) topics() (topics []kafka.Topic) {
	for _, input := range t.Inputs {
		topics = append(topics, input.Topic)
	}
	return append(topics, t.Outputs...)
}

// extents returns every partition of each input.
func (t Topology) extents(ctx context.Context, cluster *kafka.Cluster) (extents [][]stream.Extent, err error) {
	extents = make([][]stream.Extent, len(t.Inputs))
	for i, input := range t.Inputs {
		if extents[i], err = cluster.Extents(ctx, input.Topic); err != nil {
			return nil, err
		}
	}
	return extents, nil
}

// sources picks the partitions that one task reads.
func (t Topology) sources(taskNumber int32, extents [][]stream.Extent) []task.Source {
	var first, rest []task.Source
	for i := range extents {
		for _, extent := range extents[i] {
			switch input := t.Inputs[i]; {
			case !input.Whole && extent.Partition != taskNumber:
			case input.WinsTies:
				first = append(first, task.Source{Input: i, Extent: extent})
			default:
				rest = append(rest, task.Source{Input: i, Extent: extent})
			}
		}
	}
	return slices.Concat(first, rest)
}
