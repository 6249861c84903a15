package engine

import (
	"context"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
)

const (
	// The inputs' ends are asked for at most this often, and one answer serves every batch that came before it.
	endsInterval = 50 * time.Millisecond
	endsTimeout  = 2 * time.Second
)

// intake hands a feed's batches to a task.
//
// A reader that has caught up learns of new records only with its next fetch, and of those behind an open
// transaction only when that fetch times out. So where results depend on the order of the merge, a batch
// is held until the brokers have said where every source ends, and the task waits for those that have grown.
type intake struct {
	*Feed
	topology Topology
	places   []task.Place
	// expect is the task's Expect.
	expect func(source int, end int64)

	held    []*stream.Batch
	ends    []int64
	askedAt time.Time
}

func newIntake(ctx context.Context, config *Config, topology Topology, places []task.Place, expect func(int, int64)) *intake {
	in := &intake{
		Feed: NewFeed(ctx, config.Kafka, config.Group), topology: topology, places: places, expect: expect,
		held: make([]*stream.Batch, len(places)), ends: make([]int64, len(places)),
	}
	for _, place := range places {
		in.Add(place.Topic, place.Partition, place.Offset)
	}
	return in
}

// take returns a source's next batch if the task may have it.
func (in *intake) take(source int) (stream.Batch, bool) {
	if in.topology.Unordered {
		return in.Take(source)
	}
	if in.held[source] == nil {
		batch, ok := in.Take(source)
		if !ok {
			return stream.Batch{}, false
		}
		in.held[source] = &batch
	}
	batch := *in.held[source]
	if !in.covers(source, batch) && time.Since(in.askedAt) >= endsInterval {
		in.askForEnds()
	}
	if !in.covers(source, batch) {
		return stream.Batch{}, false
	}
	in.held[source] = nil
	return batch, true
}

// covers reports whether a batch's records were there when the ends were last asked for.
func (in *intake) covers(source int, batch stream.Batch) bool {
	return len(batch.Records) == 0 || batch.Records[len(batch.Records)-1].Offset < in.ends[source]
}

// askForEnds changes nothing unless every leader answers. Until then the task waits, as for a source that cannot be read.
func (in *intake) askForEnds() {
	defer func() { in.askedAt = time.Now() }()
	ctx, cancel := context.WithTimeout(in.ctx, endsTimeout)
	defer cancel()
	ends := make([]map[int32]int64, len(in.topology.Inputs))
	for i, input := range in.topology.Inputs {
		var err error
		if ends[i], err = in.kafka.Ends(ctx, input.Name, in.partitionsOf(i)...); err != nil {
			return
		}
	}
	for source, place := range in.places {
		in.ends[source] = ends[place.Input][place.Partition]
		in.expect(source, in.ends[source])
	}
}

func (in *intake) partitionsOf(input int) (partitions []int32) {
	for _, place := range in.places {
		if place.Input == input {
			partitions = append(partitions, place.Partition)
		}
	}
	return partitions
}

// wait returns when take may have a batch, at the deadline, or when the feed has stopped.
func (in *intake) wait(deadline time.Time) {
	mayAskAt := in.askedAt.Add(endsInterval)
	if mayAskAt.Before(deadline) && slices.ContainsFunc(in.held, func(batch *stream.Batch) bool { return batch != nil }) {
		deadline = mayAskAt
	}
	in.Wait(deadline)
}
