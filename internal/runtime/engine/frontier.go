package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
)

const (
	// A longer chain of jobs is taken for a cycle.
	maxChainLength = 16
	// Another job's checkpoints are read at most this often, and status tells of that job once it is so far behind.
	upstreamInterval, upstreamWarningLag = time.Second, time.Minute
	sampleTimeout                        = 10 * time.Second
)

// sample says where a job's first input stands, for a task that has read its partition up to the end given here.
type sample struct {
	stream.Frontier
	ends map[int32]int64
	// writer is the job whose output the input is, or "".
	writer string
	// err is why there is no later sample.
	err error
}

// sampler serves all of an instance's tasks.
type sampler struct {
	config   *Config
	topology Topology
	input    *origin
	latest   atomic.Pointer[sample]
}

// newSampler returns nil for a job without a heartbeat. The first sample is there before any record is stepped.
func newSampler(ctx context.Context, config *Config, topology Topology) (*sampler, error) {
	if topology.Heartbeat == 0 {
		return nil, nil //nolint:nilnil // most jobs have none
	}
	s := &sampler{config: config, topology: topology, input: newOrigin(config, topology.Inputs[0].Name, 0)}
	return s, s.take(ctx)
}

// take asks for the ends last, so that they cover every record that came before the frontier.
func (s *sampler) take(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, sampleTimeout)
	defer cancel()
	next, input := &sample{Frontier: wallClock()}, s.topology.Inputs[0]
	if s.topology.AwaitsWriter {
		if next.Frontier, err = s.input.frontier(ctx); err != nil {
			return fmt.Errorf("finding how far the job that writes %s has got: %w", input.Name, err)
		}
		next.writer = s.input.writer
	}
	if next.ends, err = s.config.Kafka.Ends(ctx, input.Name, input.PartitionNumbers()...); err != nil {
		return err
	}
	s.latest.Store(next)
	return nil
}

func (s *sampler) run(ctx context.Context) error {
	for {
		last, pause := *s.latest.Load(), s.topology.Heartbeat
		if last.writer != "" {
			pause = max(pause, upstreamInterval)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
		if last.err = s.take(ctx); last.err != nil {
			s.latest.Store(&last)
		}
	}
}

// warn tells why windows stay open. The sampler may be nil.
func (s *sampler) warn(report *jobstatus.Report) {
	if s == nil || !s.topology.AwaitsWriter {
		return
	}
	switch last := s.latest.Load(); {
	case last.err != nil:
		report.Warn(fmt.Sprintf("no window of job %s closes for now: %v", s.config.Group, last.err))
	case last.writer != "" && time.Since(time.UnixMilli(max(last.ArrivalMs, s.input.since.UnixMilli()))) > upstreamWarningLag:
		report.Warn(fmt.Sprintf("the windows of job %s wait for job %s, which writes %s and is behind or stopped; "+
			"start it or, if it is gone for good, delete the topic %s", s.config.Group, last.writer, s.input.topic, kafka.OwnerTopic(s.input.topic)))
	}
}

func wallClock() stream.Frontier {
	return stream.Frontier{ArrivalMs: time.Now().UnixMilli(), CompleteMs: stream.AfterAll}
}

// origin follows a topic that may be the output of a job, by that job's checkpoints.
type origin struct {
	config    *Config
	topic     string
	depth     int
	since     time.Time
	ownership *kafka.Ownership

	writer string
	// inputs are the writer's. It has processed them up to reached, and up to awaited once it has passed awaitedEnds.
	inputs           map[string]*origin
	reached, awaited stream.Frontier
	awaitedEnds      []stream.Extent
}

func newOrigin(config *Config, topic string, depth int) *origin {
	return &origin{
		config: config, topic: topic, depth: depth, since: time.Now(), ownership: config.Kafka.Ownership(config.Group, topic),
		inputs: map[string]*origin{}, reached: stream.UnknownFrontier(),
	}
}

func (o *origin) frontier(ctx context.Context) (stream.Frontier, error) {
	present := wallClock()
	owner, err := o.ownership.Owner(ctx)
	if o.writer = owner.Job; err != nil || o.writer == "" {
		return present, err
	} else if o.depth == maxChainLength {
		return present, fmt.Errorf("over %d jobs lead to it, or they form a cycle", maxChainLength)
	}
	for input := range maps.Values(o.inputs) {
		at, err := input.frontier(ctx)
		if err != nil {
			return present, err
		}
		present = present.Min(at)
	}
	writer := *o.config
	writer.Group, writer.Store = o.writer, ""
	checkpoints, err := committedCheckpoints(ctx, writer.Journals.Inspect(&writer).Sample)
	if err != nil || len(checkpoints) == 0 || o.learnInputs(checkpoints) {
		return stream.UnknownFrontier(), err
	}
	waiting, err := UnprocessedBy(ctx, &writer, checkpoints)
	if err != nil {
		return present, err
	}
	if len(checkpoints) >= int(checkpoints[0].Tasks) {
		o.advance(present, waiting)
	}
	return held(o.reached, checkpoints), nil
}

// learnInputs reports whether any is new.
func (o *origin) learnInputs(checkpoints []task.Checkpoint) (anyNew bool) {
	for _, place := range checkpoints[0].Places {
		if o.inputs[place.Topic] == nil {
			o.inputs[place.Topic], anyNew = newOrigin(o.config, place.Topic, o.depth+1), true
		}
	}
	return anyNew
}

// advance takes what the writer has yet to process. A busy one is never caught up, but it passes earlier ends.
func (o *origin) advance(present stream.Frontier, waiting []stream.Extent) {
	hasPassed := func(ends []stream.Extent) bool {
		return slices.EqualFunc(ends, waiting, func(was, is stream.Extent) bool { return is.Start >= min(was.End, is.End) })
	}
	switch {
	case hasPassed(waiting):
		o.reached = present
	case hasPassed(o.awaitedEnds):
		o.reached = o.awaited
	case len(o.awaitedEnds) == len(waiting):
		return
	}
	o.awaited, o.awaitedEnds = present, waiting
}

// held returns the frontier of a job's output, given that of its inputs.
func held(inputs stream.Frontier, checkpoints []task.Checkpoint) stream.Frontier {
	processedMs := min(inputs.ArrivalMs, inputs.CompleteMs)
	output := stream.Frontier{ArrivalMs: inputs.ArrivalMs, CompleteMs: processedMs}
	for _, checkpoint := range checkpoints {
		if hold := checkpoint.Hold; hold != nil {
			output.CompleteMs = min(output.CompleteMs, hold.FromMs, processedMs-hold.DelayMs)
		}
	}
	return output
}
