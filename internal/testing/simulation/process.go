package simulation

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"slices"
	"time"

	"github.com/rekap/rekap/internal/runtime/shuffle"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
)

var (
	errCrashed  = errors.New("crashed")
	errNoAnswer = errors.New("no answer")
)

// runner is a task.Task of any type.
type runner interface {
	Places() []task.Place
	Wants(source int) bool
	Offer(source int, batch stream.Batch)
	ExpectOrigins(ends shuffle.Offsets)
	AwaitFrontier(ends map[int32]int64, at stream.Frontier)
	Advance(context.Context) error
	Flush(context.Context) error
}

func opener[T any](newLogic func(int32) stream.Logic[T]) func(task.Config) (runner, error) {
	return func(config task.Config) (runner, error) {
		return task.Open(context.Background(), config, newLogic(config.Partition))
	}
}

// process is one life of a task: from its claim to its first error.
type process struct {
	world     *world
	partition *partition
	// generation is the assignment under which it believes itself the owner.
	generation int
	// revoked asks it to commit and hand over.
	revoked bool
	// pausedFor counts the turns that it will miss.
	pausedFor int

	resume  func() (struct{}, bool)
	crash   func()
	suspend func(struct{}) bool
}

func (p *process) isZombie() bool { return p.generation != p.partition.generation }

func (w *world) clock() time.Time { return w.now }

func (w *world) start(partition *partition, generation int) {
	p := &process{world: w, partition: partition, generation: generation}
	p.resume, p.crash = iter.Pull(func(suspend func(struct{}) bool) {
		p.suspend = suspend
		err := p.run()
		expected := []error{nil, errCrashed, errNoAnswer, errFenced, state.ErrStampMismatch, task.ErrGap}
		if !slices.ContainsFunc(expected, func(e error) bool { return errors.Is(err, e) }) {
			w.violate("a task of partition %d failed for good: %w", partition.number, err)
		}
	})
	w.processes = append(w.processes, p)
}

// schedule lets one process take a few steps, and replaces it if it ends.
func (w *world) schedule() {
	p := pick(w.random, w.processes)
	if p.pausedFor > 0 {
		p.pausedFor--
		return
	}
	alive := true
	for range pick(w.random, []int{1, 1, 1, 2, 8}) {
		_, alive = p.resume()
		if !alive {
			break
		}
	}
	if alive {
		return
	}
	w.processes = slices.DeleteFunc(w.processes, func(other *process) bool { return other == p })
	switch {
	case !p.isZombie() && p.revoked:
		p.partition.generation++
		w.start(p.partition, p.partition.generation)
	case !p.isZombie(), w.random.IntN(2) == 0: // a zombie may try again before it is notified of the rebalance
		w.start(p.partition, p.generation)
	}
}

// yield lets the rest of the world move.
func (p *process) yield() error {
	if !p.suspend(struct{}{}) {
		return errCrashed
	}
	return nil
}

// call is a request to a server. The request may be lost, and so may its answer.
func (p *process) call(request func() error) error {
	if err := p.yield(); err != nil {
		return err
	}
	if p.world.strikes(LostRequest) {
		return errNoAnswer
	}
	if err := request(); err != nil {
		return err
	}
	if p.world.strikes(LostAnswer) {
		return errNoAnswer
	}
	return p.yield()
}

func (p *process) run() error {
	w, ctx := p.world, context.Background()
	t, err := w.open(task.Config{
		Partition: p.partition.number, Journal: &journal{process: p}, Store: &connection{process: p}, Sources: p.sources, Shuffle: w.shuffle,
		CommitInterval: pick(w.random, []time.Duration{0, 100 * time.Millisecond, time.Second}),
		// Small commits let crashes cut records short.
		CommitRecords: pick(w.random, []int{0, 0, 5, 30}),
		CacheBytes:    pick(w.random, []int{0, 2 << 10, 16 << 10, 64 << 20}),
		Now:           w.clock, Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	places, batchSize := t.Places(), 1<<w.random.IntN(8)
	for !p.revoked {
		if w.shuffle.Ordered() {
			t.ExpectOrigins(w.originEnds())
		}
		if w.shuffle.HasFrontiers() && w.random.IntN(4) == 0 {
			ends := map[int32]int64{}
			for partition, end := range w.originEnds()[0] {
				ends[int32(partition)] = end
			}
			t.AwaitFrontier(ends, stream.Frontier{ArrivalMs: w.now.UnixMilli(), CompleteMs: stream.AfterAll})
		}
		for source, at := range places {
			if t.Wants(source) {
				batch := w.log(at.Topic, at.Partition).read(at.Offset, 1+w.random.IntN(batchSize))
				t.Offer(source, batch)
				places[source].Offset = batch.Next
			}
		}
		if err := t.Advance(ctx); err != nil {
			return err
		}
		if err := p.yield(); err != nil {
			return err
		}
	}
	return t.Flush(ctx)
}

func (w *world) originEnds() shuffle.Offsets {
	ends := make(shuffle.Offsets, w.shuffle.Input())
	for i := range ends {
		for number := range w.inputs[i].Partitions {
			ends[i] = append(ends[i], w.log(w.inputs[i].Topic, number).end)
		}
	}
	return ends
}

func (p *process) sources(context.Context) (sources []task.Source, _ error) {
	for i, input := range p.world.inputs {
		for number := range input.Partitions {
			if number%int32(len(p.world.partitions)) == p.partition.number {
				sources = append(sources, task.Source{Input: i, Extent: p.world.log(input.Topic, number).extent()})
			}
		}
	}
	return sources, p.yield()
}
