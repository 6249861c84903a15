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
	"github.com/rekap/rekap/internal/runtime/jobstatus"
	"github.com/rekap/rekap/internal/runtime/retry"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/server/setaside"
	"github.com/rekap/rekap/internal/settings"
	"github.com/rekap/rekap/services/sink/internal/history"
	"github.com/rekap/rekap/services/sink/internal/jdbc"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// TakeFile lets the first of the files that writes the summaries configure the history. A DB
// or Table that is already set overrides the file's. If it opens the DB, the caller closes it.
func (config *Config) TakeFile(files []connect.Connector) error {
	for _, c := range files {
		read, err := jdbc.Read(c, config.Kafka.Registry())
		if !slices.Contains(jdbc.Classes, c.Class()) || err != nil || !config.isHistory(read, config.Summaries.Name) {
			continue // an error is reported when the file is given to its plugin
		}
		var location database.Location
		if config.DB != nil {
			location = config.DB.Location
			config.Log.Info("--db takes the place of connection.url", "connector", c.Name, "database", location.Name)
		} else if read.Database != nil {
			location = *read.Database
			if config.DB, err = location.Open(); err != nil {
				return err
			}
		}
		spec, err := read.Spec(config.Summaries.Name, location)
		if config.Table == "" {
			config.schema, config.Table = spec.Schema, spec.Name
		}
		config.Name, config.fromFile, config.tableMustExist, config.deadLetterTopic = c.Name, true, spec.MustExist, read.DeadLetterTopic
		config.strict = read.Strict
		return err
	}
	return nil
}

// isHistory reports whether a connector writes a topic as the summaries' preset does.
func (config *Config) isHistory(read *jdbc.Settings, topic string) bool {
	return topic == config.Summaries.Name && read.Reads(topic) && read.KeepsRecords() && history.IsKey(read.UpsertsByValue())
}

func (s *service) newRoute(connector, topic string, spec table.Spec, row func(*stream.Record) (table.Row, error)) route {
	r := route{source: table.Source{Connector: connector, Topic: topic}, spec: spec, row: row}
	if topic == s.Summaries.Name {
		r.create = &s.Summaries
	}
	return r
}

func (s *service) setAsideJob(connector, deadLetterTopic string) setaside.Job {
	return setaside.Job{Group: stream.SinkGroupPrefix + connector, Alias: connector, Retention: s.SetAsideRetention, DeadLetterTopic: deadLetterTopic}
}

// connector is the task of one JDBC sink connector.
type connector struct {
	*service
	name     string
	settings *jdbc.Settings
	location database.Location
	// sharesDB means that it uses the sink's own connections, and so its credentials. configuresOwn means that it is the file of the sink's own history.
	sharesDB, configuresOwn bool
	setAsideTopic           *setaside.Topic
	// isOwn means that one of its topics is for the sink's own history, which already runs.
	isOwn   atomic.Bool
	copiers atomic.Pointer[[]*copier]
	// unrouted says why a topic that matches the pattern is not read.
	unrouted retry.Problem
}

func (s *service) prepare(c connect.Connector) (connect.Task, error) {
	read, err := jdbc.Read(c, s.Kafka.Registry())
	if err != nil {
		return connect.Task{}, err
	}
	own := &connector{service: s, name: c.Name, settings: read, configuresOwn: s.fromFile && s.own != nil && !c.Remote && c.Name == s.Name}
	if err := own.locate(c.Remote); err != nil {
		return connect.Task{}, settings.KeyError{Key: "connection.url", Err: fmt.Errorf("connection.url: %w", err)}
	}
	job := s.setAsideJob(c.Name, read.DeadLetterTopic)
	job.KeySchemas, job.ValueSchemas, job.Retry = read.Key.Schemas, read.Value.Schemas, own.retrySetAside
	own.setAsideTopic = setaside.New(s.Kafka, job)
	task := connect.Task{
		Run: own.run, Check: own.check, Report: own.report, Tuning: read.Tuning, Topics: own.topics, Offsets: own.offsets, SetOffsets: own.setOffsets,
	}
	named := read.Topics
	if read.HasPattern() {
		task.SetAside = append(task.SetAside, own.setAsideTopic)
		named = slices.DeleteFunc([]string{s.Summaries.Name}, func(topic string) bool { return !own.isHistory(read, topic) })
	}
	routes, err := own.routesOf(named)
	for _, r := range routes {
		if !slices.Contains(task.SetAside, r.setAsideTopic) {
			task.SetAside = append(task.SetAside, r.setAsideTopic)
		}
	}
	if own.isOwn.Load() {
		task.Unstoppable = "this connector stands for the sink's own history of the summaries, which is written as long as the sink runs; stop the sink instead"
	}
	return task, err
}

func (c *connector) locate(remote bool) error {
	named := c.settings.Database
	switch {
	case c.DB != nil && (c.configuresOwn || named == nil || named.SameAs(c.DB.Location) && !named.NamesUser()):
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

// routesOf returns the routes that it can make, and why it cannot make the others. The sink's own history needs none.
func (c *connector) routesOf(topics []string) (routes []route, err error) {
	for _, topic := range topics {
		r, wrong := c.routeOf(topic)
		switch {
		case wrong != nil:
			err = errors.Join(err, wrong)
		case r == nil:
			c.isOwn.Store(true)
		default:
			routes = append(routes, *r)
		}
	}
	return routes, err
}

func (c *connector) routeOf(topic string) (own *route, err error) {
	if c.configuresOwn && topic == c.Summaries.Name {
		return own, nil
	}
	spec, err := c.settings.Spec(topic, c.location)
	if err != nil {
		return nil, err
	}
	taken := func(what string) error {
		return settings.KeyError{Key: "table.name.format", Err: fmt.Errorf("table.name.format: %s is %s; choose another table", spec.Name, what)}
	}
	isHistory, besideOwn := c.isHistory(c.settings, topic), c.DB != nil && c.location.SameAs(c.DB.Location)
	isJobsTable := func(j *jobCopier) bool {
		return cmp.Or(spec.Schema, "public") == "public" && strings.EqualFold(spec.Name, j.Job.Name)
	}
	if besideOwn && slices.ContainsFunc(c.jobs, isJobsTable) {
		return nil, taken("the table of a summary, which the sink fills without a connector")
	}
	if besideOwn && c.own != nil && c.isOwnTable(spec) {
		if !isHistory || !strings.EqualFold(spec.Name, c.Table) {
			return nil, taken("the history of the summaries")
		}
		return own, nil
	}
	row := c.settings.Rows(c.location)
	spec.Owned = history.IsFlattenedKey(c.settings.UpsertsByValue())
	if isHistory {
		preset := history.Spec(spec.Name, c.View)
		preset.Schema, preset.MustExist = spec.Schema, spec.MustExist
		if besideOwn {
			preset.View = ""
		}
		spec, row = preset, history.Row
	}
	r := c.newRoute(c.name, topic, spec, row)
	r.setAsideTopic, r.strict = c.setAsideTopic, c.settings.Strict
	if slices.ContainsFunc(c.ownCopiers(), func(own *copier) bool { return own.source == r.source }) {
		r.source.Connector += "-copy" // in one group, the two would share the partitions, and each miss the other's
		r.setAsideTopic = setaside.New(c.Kafka, c.setAsideJob(r.source.Connector, c.settings.DeadLetterTopic))
	}
	return &r, nil
}

func (c *connector) isOwnTable(spec table.Spec) bool {
	return cmp.Or(spec.Schema, "public") == cmp.Or(c.schema, "public") &&
		(strings.EqualFold(spec.Name, c.Table) || strings.EqualFold(spec.Name, c.View))
}

// withDB lends the connector's database.
func (c *connector) withDB(use func(*database.DB) error) error {
	if c.sharesDB {
		return use(c.DB)
	}
	db, err := c.location.Open()
	if err != nil {
		return err
	}
	defer db.Close()
	return use(db)
}

func (c *connector) check(ctx context.Context) error {
	copiers := c.copiers.Load()
	if copiers == nil {
		return cmp.Or(c.unrouted.Err(), connect.ErrStarting)
	}
	for _, copier := range *copiers {
		if err := copier.check(ctx); err != nil {
			return err
		}
	}
	if err := c.unrouted.Err(); err != nil || !c.isOwn.Load() {
		return err
	}
	return c.own.check(ctx)
}

// report adds up those of its copiers.
func (c *connector) report(ctx context.Context, sum *jobstatus.Report) {
	sum.Group, sum.InputTopics = stream.SinkGroupPrefix+c.name, slices.Clone(c.settings.Topics)
	copiers := c.copiers.Load()
	if copiers == nil {
		return
	}
	answering, _ := c.history()
	for _, copier := range *copiers {
		report := copier.report(ctx)
		sum.Inputs, sum.SetAside = append(sum.Inputs, report.Inputs...), sum.SetAside+report.SetAside
		if !slices.Contains(sum.InputTopics, copier.source.Topic) {
			sum.InputTopics = append(sum.InputTopics, copier.source.Topic)
		}
		if sum.Problem == nil && copier != answering { // the state says what is wrong, and the service warns of its history
			sum.Warn(report.Messages()...)
		}
	}
}
