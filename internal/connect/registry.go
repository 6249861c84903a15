package connect

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	"github.com/rekap/rekap/internal/kafka"
	"github.com/rekap/rekap/internal/stream"
)

const (
	registryFormat  = 1
	registryTimeout = 10 * time.Second
)

// registration is a record's value. Its key is the connector's name, and a tombstone deletes it.
type registration struct {
	Format int    `json:"format"`
	Config Config `json:"config"`
}

// registry keeps the remote connectors on a topic, so that they outlive the
// process and all instances run them. The first registration creates the topic.
type registry struct {
	kafka    *kafka.Cluster
	topic    string
	log      *slog.Logger
	position stream.Position
	configs  map[string]Config
}

// refresh reads what was written since the last time.
func (r *registry) refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	if err := r.kafka.Ping(ctx); err != nil { // it fails sooner than the rest, and names the cause
		return err
	}
	topic, err := r.kafka.Describe(ctx, r.topic)
	if kafka.IsMissingTopic(err) {
		r.position, r.configs = stream.Position{}, nil
		return nil
	}
	if err != nil {
		return err
	}
	extent, err := r.kafka.Extent(ctx, topic, 0)
	if err != nil {
		return err
	}
	if r.position.TopicID != topic.ID {
		r.position, r.configs = stream.Position{TopicID: topic.ID}, map[string]Config{}
	}
	extent.Start = r.position.In(extent)
	err = r.kafka.ReadTo(ctx, r.topic, extent, func(batch stream.Batch) error {
		for i := range batch.Records {
			r.take(&batch.Records[i])
		}
		r.position.Offset = batch.Next
		return nil
	})
	return r.kafka.ExplainStall(ctx, r.topic, extent, err)
}

func (r *registry) take(record *stream.Record) {
	name := string(record.Key)
	var stored registration
	switch {
	case record.Value == nil:
		delete(r.configs, name)
	case json.Unmarshal(record.Value, &stored) != nil, stored.Format != registryFormat, stream.CheckName(name) != nil:
		delete(r.configs, name)
		r.log.Error("a registered connector cannot be read, and does not run; run the newer rekap, or register it again",
			"connector", name, "topic", r.topic, "offset", record.Offset)
	default:
		r.configs[name] = stored.Config
	}
}

// store registers a config, or deletes the connector if it is nil.
func (r *registry) store(ctx context.Context, name string, config Config) (err error) {
	record := stream.Record{Topic: r.topic, Key: []byte(name)}
	if config != nil {
		if record.Value, err = json.Marshal(registration{registryFormat, config}); err != nil {
			return err
		}
	}
	if _, err := r.kafka.EnsureTopic(ctx, r.kafka.SettingsTopic(r.topic)); err != nil {
		return err
	}
	producer, err := r.kafka.NewProducer(ctx, "connect", registryTimeout)
	if err != nil {
		return err
	}
	defer producer.Close()
	if err := producer.Write([]stream.Record{record}); err != nil {
		return fmt.Errorf("the change may not be stored: %w", err)
	}
	return nil
}
