// Package jdbc reads the settings of Confluent's and Debezium's JDBC sink connectors, and makes rows of records by them.
package jdbc

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/connect"
	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/kafka/registry"
	"github.com/rekap/rekap/internal/settings"
	"github.com/rekap/rekap/services/sink/internal/table"
	"github.com/rekap/rekap/services/sink/internal/transform"
)

const debeziumClass = "io.debezium.connector.jdbc.JdbcSinkConnector"

// Classes are the names of those connectors.
var Classes = []string{"io.confluent.connect.jdbc.JdbcSinkConnector", debeziumClass, "JdbcSinkConnector", "JdbcSink"}

// Keys are the main settings.
var Keys = []string{
	"topics", "topics.regex", "connection.url", "connection.user", "connection.password", "insert.mode", "pk.mode", "pk.fields", "delete.enabled",
	"table.name.format", "auto.create", "auto.evolve", "fields.whitelist", "quote.sql.identifiers", "key.converter", "value.converter",
	"transforms", "predicates", "errors.tolerance", "errors.deadletterqueue.topic.name",
}

const keyNone, keyKafka, keyRecordKey, keyRecordValue = "none", "kafka", "record_key", "record_value"

// MaxTopics is for one connector. Each topic takes a member of its consumer group.
const MaxTopics = 64

var topicName = regexp.MustCompile(`^[a-zA-Z0-9_-][a-zA-Z0-9._-]{0,248}$`)

// Settings are a connector's, checked.
type Settings struct {
	// Topics is empty if there is a pattern.
	Topics  []string
	pattern *regexp.Regexp
	// Database is nil if connection.url is not set.
	Database *database.Location
	// DeadLetterTopic, if set, takes the place of the set-aside topic.
	DeadLetterTopic string
	// Strict means that a bad record stops its partition.
	Strict bool
	// Tuning are the settings that have no effect.
	Tuning     []string
	Key, Value Converter

	transforms *transform.Chain
	// isDebezium means the class of Debezium's own sink, which takes change events as they are.
	isDebezium                      bool
	tableFormat                     string
	upsert, create, evolve, deletes bool
	// unquoted names are in lower case in PostgreSQL.
	unquoted bool
	// The settings are named as the connector's class names them.
	keyModeSetting, keyFieldsSetting string
	keyMode                          string
	keyFields                        []string
	// included and excluded are FIELD or, for Debezium's sink, TOPIC:FIELD.
	included, excluded []string
}

// Read names every setting that is wrong. The registry, which may be nil, serves a converter that names none.
func Read(c connect.Connector, own *registry.Registry) (s *Settings, err error) {
	s = &Settings{isDebezium: c.Class() == debeziumClass}
	s.Tuning, err = c.Read(func(r *settings.Section) {
		s.readTopics(r)
		s.readTable(r)
		s.checkKey(r)
		s.Key, s.Value = readConverter(r, "key", c.Remote, own), readConverter(r, "value", c.Remote, own)
		s.transforms = transform.Read(r)
		s.checkConverters(r)
		s.readConnection(r, c.Remote)
		for _, limit := range limited {
			value := strings.TrimSpace(r.Text(limit.key))
			isAllowed := slices.ContainsFunc(limit.values, func(allowed string) bool { return strings.EqualFold(allowed, value) })
			r.Require(limit.key, value == "" || isAllowed, "%.100q is not supported, only %s; %s", value, strings.Join(limit.values, " or "), limit.cure)
		}
	}, unread)
	return s, err
}

func (s *Settings) readTopics(r *settings.Section) {
	s.Topics = slices.Compact(slices.Sorted(slices.Values(r.List("topics"))))
	if pattern := strings.TrimSpace(r.Text("topics.regex")); pattern != "" {
		var err error
		s.pattern, err = transform.CompileWhole(pattern)
		r.Require("topics.regex", err == nil, "%w", err)
		r.Require("topics.regex", len(s.Topics) == 0, "it contradicts topics; keep one of the two")
	} else {
		r.Require("topics", len(s.Topics) >= 1 && len(s.Topics) <= MaxTopics, "list 1 to %d topics, or give topics.regex", MaxTopics)
	}
	for _, topic := range s.Topics {
		r.Require("topics", topicName.MatchString(topic), "%.300q cannot be a topic's name", topic)
	}
	dead := strings.TrimSpace(r.Text("errors.deadletterqueue.topic.name"))
	r.Require("errors.deadletterqueue.topic.name", dead == "" || topicName.MatchString(dead) && !s.Reads(dead) && !strings.Contains(dead, "-rekap-"),
		"name a topic that is neither read by this connector nor one of rekap's own")
	s.DeadLetterTopic, s.Strict = dead, r.Choice("errors.tolerance", "all", "none") == "none"
}

// HasPattern reports whether the topics are those that Reads accepts, whenever they are created.
func (s *Settings) HasPattern() bool { return s.pattern != nil }

// Reads lets no pattern match Kafka's own topics or rekap's, which hold state and records that were set aside.
func (s *Settings) Reads(topic string) bool {
	if s.pattern == nil {
		return slices.Contains(s.Topics, topic)
	}
	return s.pattern.MatchString(topic) && !strings.HasPrefix(topic, "__") && !strings.Contains(topic, "-rekap-")
}

func (s *Settings) readTable(r *settings.Section) {
	s.tableFormat = strings.TrimSpace(r.Text("table.name.format"))
	s.keyModeSetting, s.keyFieldsSetting = "pk.mode", "pk.fields"
	if s.isDebezium {
		s.keyModeSetting, s.keyFieldsSetting = "primary.key.mode", "primary.key.fields"
		s.tableFormat = cmp.Or(strings.TrimSpace(r.Text("collection.name.format")), s.tableFormat)
		s.evolve, s.unquoted = r.Choice("schema.evolution", "none", "basic") == "basic", !r.Flag("quote.identifiers")
		s.create, s.included, s.excluded = s.evolve, r.List("field.include.list"), r.List("field.exclude.list")
	} else {
		s.create, s.evolve, s.included = r.Flag("auto.create"), r.Flag("auto.evolve"), r.List("fields.whitelist")
		s.unquoted = r.Choice("quote.sql.identifiers", "always", "never") == "never"
	}
	s.tableFormat = cmp.Or(s.tableFormat, topicVariable)
	r.Require("table.name.format", !strings.Contains(strings.ReplaceAll(s.tableFormat, topicVariable, ""), "${"),
		"the only variable is %s; make the table's name from the topic's with RegexRouter", topicVariable)
	if strings.EqualFold(r.Text("insert.mode"), "update") {
		r.Require("insert.mode", false, "update is not supported; upsert does the same, but also inserts a row that is missing")
	} else {
		s.upsert = r.Choice("insert.mode", "insert", "upsert") == "upsert"
	}
	s.deletes = r.Flag("delete.enabled")
	s.keyMode, s.keyFields = r.Choice(s.keyModeSetting, keyNone, keyKafka, keyRecordKey, keyRecordValue), r.List(s.keyFieldsSetting)
}

func (s *Settings) checkKey(r *settings.Section) {
	r.Require("insert.mode", !s.upsert || s.keyMode != keyNone, "upsert needs a key; set %s", s.keyModeSetting)
	r.Require("delete.enabled", !s.deletes || s.keyMode == keyRecordKey, "it needs %s record_key, as a tombstone has only its key", s.keyModeSetting)
	if s.keyMode == keyKafka && len(s.keyFields) == 0 {
		s.keyFields = []string{"__connect_topic", "__connect_partition", "__connect_offset"}
	}
	r.Require(s.keyFieldsSetting, s.keyMode != keyKafka || len(s.keyFields) == 3, "with %s kafka, name three columns: for topic, partition and offset", s.keyModeSetting)
	for i, name := range s.keyFields {
		err := table.CheckName(name)
		r.Require(s.keyFieldsSetting, err == nil, "%w", err)
		r.Require(s.keyFieldsSetting, !slices.Contains(s.keyFields[:i], name), "%.100q is there twice", name)
	}
}

// checkConverters leaves a connector with transforms to its records, since those may give a single value fields.
func (s *Settings) checkConverters(r *settings.Section) {
	if s.transforms.OnlyFlattens {
		r.Require(s.keyFieldsSetting, s.keyMode != keyRecordKey || s.Key.single == nil || len(s.keyFields) == 1, "name one column for a key that is a single value")
		r.Require("value.converter", s.Value.single == nil, "a single value has no fields for columns; give it a name with the transform HoistField$Value")
	}
}

func (s *Settings) readConnection(r *settings.Section, remote bool) {
	jdbc := database.JDBC{
		URL: r.Text("connection.url"), User: cmp.Or(r.Text("connection.user"), r.Text("connection.username")), Password: r.Text("connection.password"), Untrusted: remote,
	}
	if jdbc.URL == "" {
		r.Require("connection.url", jdbc.User == "" && jdbc.Password == "", "it is missing, though there are credentials for it")
		return
	}
	location, err := jdbc.Locate()
	r.Require("connection.url", err == nil, "%w", err)
	s.Database = &location
}

// UpsertsByValue returns, sorted, the fields of the value by which rows are replaced, if any.
func (s *Settings) UpsertsByValue() []string {
	if !s.upsert || s.keyMode != keyRecordValue {
		return nil
	}
	return slices.Sorted(slices.Values(s.keyFields))
}

// KeepsRecords reports whether every field of every record becomes a column of the same name, once it is flattened.
func (s *Settings) KeepsRecords() bool {
	return s.transforms.OnlyFlattens && len(s.included)+len(s.excluded) == 0
}

// ReplacesRows reports whether a record can undo an earlier one of its key.
func (s *Settings) ReplacesRows() bool { return s.upsert || s.deletes }

// Deletes is delete.enabled.
func (s *Settings) Deletes() bool { return s.deletes }
