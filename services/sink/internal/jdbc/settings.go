// Package jdbc reads the settings of Confluent's JDBC sink connector, and makes rows of JSON records by them.
package jdbc

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/connect"
	"github.com/rekap/rekap/internal/database"
	"github.com/rekap/rekap/internal/settings"
	"github.com/rekap/rekap/services/sink/internal/table"
)

// Classes are the names of that connector.
var Classes = []string{"io.confluent.connect.jdbc.JdbcSinkConnector", "JdbcSinkConnector", "JdbcSink"}

const (
	keyNone, keyKafka, keyRecordKey, keyRecordValue = "none", "kafka", "record_key", "record_value"

	jsonConverter   = "org.apache.kafka.connect.json.JsonConverter"
	stringConverter = "org.apache.kafka.connect.storage.StringConverter"
	flattenValue    = "org.apache.kafka.connect.transforms.Flatten$Value"

	replaceNull = "replace.null.with.default"

	maxTopics = 16
)

var (
	topicName = regexp.MustCompile(`^[a-zA-Z0-9_-][a-zA-Z0-9._-]{0,248}$`)
	// tuning changes how the connector works, but not what it writes.
	tuning = []string{
		"batch.size", "max.retries", "retry.backoff.ms", "connection.attempts", "connection.backoff.ms",
		"consumer.override.max.poll.*", "consumer.override.fetch.*", "errors.deadletterqueue.*",
	}
	// limited are supported with these values only.
	limited = map[string][]string{
		"value.converter":                     {jsonConverter},
		"quote.sql.identifiers":               {"always"},
		"db.timezone":                         {"UTC"},
		"table.types":                         {"TABLE"},
		"dialect.name":                        {"PostgreSqlDatabaseDialect", "SqliteDatabaseDialect"},
		"consumer.override.auto.offset.reset": {"earliest"},
	}
)

// Settings are a connector's, checked.
type Settings struct {
	Topics []string
	// Database is nil if connection.url is not set.
	Database *database.Location
	// DeadLetterTopic, if set, takes the place of the set-aside topic.
	DeadLetterTopic string

	tableFormat                     string
	upsert, create, evolve, deletes bool
	keyMode                         string
	keyFields                       []string
	// keyConverter is empty if the worker's default was relied on, which is not known here.
	keyConverter string
	// delimiter is Flatten's, and empty without that transform.
	delimiter            string
	plainKey, plainValue bool
	// These mean that a schema's default replaces an optional field's null.
	keyDefaults, valueDefaults bool
}

// Read names every setting that is wrong.
func Read(c connect.Connector) (s *Settings, err error) {
	err = c.Config.Read(func(r *settings.Section) { s = read(r, c.Remote) }, tuning...)
	return s, err
}

func read(r *settings.Section, remote bool) *Settings {
	s := &Settings{
		Topics:          slices.Compact(slices.Sorted(slices.Values(r.List("topics")))),
		DeadLetterTopic: strings.TrimSpace(r.Text("errors.deadletterqueue.topic.name")),
		tableFormat:     cmp.Or(strings.TrimSpace(r.Text("table.name.format")), "${topic}"),
		upsert:          r.Choice("insert.mode", "insert", "upsert") == "upsert",
		create:          r.Flag("auto.create"),
		evolve:          r.Flag("auto.evolve"),
		deletes:         r.Flag("delete.enabled"),
		keyMode:         r.Choice("pk.mode", keyNone, keyKafka, keyRecordKey, keyRecordValue),
		keyFields:       r.List("pk.fields"),
		plainKey:        r.Choice("key.converter.schemas.enable", "true", "false") == "false",
		plainValue:      r.Choice("value.converter.schemas.enable", "true", "false") == "false",
	}
	inBoth := r.Flag(replaceNull)
	s.keyDefaults, s.valueDefaults = r.Flag("key.converter."+replaceNull) || inBoth, r.Flag("value.converter."+replaceNull) || inBoth
	if r.Text("key.converter") != "" {
		s.keyConverter = r.Choice("key.converter", stringConverter, jsonConverter)
	}
	for key, options := range limited {
		r.Choice(key, options...)
	}
	s.checkTopics(r)
	s.checkKey(r)
	s.readTransforms(r)
	s.readConnection(r, remote)
	return s
}

func (s *Settings) checkTopics(r *settings.Section) {
	r.Require("topics", len(s.Topics) >= 1 && len(s.Topics) <= maxTopics, "list 1 to %d topics", maxTopics)
	for _, topic := range s.Topics {
		r.Require("topics", topicName.MatchString(topic), "%.300q cannot be a topic's name", topic)
	}
	dead := s.DeadLetterTopic
	r.Require("errors.deadletterqueue.topic.name", dead == "" || topicName.MatchString(dead) && !slices.Contains(s.Topics, dead) && !strings.Contains(dead, "-rekap-"),
		"name a topic that is neither read by this connector nor one of rekap's own")
}

func (s *Settings) checkKey(r *settings.Section) {
	r.Require("insert.mode", !s.upsert || s.keyMode != keyNone, "upsert needs a key; set pk.mode")
	r.Require("delete.enabled", !s.deletes || s.keyMode == keyRecordKey, "it needs pk.mode record_key, as a tombstone has only its key")
	if s.keyMode == keyKafka && len(s.keyFields) == 0 {
		s.keyFields = []string{"__connect_topic", "__connect_partition", "__connect_offset"}
	}
	r.Require("pk.fields", s.keyMode != keyKafka || len(s.keyFields) == 3, "with pk.mode kafka, name three columns: for topic, partition and offset")
	r.Require("pk.fields", s.keyMode != keyRecordKey || s.keyConverter != stringConverter || len(s.keyFields) == 1, "name one column for a string key")
	for i, name := range s.keyFields {
		err := table.CheckName(name)
		r.Require("pk.fields", err == nil, "%w", err)
		r.Require("pk.fields", !slices.Contains(s.keyFields[:i], name), "%.100q is there twice", name)
	}
}

func (s *Settings) readTransforms(r *settings.Section) {
	for _, alias := range r.List("transforms") {
		prefix := "transforms." + alias
		kind := strings.TrimSpace(r.Text(prefix + ".type"))
		r.Require(prefix+".type", kind == flattenValue, "%.200q is not supported; the only transform is %s", kind, flattenValue)
		s.valueDefaults = r.Flag(prefix+"."+replaceNull) || s.valueDefaults
		// A second Flatten finds nothing left to do.
		s.delimiter = cmp.Or(s.delimiter, r.Text(prefix+".delimiter"), ".")
	}
}

func (s *Settings) readConnection(r *settings.Section, remote bool) {
	jdbc := database.JDBC{URL: r.Text("connection.url"), User: r.Text("connection.user"), Password: r.Text("connection.password"), Untrusted: remote}
	if jdbc.URL == "" {
		r.Require("connection.url", jdbc.User == "" && jdbc.Password == "", "it is missing, though there are credentials for it")
		return
	}
	location, err := jdbc.Locate()
	r.Require("connection.url", err == nil, "%w", err)
	s.Database = &location
}

// Spec describes the table of one of the topics.
func (s *Settings) Spec(topic string, in database.Location) (table.Spec, error) {
	spec := table.Spec{
		Name:      strings.ReplaceAll(s.tableFormat, "${topic}", topic),
		MustExist: !s.create, Evolve: s.evolve, InsertOnly: !s.upsert, KeyVaries: s.keyMode != keyNone && len(s.keyFields) == 0,
	}
	var badSchema error
	if schema, name, ok := strings.Cut(spec.Name, "."); ok && in.IsPostgres() { // as Kafka Connect reads it
		spec.Schema, spec.Name, badSchema = schema, name, table.CheckName(schema)
	}
	if err := cmp.Or(badSchema, spec.CheckName()); err != nil {
		return spec, fmt.Errorf("table.name.format: %w", err)
	}
	return spec, nil
}

// UpsertsByValue returns, sorted, the fields of the value by which rows are replaced, if any.
func (s *Settings) UpsertsByValue() []string {
	if !s.upsert || s.keyMode != keyRecordValue {
		return nil
	}
	return slices.Sorted(slices.Values(s.keyFields))
}
