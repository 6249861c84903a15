package engine

import (
	"context"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/runtime/shuffle"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
)

const (
	// The inputs' ends are asked for at most this often, and one answer serves every batch that came before it.
	endsInterval = 50 * time.Millisecond
	endsTimeout  = 2 * time.Second
	// An idle task behind an ordered shuffle asks too, to learn of records that another has yet to send.
	idleEndsInterval = 500 * time.Millisecond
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
	task     expecter

	held    []*stream.Batch
	ends    []int64
	askedAt time.Time
}

// expecter is a task of any type.
type expecter interface {
	Places() []task.Place
	Expect(source int, end int64)
	ExpectOrigins(ends shuffle.Offsets)
}

func newIntake(ctx context.Context, config *Config, topology Topology, t expecter) *intake {
	places := t.Places()
	in := &intake{
		Feed: NewFeed(ctx, config.Kafka, config.Group), topology: topology, places: places, task: t,
		held: make([]*stream.Batch, len(places)), ends: make([]int64, len(places)),
	}
	for _, place := range places {
		in.Add(place.Topic, place.Partition, place.Offset)
	}
	return in
}

// take returns a source's next batch if the task may have it.
func (in *intake) take(source int) (stream.Batch, bool) {
	if in.topology.Unordered || in.topology.Inputs[in.places[source].Input].Shuffle {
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
	origins := in.topology.origins()
	ends := make(shuffle.Offsets, len(origins))
	for i, input := range origins {
		some, err := in.kafka.Ends(ctx, input.Name, in.partitionsToAsk(i)...)
		if err != nil {
			return
		}
		ends[i] = make([]int64, input.Partitions)
		for partition, end := range some {
			ends[i][partition] = end
		}
	}
	for source, place := range in.places {
		if place.Input < len(origins) {
			in.ends[source] = ends[place.Input][place.Partition]
			in.task.Expect(source, in.ends[source])
		}
	}
	if in.topology.Owners > 0 {
		in.task.ExpectOrigins(ends)
	}
}

func (in *intake) partitionsToAsk(input int) (partitions []int32) {
	if in.topology.Owners > 0 {
		return in.topology.Inputs[input].PartitionNumbers()
	}
	for _, place := range in.places {
		if place.Input == input {
			partitions = append(partitions, place.Partition)
		}
	}
	return partitions
}

// wait returns when take may have a batch, at the deadline, or when the feed has stopped.
func (in *intake) wait(deadline time.Time) {
	if in.topology.Owners > 0 && time.Since(in.askedAt) >= idleEndsInterval {
		in.askForEnds()
		return
	}
	mayAskAt := in.askedAt.Add(endsInterval)
	if mayAskAt.Before(deadline) && slices.ContainsFunc(in.held, func(batch *stream.Batch) bool { return batch != nil }) {
		deadline = mayAskAt
	}
	in.Wait(deadline)
}
