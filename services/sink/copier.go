package sink

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rekap/rekap/internal/connect"
	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/engine"
	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server/setaside"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// route says how one topic gets into one table.
type route struct {
	source table.Source
	spec   table.Spec
	row    func(*stream.Record) (table.Row, error)
	// create is set if a missing topic is to be created. Another's topic is waited for, as only its writer knows what it needs.
	create        *kafka.TopicSpec
	setAsideTopic *setaside.Topic
	// strict stops a partition at a record that cannot become a row, instead of setting it aside.
	strict bool
}

// groupName is the one that Kafka Connect gives a connector.
func (r *route) groupName() string { return stream.SinkGroupPrefix + r.source.Connector }

// copier follows a route, with a writer for each partition that this instance owns.
type copier struct {
	isolation jobstatus.Isolation
	route
	kafka          *kafka.Cluster
	db             *database.DB
	log            *slog.Logger
	group          *engine.Group
	admission      admission
	sessionTimeout time.Duration
	// rivalSince is when a sink that writes another table was first seen in the group.
	rivalSince time.Time
	// failedBatches has an entry for each partition whose writer has ended before it got past a failed batch.
	failedBatches sync.Map
	// table is set once it is prepared.
	table atomic.Pointer[table.Table]
}

func (s *service) newCopier(r route, db *database.DB) *copier {
	log := s.Log.With("connector", r.source.Connector)
	return &copier{
		route: r, kafka: s.Kafka, db: db, log: log, group: engine.NewGroup(s.Kafka, r.groupName(), log),
		admission: s.newAdmission(r, log), sessionTimeout: s.SessionTimeout,
	}
}

func (c *copier) run(ctx context.Context) error {
	return c.group.Run(ctx, func(ctx context.Context) (engine.Plan, error) {
		plan, err := c.prepare(ctx)
		return plan, c.explain(ctx, err)
	})
}

// explain adds what the sink knows about a failure of its database.
func (c *copier) explain(ctx context.Context, err error) error {
	if errors.Is(err, database.ErrDamaged) {
		return fmt.Errorf("%w. Without a backup, start on a new database, which is filled from what %s still holds", err, c.source.Topic)
	}
	return c.db.NameLockHolder(ctx, err, c.spec.Identifier(), "rekap_offsets", "rekap_tables")
}

// prepare starts with the table, so that history can be read while Kafka is down.
func (c *copier) prepare(ctx context.Context) (engine.Plan, error) {
	t, err := c.ensureTable(ctx)
	if err != nil {
		return engine.Plan{}, err
	}
	// Summaries can be read again without harm, which fills any gaps.
	inherits := t.Exists() && !c.spec.IsPreset()
	var topic kafka.Topic
	if c.create != nil {
		topic, err = c.kafka.EnsureTopic(ctx, *c.create)
	} else if err = c.kafka.Ping(ctx); err == nil {
		topic, err = c.findTopic(ctx)
	}
	if err != nil {
		return engine.Plan{}, err
	}
	// A sink that is refused must not have joined the group, where it would take partitions from one that runs.
	if err := c.refuseRivals(ctx, t, topic); err != nil {
		return engine.Plan{}, err
	}
	if _, err := c.admission.admit(ctx, t, topic); err != nil {
		return engine.Plan{}, err
	}
	return engine.Plan{
		Topics:   []kafka.Topic{topic},
		Watchers: []func(context.Context) error{func(ctx context.Context) error { return c.watchRivals(ctx, t, topic) }},
		Work: func(ctx context.Context, lease engine.Lease) error {
			return c.explain(ctx, c.write(ctx, topic, lease, inherits))
		},
	}, nil
}

// findTopic gives a job that starts beside the sink a moment to create its output.
func (c *copier) findTopic(ctx context.Context) (kafka.Topic, error) {
	if c.spec.NullsInKey {
		return c.kafka.AwaitTopic(ctx, c.source.Topic)
	}
	return c.kafka.Describe(ctx, c.source.Topic)
}

func (c *copier) ensureTable(ctx context.Context) (*table.Table, error) {
	created, err := c.db.CreateIfMissing(ctx)
	if err != nil {
		return nil, err
	}
	if created {
		c.log.Info("created the database", "database", c.db.Name)
	}
	t, err := table.Ensure(ctx, c.db, c.spec)
	if err == nil {
		c.table.Store(t)
	}
	return t, err
}

func (c *copier) readyTable(ctx context.Context) (*table.Table, error) {
	if t := c.table.Load(); t != nil {
		return t, nil
	}
	return nil, fmt.Errorf("not started yet: %w", c.group.Check(ctx))
}

// check gives a connector's state. As in Kafka Connect, one whose topic does not exist yet is running.
func (c *copier) check(ctx context.Context) error {
	switch err := c.group.Check(ctx); {
	case kafka.IsMissingTopic(err):
		return nil
	case errors.Is(err, engine.ErrStarting):
		return fmt.Errorf("%w: %w", connect.ErrStarting, err)
	default:
		return err
	}
}
