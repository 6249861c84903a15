package replay

import (
	"context"
	"log/slog"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/state"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/runtime/task"
)

// Progress is told what is being done, and how much of it is. Total is zero if that is not known.
type Progress func(step string, done, total int64)

// Run is one task's work, done again.
type Run[T any] struct {
	Kafka *kafka.Cluster
	// Group is named for access control only.
	Group string
	// Sources are read from their Start to their End.
	Sources []task.Source
	Logic   stream.Logic[T]
	// State must be empty, and holds the logic's state afterwards.
	State      Table
	CacheBytes int
	// Outputs takes what the logic emits, instead of Kafka.
	Outputs func([]stream.Record) error
	// Advanced is told how many more offsets are done.
	Advanced func(offsets int64)
}

// Offsets is how many offsets the sources hold.
func Offsets(sources []task.Source) (total int64) {
	for _, source := range sources {
		total += source.End - source.Start
	}
	return total
}

// Do reads the sources to their ends, merged by time as the live task does.
func (r Run[T]) Do(ctx context.Context) (err error) {
	defer stream.Recover(&err) // for Offer
	t, err := task.Open(ctx, task.Config{
		Journal: journal(r.Outputs), Store: r.State.store, CacheBytes: r.CacheBytes,
		Sources: func(context.Context) ([]task.Source, error) { return r.Sources, nil },
		// Nobody waits for these commits, so only their size decides when they are made.
		CommitInterval: time.Hour,
		Now:            time.Now,
		Log:            slog.New(slog.DiscardHandler),
	}, r.Logic)
	if err != nil {
		return err
	}
	feed := engine.NewFeed(ctx, r.Kafka, r.Group)
	defer feed.Close()
	// unread are the sources that have more to give, each with its number in the feed.
	unread := map[int]int{}
	for i, source := range r.Sources {
		if source.Start < source.End {
			unread[i] = len(unread)
			feed.Add(source.Topic, source.Partition, source.Start)
		}
	}
	next := t.Places()
	for heardAt := time.Now(); len(unread) > 0 || t.Runnable(); {
		if err := feed.Err(); err != nil {
			return err
		}
		offered, awaited := false, stream.Extent{}
		for i, input := range unread {
			if !t.Wants(i) {
				continue
			}
			batch, ok := feed.Take(input)
			if !ok {
				awaited = r.Sources[i].Extent
				continue
			}
			if batch = batch.Before(r.Sources[i].End); batch.CaughtUp {
				delete(unread, i)
			}
			t.Offer(i, batch)
			r.Advanced(batch.Next - next[i].Offset)
			next[i].Offset, offered = batch.Next, true
		}
		switch {
		case offered || t.Runnable():
			if err := t.Advance(ctx); err != nil {
				return err
			}
			heardAt = time.Now()
		case time.Since(heardAt) >= kafka.StallTimeout:
			return r.Kafka.Stalled(ctx, r.Group, awaited)
		default:
			feed.Wait(heardAt.Add(kafka.StallTimeout))
		}
	}
	return t.Flush(ctx)
}

// journal keeps nothing: a replay that fails starts again from nothing.
type journal func([]stream.Record) error

const journalID = "replay"

func (journal) Claim(context.Context) (string, error) { return journalID, nil }

func (journal) Replay(context.Context, state.Stamp, func([]state.Change, int64) error) error {
	return nil
}

func (j journal) Commit(_ context.Context, c *task.Commit) (state.Stamp, error) {
	return state.Stamp{Journal: journalID, Offset: c.Sequence}, j(c.Outputs)
}
