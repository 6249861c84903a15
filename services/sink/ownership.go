package sink

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// ErrForeignTable is wrapped by the errors that keep a topic's summaries from a table that holds those of another job or state.
var ErrForeignTable = errors.New("to go on all the same, start the sink once with --take-over: " +
	"the stored rows then stay, and each is replaced when the new count for its window reaches the stored one")

const otherWays = "Start on the data folder or cluster that filled it, or name another table or database " +
	"(--table with --view, or --db; a connector's table.name.format and connection.url)"

// summaryTopic is the topic that feeds a table of summaries, as it is now.
type summaryTopic struct {
	name  string
	owner kafka.Owner
	// extents are empty if the topic does not exist.
	extents []stream.Extent
}

// readTopic must follow the reading of the table's offsets, which may otherwise have passed the extents.
func (a admission) readTopic(ctx context.Context, topic kafka.Topic) (s summaryTopic, err error) {
	s.name = topic.Name
	if topic.Partitions > 0 {
		if s.extents, err = a.kafka.Extents(ctx, topic); err != nil {
			return s, err
		}
	}
	s.owner, err = a.ownership.Owner(ctx) // last, so that it accounts for all of the extents
	return s, err
}

func (s summaryTopic) isClaimed() bool { return s.owner != kafka.Owner{} }

func (s summaryTopic) hasRecords() bool {
	return slices.ContainsFunc(s.extents, func(e stream.Extent) bool { return e.End > 0 })
}

func (s summaryTopic) isSourceOf(o table.Offset) bool {
	return len(s.extents) > 0 && o.Topic == s.name && o.TopicID == s.extents[0].TopicID
}

func (s summaryTopic) endsBefore(o table.Offset) bool {
	return s.isSourceOf(o) && (int(o.Partition) >= len(s.extents) || o.Offset > s.extents[o.Partition].End)
}

// conflict says why the topic may not feed a table. The error is fatal unless a claim that is still to come could settle it.
func (s summaryTopic) conflict(t *table.Table, state table.State) error {
	if state.Found != table.Filled {
		return nil
	}
	name, recorded := fmt.Sprintf("table %s of %s", t.Name(), t.DB().Name), state.Record.Owner
	holds := ""
	switch {
	case recorded != kafka.Owner{} && recorded != s.owner:
		holds = fmt.Sprintf("%s holds the summaries of %s", name, recorded)
	// A table without an owner relies on the topic that filled it. A program that claims nothing may replace that topic.
	case recorded == kafka.Owner{} && len(state.Offsets) > 0 && !slices.ContainsFunc(state.Offsets, s.isSourceOf) && (s.isClaimed() || !s.hasRecords()):
		holds = fmt.Sprintf("%s was filled from another topic (%s, with the id %s)", name, state.Offsets[0].Topic, state.Offsets[0].TopicID)
	case s.isClaimed() && slices.ContainsFunc(state.Offsets, s.endsBefore):
		return stream.Fatalf("%s has summaries from beyond the end of %s, so the state is older than the table, as after a restore from a backup, "+
			"and would mask or overwrite rows. %s, or restore the database from the same backup; %w", name, s.name, otherWays, ErrForeignTable)
	default:
		return nil
	}
	if !s.isClaimed() {
		return fmt.Errorf("%s, and no job has claimed %s yet, so the sink waits for one. Start perekap; %w", holds, s.name, ErrForeignTable)
	}
	return stream.Fatalf("%s, and the summaries of %s on %s would mask or overwrite its rows. %s; %w", holds, s.owner, s.name, otherWays, ErrForeignTable)
}

// admission brings a table's record up to date before rows are written: who owns the table, and whether it has lost its rows.
type admission struct {
	kafka *kafka.Cluster
	spec  table.Spec
	// ownership is nil unless the table holds summaries. Any connectors may share another table.
	ownership *kafka.Ownership
	takeOvers *takeOvers
	log       *slog.Logger
}

func (s *service) newAdmission(r route, log *slog.Logger) admission {
	a := admission{kafka: s.Kafka, spec: r.spec, takeOvers: &s.takeOvers, log: log}
	if r.spec.Owned {
		a.ownership = s.Kafka.Ownership(r.groupName(), r.source.Topic)
	}
	return a
}

// admit returns the owner under which the topic's records may be written.
func (a admission) admit(ctx context.Context, t *table.Table, topic kafka.Topic) (owner kafka.Owner, err error) {
	const attempts = 5 // the writers of all partitions come at once, and one is first
	for range attempts {
		owner, err = a.attempt(ctx, t, topic)
		if !errors.Is(err, table.ErrChanged) {
			break
		}
	}
	return owner, err
}

func (a admission) attempt(ctx context.Context, t *table.Table, topic kafka.Topic) (kafka.Owner, error) {
	state, err := t.State(ctx)
	if err != nil {
		return kafka.Owner{}, err
	}
	next, tookOver := state.Record, false
	var forget []table.Offset
	if a.ownership != nil {
		source, err := a.readTopic(ctx, topic)
		if err != nil {
			return kafka.Owner{}, err
		}
		if conflict := source.conflict(t, state); conflict != nil {
			// An empty topic without an owner is about to get one, and --take-over is meant for that.
			tookOver = (source.isClaimed() || source.hasRecords()) && a.takeOvers.allows(t)
			if !tookOver {
				return kafka.Owner{}, conflict
			}
			forget = slices.DeleteFunc(slices.Clone(state.Offsets), func(o table.Offset) bool { return source.isSourceOf(o) && !source.endsBefore(o) })
		}
		next.Owner = source.owner
	}
	next.Contents = state.Found
	if state.Found < state.Record.Contents {
		loss, refills := a.describeLoss(t, state, topic.Name)
		next.LastLoss = jobstatus.Dated(time.Now(), loss)
		if refills {
			forget = state.Offsets
		}
	}
	if next == state.Record && !tookOver {
		return next.Owner, nil
	}
	if err := t.SetRecord(ctx, state, next, forget); err != nil {
		return kafka.Owner{}, err
	}
	if next.LastLoss != state.Record.LastLoss {
		a.log.Warn(next.LastLoss)
	}
	if tookOver {
		a.takeOvers.use(t)
		a.log.Warn("took the table over; start without --take-over from now on", "table", t.Name(), "job", next.Owner.Job, "state", next.Owner.State)
	}
	return next.Owner, nil
}

// describeLoss does not refill a table that only takes inserts and still exists. Emptying such a table is how its readers mark rows as done.
func (a admission) describeLoss(t *table.Table, state table.State, topic string) (loss string, refills bool) {
	if a.spec.InsertOnly && state.Found != table.Missing {
		return fmt.Sprintf("table %s has lost all its rows, and insert.mode=insert does not write them again. If that was not meant, "+
			"empty it and run `%s` on the database, which fills it from what %s still holds", t.Name(), t.RefillStatement(), topic), false
	}
	return fmt.Sprintf("table %s was dropped or truncated, and is filled again from what %s still holds; older rows need a backup", t.Name(), topic), true
}

// takeOvers lets --take-over serve once for each table, so that two sinks cannot keep taking one from each other.
type takeOvers struct {
	given bool
	used  sync.Map
}

func (o *takeOvers) allows(t *table.Table) bool {
	_, used := o.used.Load(t.DB().Name + t.Name())
	return o.given && !used
}

func (o *takeOvers) use(t *table.Table) { o.used.Store(t.DB().Name+t.Name(), true) }
