package sink

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/services/sink/internal/jdbc"
)

// This often a connector with topics.regex looks for new topics.
const topicsInterval = 3 * time.Second

// topics returns those that the connector lists, or that match its pattern now.
func (c *connector) topics(ctx context.Context) ([]string, error) {
	if !c.settings.HasPattern() {
		return c.settings.Topics, nil
	}
	if err := c.Kafka.Ping(ctx); err != nil { // a ping fails sooner, and names the cause
		return nil, err
	}
	names, err := c.Kafka.TopicNames(ctx)
	return slices.DeleteFunc(names, func(name string) bool { return !c.settings.Reads(name) }), err
}

func (c *connector) run(ctx context.Context) error {
	return c.withDB(func(db *database.DB) error {
		group, ctx := errgroup.WithContext(ctx)
		s := subscription{connector: c, db: db, group: group, running: map[string]runningCopier{}}
		var ticks <-chan time.Time
		if c.settings.HasPattern() {
			ticks = time.Tick(topicsInterval)
		}
		for ctx.Err() == nil {
			c.unrouted.Set(s.refresh(ctx))
			select {
			case <-ticks:
			case <-ctx.Done():
			}
		}
		return group.Wait()
	})
}

// subscription keeps a copier running for each of a connector's topics.
type subscription struct {
	*connector
	db      *database.DB
	group   *errgroup.Group
	running map[string]runningCopier
}

type runningCopier struct {
	*copier
	stop context.CancelFunc
}

func (s *subscription) refresh(ctx context.Context) error {
	topics, err := s.topics(ctx)
	if err != nil {
		return err
	}
	for topic, r := range s.running {
		if !slices.Contains(topics, topic) {
			r.stop()
			delete(s.running, topic)
		}
	}
	routes, err := s.routesOf(slices.DeleteFunc(slices.Clone(topics), func(topic string) bool { return s.running[topic].copier != nil }))
	for _, r := range routes {
		if len(s.running) == jdbc.MaxTopics {
			err = errors.Join(err, fmt.Errorf("topics.regex matches over %d topics, so %s and others are not read; share them among several connectors", jdbc.MaxTopics, r.source.Topic))
			break
		}
		s.start(ctx, s.newCopier(r, s.db))
	}
	var copiers []*copier
	for _, topic := range slices.Sorted(maps.Keys(s.running)) {
		copiers = append(copiers, s.running[topic].copier)
	}
	s.copiers.Store(&copiers)
	return err
}

func (s *subscription) start(ctx context.Context, c *copier) {
	ctx, stop := context.WithCancel(ctx)
	s.running[c.source.Topic] = runningCopier{c, stop}
	withdraw := func() {}
	if c.spec.IsPreset() {
		withdraw = s.answerFrom(c)
	}
	s.group.Go(func() error {
		defer withdraw()
		return c.run(ctx)
	})
}
