// Package jdbc reads the settings of Confluent's JDBC sink connector, and makes rows of JSON records by them.
package jdbc

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rekap/rekap/internal/connect"
	"github.com/rekap/rekap/internal/database"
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

// reader notes which settings were asked for, so that all others can be refused.
type reader struct {
	config connect.Config
	known  []string
	faults []error
}

func (r *reader) text(key string) string {
	r.known = append(r.known, key)
	return r.config[key]
}

func (r *reader) list(key string) []string {
	r.text(key)
	return r.config.List(key)
}

func (r *reader) choice(key string, options ...string) string {
	r.text(key)
	option, err := r.config.Choice(key, options...)
	r.faults = append(r.faults, err)
	return option
}

func (r *reader) enabled(key string) bool { return r.choice(key, "false", "true") == "true" }

func (r *reader) require(holds bool, format string, args ...any) {
	if !holds {
		r.faults = append(r.faults, fmt.Errorf(format, args...))
	}
}

// Read names every setting at fault.
func Read(c connect.Connector) (*Settings, error) {
	r := &reader{config: c.Config, known: slices.Clone(tuning)}
	s := &Settings{
		Topics:          slices.Compact(slices.Sorted(slices.Values(r.list("topics")))),
		DeadLetterTopic: strings.TrimSpace(r.text("errors.deadletterqueue.topic.name")),
		tableFormat:     cmp.Or(strings.TrimSpace(r.text("table.name.format")), "${topic}"),
		upsert:          r.choice("insert.mode", "insert", "upsert") == "upsert",
		create:          r.enabled("auto.create"),
		evolve:          r.enabled("auto.evolve"),
		deletes:         r.enabled("delete.enabled"),
		keyMode:         r.choice("pk.mode", keyNone, keyKafka, keyRecordKey, keyRecordValue),
		keyFields:       r.list("pk.fields"),
		plainKey:        r.choice("key.converter.schemas.enable", "true", "false") == "false",
		plainValue:      r.choice("value.converter.schemas.enable", "true", "false") == "false",
	}
	inBoth := r.enabled(replaceNull)
	s.keyDefaults, s.valueDefaults = r.enabled("key.converter."+replaceNull) || inBoth, r.enabled("value.converter."+replaceNull) || inBoth
	if r.text("key.converter") != "" {
		s.keyConverter = r.choice("key.converter", stringConverter, jsonConverter)
	}
	for key, options := range limited {
		r.choice(key, options...)
	}
	s.checkTopics(r)
	s.checkKey(r)
	s.readTransforms(r)
	s.readConnection(r, c.Remote)
	return s, errors.Join(append(r.faults, c.Config.RefuseOthers(r.known...))...)
}

func (s *Settings) checkTopics(r *reader) {
	r.require(len(s.Topics) >= 1 && len(s.Topics) <= maxTopics, "topics: list 1 to %d topics", maxTopics)
	for _, topic := range s.Topics {
		r.require(topicName.MatchString(topic), "topics: %.300q cannot be a topic's name", topic)
	}
	dead := s.DeadLetterTopic
	r.require(dead == "" || topicName.MatchString(dead) && !slices.Contains(s.Topics, dead) && !strings.Contains(dead, "-rekap-"),
		"errors.deadletterqueue.topic.name: name a topic that is neither read by this connector nor one of rekap's own")
}

func (s *Settings) checkKey(r *reader) {
	r.require(!s.upsert || s.keyMode != keyNone, "insert.mode: upsert needs a key; set pk.mode")
	r.require(!s.deletes || s.keyMode == keyRecordKey, "delete.enabled: it needs pk.mode record_key, as a tombstone has only its key")
	if s.keyMode == keyKafka && len(s.keyFields) == 0 {
		s.keyFields = []string{"__connect_topic", "__connect_partition", "__connect_offset"}
	}
	r.require(s.keyMode != keyKafka || len(s.keyFields) == 3, "pk.fields: with pk.mode kafka, name three columns: for topic, partition and offset")
	r.require(s.keyMode != keyRecordKey || s.keyConverter != stringConverter || len(s.keyFields) == 1, "pk.fields: name one column for a string key")
	for i, name := range s.keyFields {
		err := table.CheckName(name)
		r.require(err == nil, "pk.fields: %w", err)
		r.require(!slices.Contains(s.keyFields[:i], name), "pk.fields: %.100q is there twice", name)
	}
}

func (s *Settings) readTransforms(r *reader) {
	for _, alias := range r.list("transforms") {
		prefix := "transforms." + alias
		kind := strings.TrimSpace(r.text(prefix + ".type"))
		r.require(kind == flattenValue, "%s.type: %.200q is not supported; the only transform is %s", prefix, kind, flattenValue)
		s.valueDefaults = r.enabled(prefix+"."+replaceNull) || s.valueDefaults
		// A second Flatten finds nothing left to do.
		s.delimiter = cmp.Or(s.delimiter, r.text(prefix+".delimiter"), ".")
	}
}

func (s *Settings) readConnection(r *reader, remote bool) {
	jdbc := database.JDBC{URL: r.text("connection.url"), User: r.text("connection.user"), Password: r.text("connection.password"), Untrusted: remote}
	if jdbc.URL == "" {
		r.require(jdbc.User == "" && jdbc.Password == "", "connection.url: it is missing, though there are credentials for it")
		return
	}
	location, err := jdbc.Locate()
	r.require(err == nil, "connection.url: %w", err)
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
	if err := cmp.Or(badSchema, table.CheckName(spec.Name)); err != nil {
		return spec, fmt.Errorf("table.name.format: %w", err)
	}
	for _, reserved := range []string{"rekap_offsets", "rekap_schema", "rekap_tables", "sqlite_", "pg_"} {
		if strings.HasPrefix(strings.ToLower(spec.Name), reserved) || strings.HasPrefix(spec.Schema, reserved) {
			return spec, fmt.Errorf("table.name.format: names that start with %s are reserved; choose another", reserved)
		}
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
