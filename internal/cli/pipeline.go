package cli

import (
	"errors"
	"time"

	"github.com/rekap/rekap/internal/app"
	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/runtime/stream"
	"github.com/rekap/rekap/internal/settings"
	"github.com/rekap/rekap/pkg/event"
)

// pipelineFlags are what the services must agree on. Each takes them all, so one set of variables serves all three.
type pipelineFlags struct {
	Environment prefixFlag `embed:""`

	EventsTopic         string      `default:"m8-suhu-kejadian" prefixed:"-" help:"Topic of the readings."`
	Partitions          int32       `default:"3" help:"Partitions of the events topic, if it is created."`
	EventsRetention     duration    `default:"7d" help:"Retention of the events topic, if it is created; 0 is for ever."`
	SummariesTopic      string      `default:"m8-suhu-rangkuman" prefixed:"-" help:"Topic of the summaries."`
	SummariesPartitions int32       `default:"1" help:"Partitions of the summary topic, if it is created."`
	SummariesRetention  duration    `default:"30d" help:"Retention of the summary topic, if it is created."`
	SetAsideRetention   duration    `default:"0" help:"Retention of the set-aside topics, if they are created; 0 keeps records until they are cleared."`
	Replication         int         `placeholder:"N" help:"Replication of new topics (default: 3, or what a smaller cluster allows)."`
	SessionTimeout      duration    `default:"10s" help:"How long a group waits for a silent instance. Brokers usually want at least 6s."`
	ValidRange          event.Range `default:"-273.15..10000" help:"Lowest and highest valid temperature, in °C."`
	TakeOver            bool        `help:"Start although the output topic or the table holds the results of another job, or of a state that is gone. Give it once."`
	TrustTopicNames     bool        `help:"Run on brokers that give topics no ids, as before Kafka 2.8. A topic that is created again may then go unnoticed."`

	Login   kafkaConfigFlag `embed:""`
	Schemas registryFlags   `embed:"" group:"Schema Registry"`
}

// kafkaConfigFlag is for every command that connects to Kafka.
type kafkaConfigFlag struct {
	KafkaConfig string `placeholder:"FILE" help:"librdkafka properties for reaching Kafka with SASL or TLS."`

	properties kafka.Properties
}

func (f *kafkaConfigFlag) Validate() error {
	if f.KafkaConfig == "" {
		return nil
	}
	text, err := app.ReadSecretFile("--kafka-config", f.KafkaConfig)
	if err != nil {
		return err
	}
	if f.properties, err = kafka.ParseProperties(text); err != nil {
		return settings.Usagef("--kafka-config: %w", err)
	}
	return nil
}

func checkKafkaName(flag, name string) error {
	if err := stream.CheckName(name); err != nil {
		return settings.Usagef("%s: %w", flag, err)
	}
	return nil
}

func (f *pipelineFlags) Validate() error {
	return errors.Join(
		checkKafkaName("--events-topic", f.EventsTopic),
		checkKafkaName("--summaries-topic", f.SummariesTopic),
		settings.Require(f.EventsTopic != f.SummariesTopic, "--events-topic and --summaries-topic must differ"),
		settings.Require(f.Partitions >= 1 && f.SummariesPartitions >= 1, "a topic needs at least 1 partition"),
		settings.Require(f.Replication >= 0, "--replication cannot be negative"),
		settings.Require(f.SessionTimeout.Duration >= time.Second && f.SessionTimeout.Duration <= 5*time.Minute,
			"--session-timeout must be from 1s to 5m"),
	)
}

func (f *pipelineFlags) settings(brokers string) app.Pipeline {
	return app.Pipeline{
		Kafka: kafka.Config{
			Brokers: brokers, Properties: f.Login.properties, Registry: f.Schemas.registry, TrustTopicNames: f.TrustTopicNames,
			Replication: f.Replication, SessionTimeout: f.SessionTimeout.Duration,
		},
		Events:            kafka.TopicSpec{Name: f.EventsTopic, Partitions: f.Partitions, Retention: f.EventsRetention.Duration},
		Summaries:         kafka.TopicSpec{Name: f.SummariesTopic, Partitions: f.SummariesPartitions, Retention: f.SummariesRetention.Duration},
		SetAsideRetention: f.SetAsideRetention.Duration, Valid: f.ValidRange, TakeOver: f.TakeOver,
	}
}
