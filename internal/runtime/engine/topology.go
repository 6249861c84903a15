package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/shuffle"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
)

// Topology is a job's topics.
type Topology struct {
	Inputs  []Input
	Outputs []kafka.Topic
	// Results is the one of the Outputs that no other job may write to.
	Results kafka.Topic
	// Unordered means that no result depends on which of two records, appended to different inputs at nearly the same time, comes first.
	Unordered bool
	// Owners is the number of tasks of a job that has a shuffle and is not Unordered. Any other has one for each partition of its first input.
	Owners int32
	// Heartbeat, if set, gives an Unordered job with one origin and a shuffle its stream.Frontier, which lags by about that long.
	Heartbeat time.Duration
	// AwaitsWriter makes that frontier stand at the progress of the job that writes the origin, if one does.
	AwaitsWriter bool
}

// Input is a topic whose partitions are dealt out to the tasks in turn.
type Input struct {
	kafka.Topic
	// Whole makes each task read every partition instead.
	Whole bool
	// WinsTies puts its records before those of other inputs with the same time.
	WinsTies bool
	// Shuffle marks the topic through which the tasks forward records. It is the last input, and one of the outputs.
	Shuffle bool
}

// Tasks is how many the job has.
func (t Topology) Tasks() int32 { return cmp.Or(t.Owners, t.Inputs[0].Partitions) }

// Lead is the input that has a partition for each task. The group shares those out.
func (t Topology) Lead() kafka.Topic {
	if t.Owners > 0 {
		return t.Inputs[len(t.Inputs)-1].Topic
	}
	return t.Inputs[0].Topic
}

// topics starts with the lead, and has each once.
func (t Topology) topics() []kafka.Topic {
	topics := []kafka.Topic{t.Lead()}
	add := func(topic kafka.Topic) {
		if !slices.Contains(topics, topic) {
			topics = append(topics, topic)
		}
	}
	for _, input := range t.Inputs {
		add(input.Topic)
	}
	for _, output := range t.Outputs {
		add(output)
	}
	return topics
}

// origins are the inputs that the task merges by time: all but the topic of an ordered shuffle.
func (t Topology) origins() []Input {
	if t.Owners > 0 {
		return t.Inputs[:len(t.Inputs)-1]
	}
	return t.Inputs
}

// shuffle returns nil for a job without one.
func (t Topology) shuffle() *shuffle.Config {
	last := len(t.Inputs) - 1
	if !t.Inputs[last].Shuffle {
		return nil
	}
	config := &shuffle.Config{Topic: t.Inputs[last].Name, Tasks: t.Owners, Heartbeat: t.Heartbeat, Senders: t.Tasks(), Owners: t.Inputs[last].Partitions}
	for i, input := range t.Inputs[:last] {
		if config.Origins = append(config.Origins, input.Name); input.WinsTies {
			config.WinsTies = i
		}
	}
	return config
}

func (t Topology) reads(taskNumber int32, input int, partition int32) bool {
	in := &t.Inputs[input]
	return in.Whole || partition == taskNumber || !in.Shuffle && partition%t.Tasks() == taskNumber
}

// PartitionsPerTask is the most that one task reads.
func (t Topology) PartitionsPerTask() (count int) {
	for i, input := range t.origins() {
		for partition := range input.Partitions {
			if t.reads(0, i, partition) {
				count++
			}
		}
	}
	return count
}

// extents returns every partition of each input.
func (t Topology) extents(ctx context.Context, cluster *kafka.Cluster) ([][]stream.Extent, error) {
	return t.extentsWhere(ctx, cluster, func(int, int32) bool { return true })
}

// extentsOf is extents for the partitions that one task reads.
func (t Topology) extentsOf(ctx context.Context, cluster *kafka.Cluster, taskNumber int32) ([][]stream.Extent, error) {
	return t.extentsWhere(ctx, cluster, func(input int, partition int32) bool { return t.reads(taskNumber, input, partition) })
}

func (t Topology) extentsWhere(ctx context.Context, cluster *kafka.Cluster, wanted func(input int, partition int32) bool) (extents [][]stream.Extent, err error) {
	extents = make([][]stream.Extent, len(t.Inputs))
	for i, input := range t.Inputs {
		if partitions := slices.DeleteFunc(input.PartitionNumbers(), func(p int32) bool { return !wanted(i, p) }); len(partitions) > 0 {
			if extents[i], err = cluster.ExtentsOf(ctx, input.Topic, partitions); err != nil {
				return nil, err
			}
		}
	}
	return extents, nil
}

// sources picks the partitions that one task reads.
func (t Topology) sources(taskNumber int32, extents [][]stream.Extent) []task.Source {
	var first, rest []task.Source
	for i := range extents {
		for _, extent := range extents[i] {
			switch {
			case !t.reads(taskNumber, i, extent.Partition):
			case t.Inputs[i].WinsTies:
				first = append(first, task.Source{Input: i, Extent: extent})
			default:
				rest = append(rest, task.Source{Input: i, Extent: extent})
			}
		}
	}
	return slices.Concat(first, rest)
}
