package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/rekap/rekap/internal/connect"
	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server/setaside"
	"github.com/rekap/rekap/services/sink/internal/history"
	"github.com/rekap/rekap/services/sink/internal/jdbc"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// TakeFile lets the first of the files that writes the summaries configure the history. A DB
// or Table that is already set overrides the file's. If it opens the DB, the caller closes it.
func (config *Config) TakeFile(files []connect.Connector) error {
	for _, c := range files {
		settings, err := jdbc.Read(c)
		if !slices.Contains(jdbc.Classes, c.Class()) || err != nil || !config.isHistory(settings, config.Summaries.Name) {
			continue // an error is reported when the file is given to its plugin
		}
		var location database.Location
		if config.DB != nil {
			location = config.DB.Location
			config.Log.Info("--db takes the place of connection.url", "connector", c.Name, "database", location.Name)
		} else if settings.Database != nil {
			location = *settings.Database
			if config.DB, err = location.Open(); err != nil {
				return err
			}
		}
		spec, err := settings.Spec(config.Summaries.Name, location)
		if config.Table == "" {
			config.schema, config.Table = spec.Schema, spec.Name
		}
		config.Name, config.fromFile, config.tableMustExist, config.deadLetterTopic = c.Name, true, spec.MustExist, settings.DeadLetterTopic
		return err
	}
	return nil
}

// isHistory reports whether a connector writes a topic as the summaries' preset does.
func (config *Config) isHistory(settings *jdbc.Settings, topic string) bool {
	return topic == config.Summaries.Name && slices.Contains(settings.Topics, topic) && history.IsKey(settings.UpsertsByValue())
}

func (s *service) newRoute(connector, topic string, spec table.Spec, row func(*stream.Record) (table.Row, error), deadLetterTopic string) route {
	r := route{source: table.Source{Connector: connector, Topic: topic}, spec: spec, row: row}
	r.setAsideTopic = setaside.New(s.Kafka, setaside.Job{Group: r.groupName(), Alias: connector, Retention: s.SetAsideRetention, DeadLetterTopic: deadLetterTopic})
	if topic == s.Summaries.Name {
		r.create = &s.Summaries
	}
	return r
}

// connector is the task of one JDBC sink connector.
type connector struct {
	*service
	location database.Location
	// sharesDB means that it uses the sink's own connections, and so its credentials.
	sharesDB bool
	routes   []route
	// isOwn means that one of its routes is the sink's own, which already runs.
	isOwn   bool
	copiers atomic.Pointer[[]*copier]
}

func (s *service) prepare(c connect.Connector) (connect.Task, error) {
	settings, err := jdbc.Read(c)
	if err != nil {
		return connect.Task{}, err
	}
	task := &connector{service: s}
	configuredOwn := s.fromFile && s.own != nil && !c.Remote && c.Name == s.Name
	if err := task.locate(settings, c.Remote, configuredOwn); err != nil {
		return connect.Task{}, fmt.Errorf("connection.url: %w", err)
	}
	for _, topic := range settings.Topics {
		if configuredOwn && topic == s.Summaries.Name {
			task.isOwn = true
		} else if err := task.addRoute(c.Name, settings, topic); err != nil {
			return connect.Task{}, err
		}
	}
	var setAside []*setaside.Topic
	for _, r := range task.routes {
		setAside = append(setAside, r.setAsideTopic)
	}
	return connect.Task{Run: task.run, Check: task.check, Warnings: task.warnings, SetAside: setAside}, nil
}

func (c *connector) locate(settings *jdbc.Settings, remote, configuredOwn bool) error {
	named := settings.Database
	switch {
	case c.DB != nil && (configuredOwn || named == nil || named.SameAs(c.DB.Location) && !named.NamesUser()):
		c.location, c.sharesDB = c.DB.Location, true
	case named == nil:
		return errors.New("it is missing, and the sink has no --db to use instead")
	case remote && !named.IsPostgres():
		return errors.New("over REST it cannot name a SQLite file; leave it out to use the sink's own database, or use a --connector file")
	default:
		c.location = *named
	}
	return nil
}

func (c *connector) addRoute(name string, settings *jdbc.Settings, topic string) error {
	spec, err := settings.Spec(topic, c.location)
	if err != nil {
		return err
	}
	isHistory, besideOwn := c.isHistory(settings, topic), c.DB != nil && c.location.SameAs(c.DB.Location)
	isJobsTable := func(j *jobCopier) bool {
		return cmp.Or(spec.Schema, "public") == "public" && strings.EqualFold(spec.Name, j.Job.Name)
	}
	if besideOwn && slices.ContainsFunc(c.jobs, isJobsTable) {
		return fmt.Errorf("table.name.format: %s is the table of a summary, which the sink fills without a connector; choose another table", spec.Name)
	}
	if besideOwn && c.own != nil && c.isOwnTable(spec) {
		if !isHistory || !strings.EqualFold(spec.Name, c.Table) {
			return fmt.Errorf("table.name.format: %s is the history of the summaries; choose another table", spec.Name)
		}
		c.isOwn = true
		return nil
	}
	row := settings.Row
	spec.Owned = history.IsFlattenedKey(settings.UpsertsByValue())
	if isHistory {
		preset := history.Spec(spec.Name, c.View)
		preset.Schema, preset.MustExist = spec.Schema, spec.MustExist
		if besideOwn {
			preset.View = ""
		}
		spec, row = preset, history.Row
	}
	source := table.Source{Connector: name, Topic: topic}
	if slices.ContainsFunc(c.ownCopiers(), func(own *copier) bool { return own.source == source }) {
		name += "-copy" // in one group, the two would share the partitions, and each miss the other's
	}
	c.routes = append(c.routes, c.newRoute(name, topic, spec, row, settings.DeadLetterTopic))
	return nil
}

func (c *connector) isOwnTable(spec table.Spec) bool {
	return cmp.Or(spec.Schema, "public") == cmp.Or(c.schema, "public") &&
		(strings.EqualFold(spec.Name, c.Table) || strings.EqualFold(spec.Name, c.View))
}

func (c *connector) run(ctx context.Context) (err error) {
	db := c.DB
	if !c.sharesDB {
		if db, err = c.location.Open(); err != nil {
			return err
		}
		defer db.Close()
	}
	var copiers []*copier
	for _, r := range c.routes {
		copier := c.newCopier(r, db)
		copiers = append(copiers, copier)
		if r.spec.IsPreset() {
			defer c.answerFrom(copier)()
		}
	}
	c.copiers.Store(&copiers)
	return runAll(ctx, copiers)
}

func (c *connector) check(ctx context.Context) error {
	copiers := c.copiers.Load()
	if copiers == nil {
		return connect.ErrStarting
	}
	for _, copier := range *copiers {
		if err := copier.check(ctx); err != nil {
			return err
		}
	}
	if c.isOwn {
		return c.own.check(ctx)
	}
	return nil
}

func (c *connector) warnings(ctx context.Context) (warnings []string) {
	if c.check(ctx) != nil { // the state says why
		return nil
	}
	answering, _ := c.history()
	for _, copier := range *c.copiers.Load() {
		if copier != answering { // the service reports on that one
			report := copier.report(ctx)
			warnings = append(warnings, report.Messages()...)
		}
	}
	return warnings
}
